#include "base/vec.h"

#include <stdlib.h>
#include <string.h>

fp_status fp_vec_grow(fp_arena *arena, void *items_address, uint32_t *capacity, size_t wanted,
                      size_t item_size)
{
    size_t grown = *capacity ? 2 * (size_t)*capacity : 4;
    void *items;

    if (wanted >= FP_NONE) {
        arena->failed = true;
        return FP_ERR_NOMEM;
    }
    if (grown < wanted || grown >= FP_NONE)
        grown = wanted;
    memcpy(&items, items_address, sizeof items);
    items = fp_arena_grow(arena, items, *capacity * item_size, grown * item_size);
    FP_TRY_ALLOC(items);
    memcpy(items_address, &items, sizeof items);
    *capacity = (uint32_t)grown;
    return FP_OK;
}

fp_status fp_vec_extend(fp_arena *arena, void *items_address, uint32_t *count, uint32_t *capacity,
                        size_t wanted, size_t item_size)
{
    char *items;

    if (wanted > *capacity)
        FP_TRY(fp_vec_grow(arena, items_address, capacity, wanted, item_size));
    memcpy(&items, items_address, sizeof items);
    memset(items + *count * item_size, 0, (wanted - *count) * item_size);
    *count = (uint32_t)wanted;
    return FP_OK;
}

uint32_t *fp_new_ids(fp_arena *arena, size_t count)
{
    uint32_t *ids = fp_arena_grow(arena, NULL, 0, count * sizeof *ids);

    return ids ? memset(ids, 0xFF, count * sizeof *ids) : NULL;
}

static int compare_ids(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return (a > b) - (a < b);
}

void fp_sort_ids(uint32_t *ids, size_t count)
{
    /* Nearly all lists are a few ids long, where qsort's calls cost more than the sort. */
    enum { SHORT_LIST = 32 };

    if (count > SHORT_LIST) {
        qsort(ids, count, sizeof *ids, compare_ids);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        uint32_t id = ids[i];
        size_t at = i;

        for (; at > 0 && ids[at - 1] > id; at--)
            ids[at] = ids[at - 1];
        ids[at] = id;
    }
}

uint32_t fp_find_id(fp_ids ids, uint32_t id)
{
    for (uint32_t i = 0; i < ids.count; i++)
        if (ids.items[i] == id)
            return i;
    return FP_NONE;
}
