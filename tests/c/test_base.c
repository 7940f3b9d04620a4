#include "support.h"

#include <string.h>

#include "base/index.h"
#include "base/text.h"

static fp_status fill_pool_and_text(const fp_allocator *allocator, void *context)
{
    fp_arena arena = fp_arena_make(allocator);
    fp_text text = {.arena = &arena};
    fp_pool pool = {0};
    fp_id_vec ids = {0};

    (void)context;
    for (uint32_t i = 0; i < 200; i++) {
        uint32_t value = i % 50;

        fp_text_format(&text, "%03u,", i);
        (void)FP_PUSH(&arena, &ids, fp_pool_intern(&arena, &pool, &value, sizeof value));
    }

    fp_status status = fp_arena_status(&arena);

    if (status == FP_OK) {
        assert_int_equal(pool.blobs.count, 50);
        for (uint32_t i = 0; i < ids.count; i++)
            assert_int_equal(ids.items[i], i % 50);
        assert_int_equal(text.length, 800);
        assert_string_equal(fp_text_string(&text) + 792, "198,199,");
    }
    fp_arena_free(&arena);
    return status;
}

static void containers_grow_and_survive_failed_allocations(void **state)
{
    (void)state;
    fail_each_allocation(fill_pool_and_text, NULL);
}

static void an_impossible_size_fails_instead_of_wrapping(void **state)
{
    fp_arena arena = fp_arena_make(NULL);

    (void)state;
    assert_null(fp_arena_alloc(&arena, SIZE_MAX / 2 + 2, 2));
    assert_int_equal(fp_arena_status(&arena), FP_ERR_NOMEM);
    fp_arena_free(&arena);
}

static void a_message_stays_on_one_line(void **state)
{
    fp_error error;

    (void)state;
    assert_int_equal(fp_fail(&error, FP_ERR_FORMAT, "bad name '%s'", "a\n\033[2Jb"), FP_ERR_FORMAT);
    fp_error_prefix(&error, "model.%s", "onnx");
    assert_string_equal(error.message, "model.onnx: bad name 'a??[2Jb'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(containers_grow_and_survive_failed_allocations),
        cmocka_unit_test(an_impossible_size_fails_instead_of_wrapping),
        cmocka_unit_test(a_message_stays_on_one_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
