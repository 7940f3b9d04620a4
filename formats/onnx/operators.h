/* The table that lowers ONNX operators to op kinds. Its rows are in operators.def. */
#ifndef FP_FORMATS_ONNX_OPERATORS_H
#define FP_FORMATS_ONNX_OPERATORS_H

#include "formats/onnx/reader.h"

enum { ONNX_ANY = UINT8_MAX };

typedef struct {
    const char *name;
    onnx_domain domain;
    int since; /* the first opset; the row holds until the operator's next one */
    fp_op op;
    uint8_t inputs;         /* at most; 0 leaves the limit to the kind */
    uint8_t outputs;        /* at most; 0 is 1 */
    const char *required;   /* an attribute that has no default, or NULL */
    const char *attributes; /* or NULL; see operators.def */
    /* Does what the names of attributes cannot. It runs before they are stored, so the params that
     * it sets are defaults. It may change the kind and the operands, or declare a misfit. */
    fp_status (*fix)(onnx_node *node);
} onnx_operator;

fp_status fp_onnx_index_operators(onnx_reader *reader);
/* At the opset that the scope imports (L3, L13). NULL when there is no such operator. */
const onnx_operator *fp_onnx_find_operator(const onnx_scope *scope, onnx_callee name);

#endif
