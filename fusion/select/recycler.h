/* Blocks that come and go by the million, which an arena alone would never take back. */
#ifndef FP_FUSION_SELECT_RECYCLER_H
#define FP_FUSION_SELECT_RECYCLER_H

#include <string.h>

#include "base/arena.h"

/* Start from (fp_recycler){.arena = arena}. */
typedef struct {
    fp_arena *arena;
    void *spare[64]; /* by size class; each block starts with a pointer to the next */
} fp_recycler;

/* A block of class c has 2^c bytes. */
static inline uint8_t fp_size_class(size_t size)
{
    return size <= 16 ? 4 : (uint8_t)(64 - __builtin_clzll(size - 1));
}

/* Not zeroed; NULL on failure. */
static inline void *fp_take_block(fp_recycler *recycler, uint8_t size_class)
{
    void *block = recycler->spare[size_class];

    if (!block)
        return fp_arena_grow(recycler->arena, NULL, 0, (size_t)1 << size_class);
    memcpy(&recycler->spare[size_class], block, sizeof block);
    return block;
}

static inline void fp_return_block(fp_recycler *recycler, void *block, uint8_t size_class)
{
    memcpy(block, &recycler->spare[size_class], sizeof block);
    recycler->spare[size_class] = block;
}

#endif
