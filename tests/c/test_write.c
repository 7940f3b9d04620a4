/* Writing models: the bytes of a draft, and failures on the way out. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/onnx/write/draft.h"
#include "support.h"

static const char sample[] = "tests/formats/fused-v1.onnx";

static int keep_bytes(void *context, const char *bytes, size_t size)
{
    fp_text_append(context, bytes, size);
    return 0;
}

static int refuse_bytes(void *context, const char *bytes, size_t size)
{
    (void)bytes;
    (void)size;
    ++*(int *)context;
    return ENOSPC;
}

/* Around each size at which a length takes another byte, or bytes are borrowed. */
static void nested_fields_read_back(void **state)
{
    static const size_t sizes[] = {0, 1, 124, 127, 128, 8191, 8192, 16380, 16383, 16384, 70000};
    static char filler[70000];
    enum { TAG = FP_WIRE_TAG(20, BYTES), END = FP_WIRE_TAG(1, VARINT) };
    uint64_t seed = 1;

    (void)state;
    for (size_t i = 0; i < sizeof filler; i++)
        filler[i] = (char)random_below(&seed, 256);
    for (size_t i = 0; i < FP_COUNT_OF(sizes); i++) {
        fp_arena arena = fp_arena_make(NULL);
        onnx_draft draft = {{&arena}};
        fp_text bytes = {&arena};
        fp_wire_fault fault = {0};
        fp_wire_field outer, field;
        onnx_mark marks[] = {fp_draft_open(&draft, TAG), {0}};

        marks[1] = fp_draft_open(&draft, TAG);
        fp_draft_bytes(&draft, (fp_blob){filler, sizes[i]});
        fp_draft_close(&draft, marks[1]);
        fp_draft_number(&draft, END, UINT64_MAX);
        fp_draft_close(&draft, marks[0]);
        assert_ok(fp_draft_write(&draft, NULL, (fp_window){0},
                                 &(fp_outlet){&(fp_sink){keep_bytes, &bytes}}, NULL));
        assert_int_equal(bytes.length, fp_draft_size(&draft));
        assert_true(
            fp_wire_find(fp_wire_over((fp_blob){bytes.bytes, bytes.length}, &fault), TAG, &outer));
        assert_true(fp_blobs_equal(fp_wire_string(outer.inner, TAG), (fp_blob){filler, sizes[i]}));
        assert_true(fp_wire_find(outer.inner, END, &field) && field.value == UINT64_MAX);
        assert_null(fault.at);
        fp_arena_free(&arena);
    }
}

static void every_short_float_encodes_to_its_own_bits(void **state)
{
    (void)state;
    for (uint32_t bits = 0; bits < 2 << 16; bits++) {
        fp_dtype dtype = bits >> 16 ? FP_DTYPE_F16 : FP_DTYPE_BF16;
        uint8_t stored[] = {(uint8_t)bits, (uint8_t)(bits >> 8)};
        double value;

        assert_true(fp_dtype_load_real(dtype, stored, 0, &value));
        if (!isnan(value))
            assert_int_equal(fp_dtype_encode(dtype, value), bits & 0xFFFF);
    }
}

typedef struct {
    const char *source, *destination;
    fp_model_format format;
} job;

static fp_status fuse_and_save(const fp_allocator *allocator, void *context)
{
    const job *j = context;
    fp_write_options options = {sizeof options, j->format};
    fp_model *model, *fused = NULL;
    fp_plan *plan = NULL;
    fp_status status = fp_model_open(j->source, allocator, &model, NULL);

    if (status == FP_OK)
        status = fp_plan_create(model, NULL, &plan, NULL);
    if (status == FP_OK)
        status = fp_plan_apply(plan, &fused, NULL);
    fp_plan_free(plan);
    fp_model_free(model);
    if (status == FP_OK)
        status = fp_model_save(fused, &options, j->destination, NULL);
    fp_model_free(fused);
    assert_int_equal(unlink(j->destination) == 0, status == FP_OK);
    return status;
}

static void running_out_of_memory_leaves_no_file(void **state)
{
    char folder[] = "/tmp/fuseplan-XXXXXX", path[64];

    (void)state;
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/out", folder);
    fail_each_allocation(fuse_and_save, &(job){"tests/formats/layer.onnx", path, FP_MODEL_ONNX});
    fail_each_allocation(fuse_and_save, &(job){sample, path, FP_MODEL_ONNX});
    fail_each_allocation(fuse_and_save, &(job){sample, path, FP_MODEL_TEXT});
    assert_int_equal(rmdir(folder), 0);
}

static fp_model *fused_with(const fp_model *model, const char *ban)
{
    fp_plan_options options = {sizeof options, .bans = &ban, .ban_count = ban != NULL};
    fp_model *fused;
    fp_plan *plan;

    assert_ok(fp_plan_create(model, &options, &plan, NULL));
    assert_ok(fp_plan_apply(plan, &fused, NULL));
    fp_plan_free(plan);
    return fused;
}

static fp_model *reopened(const fp_model *model, fp_text *bytes)
{
    fp_model *copy;

    assert_ok(fp_model_write(model, NULL, &(fp_sink){keep_bytes, bytes}, NULL));
    assert_ok(fp_model_open_bytes(bytes->bytes, bytes->length, NULL, &copy, NULL));
    return copy;
}

static fp_text costs_of(const fp_model *model, fp_arena *arena)
{
    fp_text report = {arena};
    fp_costs *costs;

    assert_ok(fp_costs_create(model, NULL, &costs, NULL));
    assert_ok(fp_costs_write(costs, FP_FORMAT_JSON, &(fp_sink){keep_bytes, &report}, NULL));
    fp_costs_free(costs);
    return report;
}

static void a_model_fused_twice_in_memory_is_written_whole(void **state)
{
    fp_arena arena = fp_arena_make(NULL);
    fp_model *models[4];

    (void)state;
    assert_ok(fp_model_open("examples/encoder.onnx", NULL, &models[0], NULL));
    models[1] = fused_with(models[0], "attention");
    models[2] = fused_with(models[1], NULL);
    models[3] = reopened(models[2], &(fp_text){&arena});
    assert_int_equal(models[3]->graph->nodes.count, models[2]->graph->nodes.count);
    assert_string_equal(strstr(costs_of(models[3], &arena).bytes, "\"total\""),
                        strstr(costs_of(models[2], &arena).bytes, "\"total\""));
    for (size_t i = 0; i < FP_COUNT_OF(models); i++)
        fp_model_free(models[i]);
    fp_arena_free(&arena);
}

static void a_sink_that_refuses_is_not_asked_again(void **state)
{
    fp_model *model;
    fp_error error;
    int calls = 0;

    (void)state;
    assert_ok(fp_model_open("examples/encoder.onnx", NULL, &model, NULL));
    assert_int_equal(fp_model_write(model, NULL, &(fp_sink){refuse_bytes, &calls}, &error),
                     FP_ERR_IO);
    assert_contains(error.message, strerror(ENOSPC));
    assert_int_equal(calls, 1);
    fp_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_fields_read_back),
        cmocka_unit_test(every_short_float_encodes_to_its_own_bits),
        cmocka_unit_test(running_out_of_memory_leaves_no_file),
        cmocka_unit_test(a_model_fused_twice_in_memory_is_written_whole),
        cmocka_unit_test(a_sink_that_refuses_is_not_asked_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
