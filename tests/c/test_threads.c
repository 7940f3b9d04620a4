/* `./dev test` also runs this under ThreadSanitizer. Each thread must get what one alone does. */
#include "building.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 8 };

typedef struct {
    /* What the threads share; each is NULL when they make their own. */
    const fp_model *model;
    const fp_registry *registry;
    pthread_barrier_t *start;
    int rounds;

    fp_status status;
    fp_arena arena;
    fp_text transcript;
} worker;

static fp_status use_plan(const fp_plan *plan, const fp_sink *sink)
{
    fp_fusion fusion = {sizeof fusion};
    fp_model *fused;

    FP_TRY(fp_plan_write(plan, FP_FORMAT_JSON, sink, NULL));
    FP_TRY(fp_plan_get_fusion(plan, 0, &fusion, NULL));
    FP_TRY(fp_plan_explain(plan, "#1", NULL, FP_FORMAT_TEXT, sink, NULL));
    FP_TRY(fp_plan_apply(plan, &fused, NULL));

    fp_status status = fp_model_write(fused, NULL, sink, NULL);

    /* A model that was built has no ONNX form. */
    if (status == FP_ERR_UNSUPPORTED)
        status = fp_model_write(fused, &(fp_write_options){sizeof(fp_write_options), FP_MODEL_TEXT},
                                sink, NULL);
    fp_model_free(fused);
    return status;
}

static fp_status use_model(worker *w, const fp_model *model, uint64_t batch)
{
    const char *target = w->registry ? LAYER_TARGET : NULL;
    fp_size_options sizes = {&(fp_dim_binding){"batch", batch}, 1};
    fp_cost_options to_cost = {sizeof to_cost, target, sizes, .registry = w->registry};
    fp_plan_options to_plan = {sizeof to_plan, target, sizes, .registry = w->registry};
    fp_sink sink = {collect, &w->transcript};
    fp_plan *plan = NULL;
    fp_costs *costs;
    fp_status status = fp_costs_create(model, &to_cost, &costs, NULL);

    if (status == FP_OK)
        status = fp_costs_write(costs, FP_FORMAT_JSON, &sink, NULL);
    if (status == FP_OK)
        status = fp_plan_create(model, &to_plan, &plan, NULL);
    if (status == FP_OK)
        status = use_plan(plan, &sink);
    fp_plan_free(plan);
    fp_costs_free(costs);
    return status;
}

static void *work(void *context)
{
    worker *w = context;

    w->arena = fp_arena_make(NULL);
    w->transcript.arena = &w->arena;
    if (w->start)
        pthread_barrier_wait(w->start);
    for (int round = 0; round < w->rounds && w->status == FP_OK; round++) {
        fp_model *own = NULL;

        /* The layer is built out of order, so it goes through igraph. */
        if (!w->model)
            w->status = round % 2 ? fp_model_open("tests/formats/layer.onnx", NULL, &own, NULL)
                                  : build_layer(NULL, &own, NULL);
        if (w->status == FP_OK)
            w->status = use_model(w, own ? own : w->model, (uint64_t)round + 1);
        fp_model_free(own);
    }
    return NULL;
}

static void run_together(worker alone)
{
    pthread_barrier_t start;
    pthread_t threads[THREADS];
    worker workers[THREADS];

    assert_int_equal(pthread_barrier_init(&start, NULL, THREADS), 0);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = alone;
        workers[i].start = &start;
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    /* Last, so that anything that is set up on first use is raced for. */
    work(&alone);
    assert_ok(alone.status);
    for (int i = 0; i < THREADS; i++) {
        assert_ok(workers[i].status);
        assert_int_equal(workers[i].transcript.length, alone.transcript.length);
        assert_memory_equal(workers[i].transcript.bytes, alone.transcript.bytes,
                            alone.transcript.length);
        fp_arena_free(&workers[i].arena);
    }
    fp_arena_free(&alone.arena);
    pthread_barrier_destroy(&start);
}

static void threads_work_on_separate_graphs(void **state)
{
    (void)state;
    run_together((worker){.rounds = 10});
}

static void threads_share_a_model(void **state)
{
    fp_model *model;

    (void)state;
    assert_ok(fp_model_open("examples/encoder.onnx", NULL, &model, NULL));
    run_together((worker){model, .rounds = 1});
    fp_model_free(model);
}

static void threads_share_a_registry(void **state)
{
    fp_registry *registry;

    (void)state;
    assert_ok(create_layer_registry(NULL, &registry, NULL));
    run_together((worker){.registry = registry, .rounds = 4});
    fp_registry_free(registry);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_work_on_separate_graphs),
        cmocka_unit_test(threads_share_a_model),
        cmocka_unit_test(threads_share_a_registry),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
