#include "fusion/memo.h"

const fp_memo_record *fp_memo_find(fp_memo *memo, fp_memo_key key)
{
    fp_probe probe = {.hash = (uint32_t)key.low};

    for (uint32_t id; (id = fp_index_next(&memo->index, &probe)) != FP_NONE;) {
        fp_memo_entry *entry = &memo->entries.items[id];

        if (entry->key.low == key.low && entry->key.high == key.high) {
            entry->used = true;
            memo->hits++;
            return &entry->record;
        }
    }
    memo->misses++;
    return NULL;
}

fp_status fp_memo_insert(fp_memo *memo, fp_memo_key key, const fp_memo_record *record)
{
    uint32_t id = memo->entries.count;

    if (id >= memo->limit)
        return FP_OK;
    FP_TRY(FP_RESERVE(memo->arena, &memo->entries, id + 1));
    FP_TRY(fp_index_add(memo->arena, &memo->index, (uint32_t)key.low, id));
    memo->entries.items[memo->entries.count++] = (fp_memo_entry){key, *record, .used = true};
    return FP_OK;
}
