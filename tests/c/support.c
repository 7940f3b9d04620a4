#include "support.h"

#include <stdlib.h>
#include <string.h>

bool check_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        print_error("\"%s\" is not in \"%s\"\n", part, text);
    return strstr(text, part) != NULL;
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
