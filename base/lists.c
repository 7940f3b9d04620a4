#include "base/lists.h"

/* Leaves first[k + 1] at the start of list k, so that filling the list moves it to its end. */
static fp_status lay_out(fp_arena *arena, fp_ids keys, uint32_t key_count, uint32_t **first,
                         uint32_t **items)
{
    uint32_t *starts = FP_NEW(arena, uint32_t, (size_t)key_count + 2);

    FP_TRY_ALLOC(starts);
    for (uint32_t i = 0; i < keys.count; i++)
        if (keys.items[i] != FP_NONE)
            starts[keys.items[i] + 2]++;
    for (uint32_t key = 0; key < key_count; key++)
        starts[key + 2] += starts[key + 1];
    *first = starts;
    *items = fp_new_ids(arena, starts[key_count + 1]);
    return *items ? FP_OK : FP_ERR_NOMEM;
}

fp_status fp_lists_by_key(fp_arena *arena, fp_ids key_of, uint32_t key_count, fp_lists *lists)
{
    uint32_t *first, *items;

    FP_TRY(lay_out(arena, key_of, key_count, &first, &items));
    for (uint32_t i = 0; i < key_of.count; i++)
        if (key_of.items[i] != FP_NONE)
            items[first[key_of.items[i] + 1]++] = i;
    *lists = (fp_lists){first, items};
    return FP_OK;
}

fp_status fp_lists_invert(fp_arena *arena, fp_lists from, uint32_t from_count, uint32_t key_count,
                          fp_lists *lists)
{
    uint32_t *first, *items;

    FP_TRY(lay_out(arena, (fp_ids){from.items, from.first[from_count]}, key_count, &first, &items));
    for (uint32_t key = 0; key < from_count; key++)
        for (uint32_t i = from.first[key]; i < from.first[key + 1]; i++)
            items[first[from.items[i] + 1]++] = key;
    *lists = (fp_lists){first, items};
    return FP_OK;
}
