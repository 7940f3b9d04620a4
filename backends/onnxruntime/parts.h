/* What the files of this back end share. */
#ifndef FP_BACKENDS_ONNXRUNTIME_PARTS_H
#define FP_BACKENDS_ONNXRUNTIME_PARTS_H

#include "kernel/backend.h"

/* ---- symbols.c: an operator sees tensors, so it reads each symbol from some tensor's shape --- */

/* One size of a tensor, from which a symbol follows: the size is factor * symbol + offset. */
typedef struct {
    fp_expr symbol;
    uint32_t tensor;
    int axis;
    int64_t factor, offset;
} fp_symbol_source;

typedef FP_VEC(fp_symbol_source) fp_symbol_sources;

/* From the kernel's own operands, else from the graph's inputs, which then have to be passed as
 * well. False if some symbol has no source. */
bool fp_find_symbols(const fp_kernel *kernel, fp_symbol_sources *sources);
/* Adds those of one more size. */
bool fp_find_symbols_of(const fp_kernel *kernel, fp_expr size, fp_symbol_sources *sources);

/* ---- claims.c, numerics.c, operator.c: entries of fp_backend --------------------------------- */

fp_status fp_find_claims(const fp_graph *graph, const fp_dag *dag, fp_arena *scratch,
                         fp_claim *claims);
fp_op_rule fp_build_as_onnxruntime;
fp_status fp_emit_operator(fp_library *library, fp_kernel *kernel, fp_call_site *site);

#endif
