#include "base/index.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint32_t fp_hash(const void *bytes, size_t size)
{
    return (uint32_t)XXH3_64bits(bytes, size);
}

uint32_t fp_keyed_hash(const void *bytes, size_t size)
{
    static const char key = 0; /* its address is random, and needs no state */

    return (uint32_t)XXH3_64bits_withSeed(bytes, size, (uintptr_t)&key);
}

static void place(fp_index *index, fp_index_slot slot)
{
    uint32_t mask = index->capacity - 1;
    uint32_t at = slot.hash & mask;

    while (index->slots[at].id_plus_one)
        at = (at + 1) & mask;
    index->slots[at] = slot;
    index->count++;
}

fp_status fp_index_reserve(fp_arena *arena, fp_index *index, size_t count)
{
    size_t wanted = count + count / 2 + 1;
    size_t capacity = 16;

    if (wanted <= index->capacity)
        return FP_OK;
    while (capacity < wanted)
        capacity *= 2;
    if (capacity > UINT32_MAX) {
        arena->failed = true;
        return FP_ERR_NOMEM;
    }

    fp_index grown = {FP_NEW(arena, fp_index_slot, capacity), 0, (uint32_t)capacity};

    FP_TRY_ALLOC(grown.slots);
    for (uint32_t i = 0; i < index->capacity; i++)
        if (index->slots[i].id_plus_one)
            place(&grown, index->slots[i]);
    fp_arena_release(arena, index->slots, index->capacity * sizeof *index->slots);
    *index = grown;
    return FP_OK;
}

fp_status fp_index_add(fp_arena *arena, fp_index *index, uint32_t hash, uint32_t id)
{
    FP_TRY(fp_index_reserve(arena, index, (size_t)index->count + 1));
    place(index, (fp_index_slot){hash, id + 1});
    return FP_OK;
}

static uint32_t find_hashed(const fp_pool *pool, uint32_t hash, const void *bytes, size_t size)
{
    fp_probe probe = {.hash = hash};

    for (uint32_t id; (id = fp_index_next(&pool->index, &probe)) != FP_NONE;) {
        const fp_blob *blob = &pool->blobs.items[id];

        if (blob->size == size && (size == 0 || memcmp(blob->bytes, bytes, size) == 0))
            return id;
    }
    return FP_NONE;
}

uint32_t fp_pool_find(const fp_pool *pool, const void *bytes, size_t size)
{
    return find_hashed(pool, fp_keyed_hash(bytes, size), bytes, size);
}

uint32_t fp_pool_intern(fp_arena *arena, fp_pool *pool, const void *bytes, size_t size)
{
    uint32_t hash = fp_keyed_hash(bytes, size);
    uint32_t id = find_hashed(pool, hash, bytes, size);

    if (id != FP_NONE)
        return id;

    char *copy = fp_arena_grow(arena, NULL, 0, size + 1);

    id = pool->blobs.count;
    if (!copy || FP_RESERVE(arena, &pool->blobs, (size_t)id + 1) != FP_OK ||
        fp_index_add(arena, &pool->index, hash, id) != FP_OK)
        return FP_NONE;
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    pool->blobs.items[pool->blobs.count++] = (fp_blob){copy, size};
    return id;
}

fp_status fp_pool_detach(fp_arena *arena, fp_pool *pool)
{
    fp_index *index = &pool->index;

    index->slots = fp_arena_copy(arena, index->slots, index->capacity, sizeof *index->slots);
    FP_TRY_ALLOC(index->slots);
    return FP_VEC_DETACH(arena, &pool->blobs);
}
