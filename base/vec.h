/* Growable arrays in an arena. Zero is the empty vector; growth moves the items. */
#ifndef FP_BASE_VEC_H
#define FP_BASE_VEC_H

#include "base/arena.h"

/* The id of nothing: an omitted operand, a value with no producer, a failed look-up. */
#define FP_NONE UINT32_MAX

#define FP_VEC(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count, capacity;                                                                  \
    }

typedef FP_VEC(uint32_t) fp_id_vec;

/* A borrowed run of ids. */
typedef struct {
    const uint32_t *items;
    uint32_t count;
} fp_ids;

#define FP_IDS(vec) ((fp_ids){(vec).items, (vec).count})

/* These yield an fp_status, and evaluate `vec` more than once. */
#define FP_RESERVE(arena, vec, wanted)                                                             \
    ((size_t)(wanted) <= (vec)->capacity                                                           \
         ? FP_OK                                                                                   \
         : fp_vec_grow(arena, &(vec)->items, &(vec)->capacity, wanted, sizeof(*(vec)->items)))

#define FP_PUSH(arena, vec, value)                                                                 \
    (FP_RESERVE(arena, vec, (size_t)(vec)->count + 1) == FP_OK                                     \
         ? ((vec)->items[(vec)->count] = (value), (vec)->count++, FP_OK)                           \
         : FP_ERR_NOMEM)

/* Lengthens to at least `wanted` items; the new ones are zero. */
#define FP_EXTEND(arena, vec, wanted)                                                              \
    ((size_t)(wanted) <= (vec)->count                                                              \
         ? FP_OK                                                                                   \
         : fp_vec_extend(arena, &(vec)->items, &(vec)->count, &(vec)->capacity, wanted,            \
                         sizeof(*(vec)->items)))

/* Replaces `vec` by its own copy in `arena`. */
#define FP_VEC_DETACH(arena, vec)                                                                  \
    ((vec)->capacity = (vec)->count,                                                               \
     ((vec)->items = fp_arena_copy(arena, (vec)->items, (vec)->count, sizeof(*(vec)->items)))      \
         ? FP_OK                                                                                   \
         : FP_ERR_NOMEM)

/* Gives a large vector's memory back early. It must not be used again. */
#define FP_VEC_RELEASE(arena, vec)                                                                 \
    fp_arena_release(arena, (vec)->items, (vec)->capacity * sizeof(*(vec)->items))

fp_status fp_vec_grow(fp_arena *arena, void *items_address, uint32_t *capacity, size_t wanted,
                      size_t item_size);
fp_status fp_vec_extend(fp_arena *arena, void *items_address, uint32_t *count, uint32_t *capacity,
                        size_t wanted, size_t item_size);

/* `count` ids, each FP_NONE; NULL on failure. */
uint32_t *fp_new_ids(fp_arena *arena, size_t count);
void fp_sort_ids(uint32_t *ids, size_t count);
/* The position of `id`, or FP_NONE. A linear search, for short lists. */
uint32_t fp_find_id(fp_ids ids, uint32_t id);

#endif
