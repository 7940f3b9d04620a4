/* Prices of fused kernels by the hash of their structure, so that equal layers are priced once. */
#ifndef FP_FUSION_MEMO_H
#define FP_FUSION_MEMO_H

#include "base/index.h"
#include "cost/estimate.h"

/* An XXH3-128 hash. */
typedef struct {
    uint64_t low, high;
} fp_memo_key;

typedef struct {
    fp_price fused;
    fp_cost_status status;
} fp_memo_record;

typedef struct {
    fp_memo_key key;
    fp_memo_record record;
    bool used; /* found or inserted since it was loaded */
} fp_memo_entry;

/* About 10 MB in memory when full, half of which a cache may fill. */
#define FP_MEMO_DEFAULT_LIMIT (UINT32_C(1) << 17)

typedef struct {
    fp_arena *arena;
    FP_VEC(fp_memo_entry) entries;
    fp_index index;
    uint32_t limit;  /* of entries; at 0 nothing is kept and every look-up misses */
    uint32_t loaded; /* how many of the entries, the first, came from a cache */
    uint64_t hits, misses;
} fp_memo;

static inline fp_memo fp_memo_make(fp_arena *arena, uint32_t limit)
{
    return (fp_memo){.arena = arena, .limit = limit};
}

/* Counts a hit or a miss. NULL on a miss; valid until the next insertion. */
const fp_memo_record *fp_memo_find(fp_memo *memo, fp_memo_key key);
/* Adds a key that was not found. A full memo stays as it is. */
fp_status fp_memo_insert(fp_memo *memo, fp_memo_key key, const fp_memo_record *record);

/* The same two, for the cache: they count nothing and mark nothing as used. */
fp_memo_entry *fp_memo_peek(const fp_memo *memo, fp_memo_key key);
fp_status fp_memo_add(fp_memo *memo, const fp_memo_entry *entry);

/* The lasting memo: one file in `directory`, which several processes may share. `version` names the
 * cost model; a file written under another is stale. Both calls fail only for lack of memory. Any
 * other trouble sets `*warning` to one line in the memo's arena, which is otherwise NULL. */

/* Fills at most half of an empty memo. A cache that does not exist yet is no trouble. */
fp_status fp_memo_load(fp_memo *memo, const char *directory, const char *version,
                       const char **warning);
/* Merges the memo into the file, keeping the most recently used `limit / 2` prices. Does nothing
 * unless a price was inserted, and writes nothing if the file already has them all. */
fp_status fp_memo_save(const fp_memo *memo, const char *directory, const char *version,
                       const char **warning);

#endif
