/* A form is a way to write a fusion as real operators, which a runtime runs as they stand.
 *
 * The planner and the rewrite find it by the same function, so they agree on which fusions have
 * one. Finding it reads no weight. */
#ifndef FP_BACKENDS_ONNXRUNTIME_FORMS_FORM_H
#define FP_BACKENDS_ONNXRUNTIME_FORMS_FORM_H

#include "fusion/planner.h"
#include "fusion/proposal.h"

enum { FP_MAX_FORM_STEPS = 3, FP_MAX_FORM_OPERANDS = 5 };

typedef enum {
    FP_OMITTED,
    FP_FROM_TENSOR,    /* the canonical tensor `index`, reshaped if `type` has another shape */
    FP_FROM_STEP,      /* the result of the earlier step `index` */
    FP_FILLED,         /* a new weight, each of whose elements is `value` */
    FP_FOLDED_WEIGHTS, /* a convolution's, with its batch norm worked in */
    FP_FOLDED_BIAS,
} fp_operand_source;

typedef struct {
    fp_operand_source source;
    uint32_t index;
    const fp_type *type; /* as the operator takes it */
    double value;
} fp_form_operand;

typedef struct {
    fp_op op;
    const void *params;
    fp_form_operand operands[FP_MAX_FORM_OPERANDS];
    uint32_t operand_count;
    const fp_type *result;
    const char *label; /* the operator, where its kind and params do not tell; else NULL */
} fp_form_step;

typedef struct {
    fp_form_step steps[FP_MAX_FORM_STEPS];
    uint32_t step_count;
    uint32_t result; /* the canonical tensor that the last step makes, maybe in another shape */
    uint32_t sum;    /* of a residual and a norm, when it is needed outside; else FP_NONE */
    /* It stands for the first `member_count` members only; the others follow it in a function. */
    bool starts_function;
    uint32_t member_count;
} fp_form;

/* The output of a residual and a norm that holds their sum. */
enum { FP_SUM_SLOT = 3 };

/* Among the operators that the target writes. Types and params go to the canonical model. */
fp_refusal fp_find_form(const fp_form_query *query, fp_form *form);

/* The kernels of a form, for the planner to price. */
fp_status fp_form_proposal(const fp_canonical *canonical, const fp_form *form,
                           const fp_proposal **proposal);

/* Both of the above, for a target that writes no functions. */
fp_form_check fp_check_form;

/* How to write a chosen fusion: in `scratch`, or NULL for a function of its original nodes. */
fp_status fp_choose_form(const fp_fusion_plan *plan, const fp_candidate *fusion, fp_arena *scratch,
                         const fp_form **chosen);

/* ---- Views ----------------------------------------------------------------------------------- */

bool fp_needs_view(const fp_type *from, const fp_type *to);

/* Spells a shape as numbers and at most one -1, if that is right at every size. */
bool fp_constant_shape(const fp_exprs *x, const fp_type *type, int64_t shape[FP_MAX_RANK]);

/* An operand of the form that has this size, or FP_NONE. */
uint32_t fp_operand_with_size(const fp_graph *graph, const fp_form *form, fp_expr size, int *axis);

#endif
