/* A refusal is a result, not an error: it names the rule, and the tensor at fault. */
#ifndef FP_FUSION_REFUSAL_H
#define FP_FUSION_REFUSAL_H

#include "base/vec.h"

typedef enum {
    FP_ACCEPTED,
#define FP_REASON(id, name, meaning, advice) FP_REJECT_##id,
#include "fusion/reasons.def"
#undef FP_REASON
    FP_REASON_COUNT,
    /* From a guard only: too far from the pattern to be worth a report. */
    FP_UNRELATED = FP_REASON_COUNT,
} fp_reason;

typedef struct {
    fp_reason reason;
    uint32_t tensor;    /* or FP_NONE */
    const char *detail; /* follows the tensor's name, if there is one: "is needed outside" */
} fp_refusal;

#define FP_ACCEPT ((fp_refusal){FP_ACCEPTED, FP_NONE, NULL})
#define FP_IGNORE ((fp_refusal){FP_UNRELATED, FP_NONE, NULL})
#define FP_REFUSE(reason, tensor, detail) ((fp_refusal){FP_REJECT_##reason, tensor, detail})

/* Passes a refusal up unchanged. */
#define FP_REQUIRE(check)                                                                          \
    do {                                                                                           \
        fp_refusal required = (check);                                                             \
        if (required.reason != FP_ACCEPTED)                                                        \
            return required;                                                                       \
    } while (0)

const char *fp_reason_name(fp_reason reason);
const char *fp_reason_meaning(fp_reason reason);
const char *fp_reason_advice(fp_reason reason);

#endif
