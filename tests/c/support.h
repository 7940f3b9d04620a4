/* What every C test includes. */
#ifndef FP_TESTS_SUPPORT_H
#define FP_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ir/shape/infer.h"

/* cmocka's assertions end a test by longjmp, which the static analyser cannot see. */
#ifdef __clang_analyzer__
#undef assert_non_null
#undef assert_true
#define assert_true(condition) ((condition) ? (void)0 : __builtin_trap())
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#endif

#define assert_ok(call) assert_true((call) == FP_OK)
#define assert_contains(text, part) assert_true(check_contains(text, part))

bool check_contains(const char *text, const char *part);

/* A sorted, verified model from the text IR, whose `fuseplan 1` line may be left out. The caller
 * releases it. Bad text fails the test. */
fp_model *parse_model(const char *text);

/* The same, with its shapes inferred. */
static inline fp_model *inferred_model(const char *text)
{
    fp_model *model = parse_model(text);
    fp_error error = {0};

    if (fp_infer(model, &error) != FP_OK)
        fail_msg("%s", error.message);
    return model;
}

/* For tests that expect failure, or bring an allocator: fills an empty model as parse_model does.
 */
fp_status load_text(fp_model *model, const char *text, fp_error *error);

/* The tensor of that name in the main graph, which must have one. */
const fp_tensor *tensor_named(const fp_model *model, const char *name);

/* A seeded generator: a number below `bound`. */
uint32_t random_below(uint64_t *seed, uint32_t bound);

/* Runs `attempt` with its first allocation failing, then its second, and so on until it succeeds:
 * once with later allocations working, and once with all of them failing. Each failure must give
 * FP_ERR_NOMEM, and leave nothing allocated. */
void fail_each_allocation(fp_status (*attempt)(const fp_allocator *allocator, void *context),
                          void *context);

#endif
