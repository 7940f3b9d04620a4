#include "support.h"

#include <stdlib.h>
#include <string.h>

#include "formats/text/text.h"
#include "ir/verify.h"

bool check_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        print_error("\"%s\" is not in \"%s\"\n", part, text);
    return strstr(text, part) != NULL;
}

fp_status load_text(fp_model *model, const char *text, fp_error *error)
{
    /* On the first line, so that errors keep their line numbers. */
    if (!strstr(text, "fuseplan 1"))
        text = fp_arena_format(&model->arena, "fuseplan 1; %s", text);
    FP_TRY_ALLOC(text);
    FP_TRY(fp_text_read(model, (fp_blob){text, strlen(text)}, error));
    FP_TRY(fp_graph_sort(&model->arena, model->graph, error));
    return fp_verify(model, error);
}

fp_model *parse_model(const char *text)
{
    fp_model *model = fp_model_create(NULL);
    fp_error error = {0};

    assert_non_null(model);
    if (load_text(model, text, &error) != FP_OK)
        fail_msg("%s", error.message);
    return model;
}

const fp_tensor *tensor_named(const fp_model *model, const char *name)
{
    const fp_tensor *found = NULL;

    for (uint32_t t = 0; t < model->graph->tensors.count && !found; t++)
        if (strcmp(model->graph->tensors.items[t].name, name) == 0)
            found = &model->graph->tensors.items[t];
    assert_non_null(found);
    return found;
}

uint32_t random_below(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(((*seed >> 32) * bound) >> 32);
}

typedef struct {
    long calls, fail_at, live;
    bool keep_failing;
} faulty_heap;

static void *faulty_resize(void *context, void *block, size_t size)
{
    faulty_heap *heap = context;

    if (size == 0) {
        heap->live -= block != NULL;
        free(block);
        return NULL;
    }
    heap->calls++;
    if (heap->calls == heap->fail_at || (heap->keep_failing && heap->calls > heap->fail_at))
        return NULL;
    heap->live += block == NULL;
    return realloc(block, size);
}

void fail_each_allocation(fp_status (*attempt)(const fp_allocator *allocator, void *context),
                          void *context)
{
    for (long fail_at = 1;; fail_at++) {
        for (int keep_failing = 0; keep_failing < 2; keep_failing++) {
            faulty_heap heap = {.fail_at = fail_at, .keep_failing = keep_failing};
            fp_status status = attempt(&(fp_allocator){faulty_resize, &heap}, context);

            assert_int_equal(heap.live, 0);
            if (heap.calls < fail_at) {
                assert_int_equal(status, FP_OK);
                assert_true(fail_at > 1);
                return;
            }
            assert_int_equal(status, FP_ERR_NOMEM);
        }
    }
}
