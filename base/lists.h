/* Many short lists of ids in two flat arrays. */
#ifndef FP_BASE_LISTS_H
#define FP_BASE_LISTS_H

#include "base/vec.h"

/* One list for each key: list k is items[first[k]] up to items[first[k + 1]]. */
typedef struct {
    const uint32_t *first;
    const uint32_t *items;
} fp_lists;

static inline fp_ids fp_list(fp_lists lists, uint32_t key)
{
    return (fp_ids){lists.items + lists.first[key], lists.first[key + 1] - lists.first[key]};
}

/* List k gets, ascending, each i with key_of[i] = k. A key of FP_NONE is in no list. */
fp_status fp_lists_by_key(fp_arena *arena, fp_ids key_of, uint32_t key_count, fp_lists *lists);

/* List k gets, ascending, each key of `from` whose list holds k. */
fp_status fp_lists_invert(fp_arena *arena, fp_lists from, uint32_t from_count, uint32_t key_count,
                          fp_lists *lists);

/* Nodes are numbered in topological order. Each list is ascending and has no repeats. */
typedef struct {
    uint32_t node_count;
    fp_lists consumers, producers;
} fp_dag;

#endif
