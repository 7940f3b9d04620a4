/* Fusions written as operators. tests/python/test_forms.py runs them. */
#include "support.h"

#include <string.h>

#include "formats/text/text.h"

static const char convolution[] = "fuseplan 1\n"
                                  "input x: f32[n, 2, 4]\n"
                                  "weight w: f32[2, 2, 1] = [1, 2, 3, 4]\n"
                                  "weight scale: f32[2] = [2, 6]\n"
                                  "weight shift: f32[2] = [10, 20]\n"
                                  "weight mean: f32[2] = [1, 2]\n"
                                  "weight variance: f32[2] = [1, 4]\n"
                                  "c = conv(x, w)\n"
                                  "b = batch_norm(c, scale, shift, mean, variance, epsilon=0)\n"
                                  "y = relu(b)\n"
                                  "output y\n";

static const char projection[] = "fuseplan 1\n"
                                 "input x: f32[n, s, 8]\n"
                                 "weight w: f32[8, 4]\n"
                                 "weight b: f32[1, 1, 4]\n"
                                 "p = matmul(x, w)\n"
                                 "q = add(p, b)\n"
                                 "r = relu(q)\n"
                                 "y = clamp(r, 1.0, 6.0)\n"
                                 "output y\n";

typedef struct {
    const char *text, *target;
    const char *expected; /* part of the fused model's text */
} job;

static fp_status check_text(const fp_model *fused, const char *expected)
{
    fp_arena arena = fp_arena_make(NULL);
    fp_text out = {.arena = &arena};
    fp_status status = fp_text_write(fused, FP_TEXT_AS_DECLARED, &out);

    if (status == FP_OK)
        assert_contains(fp_text_string(&out), expected);
    fp_arena_free(&arena);
    return status;
}

static fp_status fuse(const fp_allocator *allocator, void *context)
{
    const job *j = context;
    fp_plan_options options = {sizeof options, j->target};
    fp_model *model, *fused = NULL;
    fp_plan *plan = NULL;
    fp_status status = fp_model_open_bytes(j->text, strlen(j->text), allocator, &model, NULL);

    if (status == FP_OK)
        status = fp_plan_create(model, &options, &plan, NULL);
    if (status == FP_OK)
        status = fp_plan_apply(plan, &fused, NULL);
    if (status == FP_OK)
        status = check_text(fused, j->expected);
    fp_model_free(fused);
    fp_plan_free(plan);
    fp_model_free(model);
    return status;
}

static void a_batch_norm_is_folded_whatever_allocation_fails(void **state)
{
    static const char folded[] = "f32[2, 2, 1] = [2.0, 4.0, 9.0, 12.0]\n"
                                 "weight fuseplan_bias_1: f32[2] = [8.0, 14.0]\n";

    (void)state;
    fail_each_allocation(fuse, &(job){convolution, "cpu", folded});
    fail_each_allocation(fuse, &(job){convolution, "onnx", folded});
    fail_each_allocation(fuse, &(job){convolution, "ort", folded});
}

static void views_are_written_whatever_allocation_fails(void **state)
{
    (void)state;
    fail_each_allocation(fuse, &(job){projection, "onnx", "allowzero=true"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_norm_is_folded_whatever_allocation_fails),
        cmocka_unit_test(views_are_written_whatever_allocation_fails),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
