#include "fusion/memo.h"

fp_memo_entry *fp_memo_peek(const fp_memo *memo, fp_memo_key key)
{
    fp_probe probe = {.hash = (uint32_t)key.low};

    for (uint32_t id; (id = fp_index_next(&memo->index, &probe)) != FP_NONE;) {
        fp_memo_entry *entry = &memo->entries.items[id];

        if (entry->key.low == key.low && entry->key.high == key.high)
            return entry;
    }
    return NULL;
}

fp_status fp_memo_add(fp_memo *memo, const fp_memo_entry *entry)
{
    uint32_t id = memo->entries.count;

    if (id >= memo->limit)
        return FP_OK;
    FP_TRY(FP_RESERVE(memo->arena, &memo->entries, id + 1));
    FP_TRY(fp_index_add(memo->arena, &memo->index, (uint32_t)entry->key.low, id));
    memo->entries.items[memo->entries.count++] = *entry;
    return FP_OK;
}

const fp_memo_record *fp_memo_find(fp_memo *memo, fp_memo_key key)
{
    fp_memo_entry *entry = fp_memo_peek(memo, key);

    if (!entry) {
        memo->misses++;
        return NULL;
    }
    memo->hits++;
    entry->used = true;
    return &entry->record;
}

fp_status fp_memo_insert(fp_memo *memo, fp_memo_key key, const fp_memo_record *record)
{
    return fp_memo_add(memo, &(fp_memo_entry){key, *record, .used = true});
}
