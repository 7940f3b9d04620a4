/* How a generated kernel splits its work under ONNX Runtime, whose pool is played here. */
#include "support.h"

#define INSTRUCTIONS "none"
#define CPU_HAS_THEM 1
#include "backends/cpu/runtime/launch.h"
#pragma GCC diagnostic ignored "-Wunused-function"
#include "backends/onnxruntime/runtime/onnxruntime.h"

enum { HEADS = 12, BLOCKS = 40, MUCH_WORK = 1000000 };

/* Tasks overlap by nesting, so that no test depends on when a thread wakes. */
static struct {
    int64_t threads, busy;
    void (*task)(void *data, size_t index);
    void *data;
    size_t next, count;
    int64_t tasks, steps;
} fake;

static void take_task(void)
{
    fake.busy++;
    fake.task(fake.data, fake.next++);
    fake.busy--;
}

static status *parallel_for(void *context, void (*task)(void *, size_t), size_t count,
                            size_t batches, void *data)
{
    (void)context;
    (void)batches;
    fake.task = task;
    fake.data = data;
    fake.count = count;
    for (fake.next = 0; fake.next < count;)
        take_task();
    return NULL;
}

static int count_steps(const int64_t *restrict size, void *const *buffers, const steps *share)
{
    (void)size;
    (void)buffers;
    fake.tasks++;
    fake.steps += share->left;
    if (fake.busy < fake.threads && fake.next < fake.count)
        take_task();
    return DONE;
}

/* With `steady`, each task that starts within a head copies its keys, as in attention. */
static int64_t tasks_of(kernel_node *node, int64_t threads, int64_t heads, int steady)
{
    static const api_entry entries[] = {[API_KernelContext_ParallelFor] = (api_entry)parallel_for};
    session_threads session = {node};

    runtime = entries;
    fake.threads = threads;
    fake.tasks = fake.steps = 0;
    assert_int_equal(launch(&(pool){size_of_session, run_in_session, &session}, NULL, NULL,
                            &(nest){count_steps, 2, {heads, BLOCKS}, MUCH_WORK, steady}),
                     DONE);
    assert_int_equal(fake.steps, heads * BLOCKS);
    return fake.tasks;
}

static void work_is_split_for_the_threads_that_come(void **state)
{
    /* The threads, then the tasks without steady loops and with one. */
    static const int64_t cases[][3] = {{1, 1, 1}, {2, 8, 8}, {6, 24, 6}, {100, 400, 100}};

    (void)state;
    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        for (int steady = 0; steady < 2; steady++) {
            kernel_node node = {NULL, 1};

            /* The first run of a large team must not crawl. */
            assert_true(tasks_of(&node, cases[i][0], HEADS, steady) >= 64);
            if (cases[i][0] > 64)
                tasks_of(&node, cases[i][0], HEADS, steady);
            for (int run = 0; run < 3; run++)
                assert_int_equal(tasks_of(&node, cases[i][0], HEADS, steady), cases[i][1 + steady]);
        }
    }
}

static void threads_that_were_missed_are_found(void **state)
{
    (void)state;
    for (int steady = 0; steady < 2; steady++) {
        kernel_node node = {NULL, 1};

        tasks_of(&node, 1, HEADS, steady);
        assert_int_equal(tasks_of(&node, 16, HEADS, steady), 1);
        assert_true(tasks_of(&node, 16, HEADS, steady) >= 64);
        assert_int_equal(tasks_of(&node, 16, HEADS, steady), steady ? 16 : 64);
    }
}

static void much_more_work_counts_again(void **state)
{
    kernel_node node = {NULL, 1};

    (void)state;
    tasks_of(&node, 1, 2, 0);
    assert_int_equal(tasks_of(&node, 1, 3, 0), 1);
    assert_true(tasks_of(&node, 8, HEADS, 0) >= 64);
    assert_int_equal(tasks_of(&node, 8, HEADS, 0), 32);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_is_split_for_the_threads_that_come),
        cmocka_unit_test(threads_that_were_missed_are_found),
        cmocka_unit_test(much_more_work_counts_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
