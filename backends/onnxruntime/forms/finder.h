/* What the finders of forms share. Each proves that its operators compute what the proposed node
 * does, and takes only the dtypes and shapes that ONNX Runtime's CPU provider runs. */
#ifndef FP_BACKENDS_ONNXRUNTIME_FORMS_FINDER_H
#define FP_BACKENDS_ONNXRUNTIME_FORMS_FINDER_H

#include "backends/onnxruntime/forms/form.h"
#include "ir/model.h"
#include "ir/operand.h"

typedef struct {
    const fp_form_query *query;
    fp_model *model;
    fp_exprs *x;
    const fp_graph *graph;
    const fp_fused_node *fused; /* the first proposed node, or NULL */
    const fp_node *node;        /* of `fused` */
    bool microsoft;             /* ONNX Runtime's own operators may be written */
    fp_form *form;
    /* What fp_check_proven may overlook. */
    fp_expr any_size;      /* a proven size that the operators take whatever it is, or unknown */
    bool broadcasts_alike; /* they and the members run on the same sizes */
} fp_form_finder;

/* ---- Reading the candidate ------------------------------------------------------------------- */

static inline const fp_type *fp_own_type(const fp_form_finder *f, uint32_t tensor)
{
    return f->graph->tensors.items[tensor].type;
}

/* FP_NONE when the proposed node omits it. */
static inline uint32_t fp_proposed(const fp_form_finder *f, uint32_t slot)
{
    return fp_operand(f->node, slot);
}

/* As the proposed node sees an operand that it has, or its result. */
const fp_type *fp_seen_operand(const fp_form_finder *f, uint32_t slot);
const fp_type *fp_seen_result(const fp_form_finder *f);

/* The earliest member of this kind, or NULL. */
const fp_node *fp_member_of_kind(const fp_form_finder *f, fp_op op);

/* A dense type in the result's dtype. */
const fp_type *fp_shaped(fp_form_finder *f, int rank, const fp_expr *dims);

/* ---- Checks ---------------------------------------------------------------------------------- */

/* Each adds a dtype to the one before: f32, f16, f64. The runtime computes f16 as f32. */
typedef enum { FP_ONLY_F32, FP_F32_OR_F16, FP_IEEE_FLOATS } fp_precisions;

fp_refusal fp_check_precision(const fp_form_finder *f, fp_precisions allowed);
/* That the model's opset has the standard operator (L25). */
fp_refusal fp_check_opset(const fp_form_finder *f, int64_t since);
/* For what has no standard operator: that the target writes ONNX Runtime's. */
fp_refusal fp_check_microsoft(const fp_form_finder *f);
/* That the result's dtype and the opset suit a standard operator, or else one of ONNX Runtime's. */
fp_refusal fp_check_either(const fp_form_finder *f, int64_t since, fp_precisions allowed);

/* proven.c: that the members' shapes and constants are on every run what the finder saw. */
fp_refusal fp_check_proven(const fp_form_finder *f);

/* ---- Building. Operands go to the newest step. ----------------------------------------------- */

void fp_add_step(fp_form_finder *f, fp_op op, const void *params, const fp_type *result);
void fp_give(fp_form_finder *f, uint32_t slot, fp_form_operand operand);
/* With `type` NULL, as it is. FP_NONE stays omitted. */
void fp_give_tensor(fp_form_finder *f, uint32_t slot, uint32_t tensor, const fp_type *type);
fp_refusal fp_give_filled(fp_form_finder *f, uint32_t slot, const fp_type *type, double value);
/* A tensor that broadcasts to `type`, for an operator that wants every element spelled out. */
fp_refusal fp_give_in_full(fp_form_finder *f, uint32_t slot, uint32_t tensor, const fp_type *type);

/* ---- The finders ----------------------------------------------------------------------------- */

/* activations.c */
fp_refusal fp_form_activation(fp_form_finder *f);
fp_refusal fp_form_clip(fp_form_finder *f);
fp_refusal fp_form_bias_gelu(fp_form_finder *f);
/* rows.c */
fp_refusal fp_form_softmax(fp_form_finder *f);
fp_refusal fp_form_norm(fp_form_finder *f);
fp_refusal fp_form_add_norm(fp_form_finder *f);
fp_refusal fp_form_loss(fp_form_finder *f);
/* products.c */
fp_refusal fp_form_product(fp_form_finder *f);
/* windows.c */
fp_refusal fp_form_convolution(fp_form_finder *f);
/* attention.c */
fp_refusal fp_form_attention(fp_form_finder *f);
fp_refusal fp_form_rope(fp_form_finder *f);

#endif
