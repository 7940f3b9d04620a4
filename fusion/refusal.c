#include "fusion/refusal.h"

static const struct {
    const char *name, *meaning;
} reasons[FP_REASON_COUNT] = {
    {"accepted", "accepted"},
#define FP_REASON(id, name, meaning) {name, meaning},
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
