#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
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

static void names_chosen_to_collide_are_found_in_few_steps(void **state)
{
    enum { NAMES = 512, SLOTS = 1024 };
    fp_arena arena = fp_arena_make(NULL);
    fp_pool pool = {0};
    uint32_t steps = 0;

    (void)state;
    for (uint32_t name = 0; pool.blobs.count < NAMES; name++)
        if (fp_hash(&name, sizeof name) % SLOTS == 0)
            assert_int_not_equal(fp_pool_intern(&arena, &pool, &name, sizeof name), FP_NONE);
    assert_int_equal(pool.index.capacity, SLOTS);
    for (uint32_t at = 0; at < SLOTS; at++)
        if (pool.index.slots[at].id_plus_one)
            steps += (at - pool.index.slots[at].hash) % SLOTS;
    /* About NAMES / 2 are expected, and NAMES * NAMES / 2 without the key. */
    assert_in_range(steps, 0, 32 * NAMES);
    fp_arena_free(&arena);
}

static void only_a_regular_file_may_pass_the_limit_on_streams(void **state)
{
    enum { LIMIT = 1 << 20 };
    fp_arena arena = fp_arena_make(NULL);
    int endless = open("/dev/zero", O_RDONLY);
    FILE *regular = tmpfile();
    fp_blob contents;
    fp_error error;

    (void)state;
    assert_int_equal(fp_read_to_end(&arena, "zero", endless, LIMIT, &contents, &error),
                     FP_ERR_LIMIT);
    assert_string_equal(error.message,
                        "zero: a stream must end before 1 MiB; save it to a file first");
    assert_non_null(regular);
    assert_int_equal(ftruncate(fileno(regular), LIMIT + 1), 0);
    assert_int_equal(fp_read_to_end(&arena, "file", fileno(regular), LIMIT, &contents, &error),
                     FP_OK);
    assert_int_equal(contents.size, LIMIT + 1);
    fclose(regular);
    close(endless);
    fp_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(containers_grow_and_survive_failed_allocations),
        cmocka_unit_test(an_impossible_size_fails_instead_of_wrapping),
        cmocka_unit_test(a_message_stays_on_one_line),
        cmocka_unit_test(names_chosen_to_collide_are_found_in_few_steps),
        cmocka_unit_test(only_a_regular_file_may_pass_the_limit_on_streams),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
