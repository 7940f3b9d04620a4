#include "passes/manager.h"

#include <string.h>

#include "base/clock.h"
#include "base/suggest.h"
#include "ir/verify.h"

const char *const fp_pass_names[FP_PASS_COUNT] = {
    "shapes", "sizes", "canonicalise", "annotate", "enumerate", "select", "kernels", "rewrite",
};

void fp_begin_pass(fp_pass_manager *passes)
{
    passes->started_ns = fp_clock_ns();
}

static fp_status verify(const fp_pass_result *result, fp_error *error)
{
    fp_error fault;
    fp_status status = fp_verify(result->model, &fault);

    if (status == FP_OK || status == FP_ERR_NOMEM)
        return status;
    return fp_fail(error, FP_ERR_INTERNAL, "the pass '%s' left a broken graph: %s",
                   fp_pass_names[result->pass], fault.message);
}

fp_status fp_end_pass(fp_pass_manager *passes, fp_pass_result result, fp_error *error)
{
    if (result.nanoseconds == 0)
        result.nanoseconds = fp_clock_ns() - passes->started_ns;
    FP_TRY(fp_arena_status(&result.model->arena));
    if (passes->observe)
        FP_TRY(passes->observe(passes->context, &result, error));
    if (FP_DEBUG)
        FP_TRY(verify(&result, error));
    fp_begin_pass(passes);
    return FP_OK;
}

static fp_status parse_pass(const char *word, size_t length, unsigned *passes, fp_error *error)
{
    fp_suggestion suggestion = fp_suggest_for(word, length);
    unsigned named = 0;

    for (int pass = 0; pass < FP_PASS_COUNT; pass++) {
        if (fp_same_word(word, length, fp_pass_names[pass]) || fp_same_word(word, length, "all"))
            named |= 1U << pass;
        fp_suggest(&suggestion, fp_pass_names[pass]);
    }
    *passes |= named;
    if (named)
        return FP_OK;
    return fp_fail(error, FP_ERR_ARGUMENT, "there is no pass '%.*s'%s",
                   (int)(length < 100 ? length : 100), word,
                   fp_did_you_mean(&suggestion, "; name shapes, sizes, canonicalise, annotate, "
                                                "enumerate, select, kernels, rewrite or all"));
}

fp_status fp_parse_passes(const char *list, unsigned *passes, fp_error *error)
{
    *passes = 0;
    for (list += strspn(list, ", "); *list; list += strspn(list, ", ")) {
        size_t length = strcspn(list, ", ");

        FP_TRY(parse_pass(list, length, passes, error));
        list += length;
    }
    return FP_OK;
}
