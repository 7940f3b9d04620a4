#include "fusion/refusal.h"

static const struct {
    const char *name, *meaning, *advice;
} reasons[FP_REASON_COUNT] = {
    {"accepted", "accepted", "The planner does not try such a group; --pin forces it."},
#define FP_REASON(id, name, meaning, advice) {name, meaning, advice},
#include "fusion/reasons.def"
#undef FP_REASON
};

const char *fp_reason_name(fp_reason reason)
{
    return reasons[reason].name;
}

const char *fp_reason_meaning(fp_reason reason)
{
    return reasons[reason].meaning;
}

const char *fp_reason_advice(fp_reason reason)
{
    return reasons[reason].advice;
}
