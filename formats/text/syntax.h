/* The parts of a statement. Each is read and written in one file, so that the two stay in step. */
#ifndef FP_FORMATS_TEXT_SYNTAX_H
#define FP_FORMATS_TEXT_SYNTAX_H

#include "formats/text/scanner.h"

typedef struct {
    const fp_exprs *exprs;
    fp_text *out;
    fp_arena *scratch;
    fp_text spelling;
    fp_pool identifiers; /* numbered as the symbols are */
    bool *printed;       /* by symbol */
} fp_printer;

/* ---- types.c --------------------------------------------------------------------------------- */

fp_status fp_printer_start(fp_printer *p, const fp_model *model, fp_arena *scratch, fp_text *out);
void fp_print_name(fp_printer *p, const char *name);
void fp_print_size(fp_printer *p, fp_expr size);

fp_status fp_read_type(fp_scanner *s, fp_type *type);
void fp_print_type(fp_printer *p, const fp_type *type);

/* ---- values.c -------------------------------------------------------------------------------- */

/* Reads one element for all, a list of them, or `?`, into a tensor that has its type. With a rank
 * that is not known, the tensor becomes a scalar or a vector. */
fp_status fp_read_values(fp_scanner *s, fp_tensor *tensor);
bool fp_can_print_values(fp_printer *p, const fp_tensor *tensor);
void fp_print_values(fp_printer *p, const fp_tensor *tensor);

/* ---- fields.c -------------------------------------------------------------------------------- */

/* Reads `name=value`. `given` has a bit for each field read so far. */
fp_status fp_read_field(fp_scanner *s, fp_op op, fp_any_params *params, uint64_t *given);
/* Those that differ from their defaults. */
void fp_print_fields(fp_printer *p, const fp_node *node);
/* The label of a node that is given none. */
const char *fp_default_label(fp_op op, const void *params);

#endif
