/* Literal operands. One that names no dtype, such as 0.5, may take that of another operand, which
 * is known only when the whole graph has been read. */
#ifndef FP_FORMATS_TEXT_LITERAL_H
#define FP_FORMATS_TEXT_LITERAL_H

#include "formats/text/syntax.h"

typedef struct {
    const char *at;
    const fp_graph *graph;
    uint32_t node, tensor;
    bool is_real;
} fp_untyped_literal;

typedef FP_VEC(fp_untyped_literal) fp_untyped_literals;

bool fp_at_literal(fp_scanner *s);

/* Reads an operand of the graph's next node, which is an `op`. */
fp_status fp_read_literal(fp_scanner *s, fp_graph *graph, fp_op op, fp_untyped_literals *untyped,
                          uint32_t *tensor);

/* Gives them their dtypes and values. */
fp_status fp_settle_literals(fp_scanner *s, const fp_untyped_literals *untyped);

/* With its dtype, unless that follows from the text alone. */
void fp_print_literal(fp_printer *p, fp_op op, const fp_tensor *tensor);

#endif
