/* Hash tables: an index over items that the caller stores, and a pool that stores them too. */
#ifndef FP_BASE_INDEX_H
#define FP_BASE_INDEX_H

#include "base/vec.h"

/* The same in every run. */
uint32_t fp_hash(const void *bytes, size_t size);
/* For an index of bytes that a file chooses. It differs from run to run where addresses do, so the
 * file cannot choose bytes that collide. */
uint32_t fp_keyed_hash(const void *bytes, size_t size);

typedef struct {
    uint32_t hash;
    uint32_t id_plus_one;
} fp_index_slot;

/* Maps hashes to ids. Zero is the empty index. */
typedef struct {
    fp_index_slot *slots;
    uint32_t count, capacity;
} fp_index;

typedef struct {
    uint32_t hash;
    uint32_t step;
} fp_probe;

/* Yields each id added under the probe's hash, then FP_NONE. Start from (fp_probe){.hash = h}. */
static inline uint32_t fp_index_next(const fp_index *index, fp_probe *probe)
{
    while (index->capacity) {
        fp_index_slot slot = index->slots[(probe->hash + probe->step++) & (index->capacity - 1)];

        if (!slot.id_plus_one || slot.hash == probe->hash)
            return slot.id_plus_one - 1;
    }
    return FP_NONE;
}

/* Starts to load the slot of a hash that will be looked up soon. */
static inline void fp_index_prefetch(const fp_index *index, uint32_t hash)
{
    if (index->capacity)
        __builtin_prefetch(&index->slots[hash & (index->capacity - 1)]);
}

fp_status fp_index_reserve(fp_arena *arena, fp_index *index, size_t count);
fp_status fp_index_add(fp_arena *arena, fp_index *index, uint32_t hash, uint32_t id);

typedef struct {
    const void *bytes; /* never moves; a NUL follows, so text can be used as a C string */
    size_t size;
} fp_blob;

/* Keeps one copy of each distinct byte string, numbered from 0. Zero is the empty pool. */
typedef struct {
    FP_VEC(fp_blob) blobs;
    fp_index index;
} fp_pool;

uint32_t fp_pool_find(const fp_pool *pool, const void *bytes, size_t size);
/* The id of the bytes, added if new; FP_NONE when out of memory. */
uint32_t fp_pool_intern(fp_arena *arena, fp_pool *pool, const void *bytes, size_t size);
/* Lets a struct copy of a pool grow on its own. The blobs stay where they are. */
fp_status fp_pool_detach(fp_arena *arena, fp_pool *pool);

#endif
