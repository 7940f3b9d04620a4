/* Reads sizes as fp_expr_print writes them. */
#ifndef FP_IR_EXPR_PARSE_H
#define FP_IR_EXPR_PARSE_H

#include "ir/expr.h"

/* Reads the longest expression at the start of `text`: integers, names, `?`, parentheses, + - * //
 * % and **, and min, max and broadcast of two or more operands. A name is a C identifier, which may
 * hold non-ASCII letters, or any text quoted as in base/quote.h; a new one becomes a
 * symbol of that `origin`. It never reads past a line's end.
 *
 * `length` receives the bytes read or, with FP_ERR_FORMAT, the offset of the fault. */
fp_status fp_expr_parse(fp_exprs *x, fp_blob text, fp_symbol_origin origin, fp_expr *result,
                        size_t *length, fp_error *error);

#endif
