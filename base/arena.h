/* All memory comes from arenas, so an early return never leaks. */
#ifndef FP_BASE_ARENA_H
#define FP_BASE_ARENA_H

#include <stdarg.h>
#include <stdbool.h>

#include "base/error.h"

#define FP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct fp_block fp_block;

typedef struct {
    fp_allocator allocator;
    fp_block *blocks;
    char *next;
    size_t room;
    size_t shared_size; /* of the blocks that small allocations have shared so far */
    /* Stays set once an allocation has failed. Code that cannot return a status, such as size
     * arithmetic, yields "unknown" instead, and its pass ends with fp_arena_status. */
    bool failed;
} fp_arena;

fp_arena fp_arena_make(const fp_allocator *allocator);
void fp_arena_free(fp_arena *arena);

static inline fp_status fp_arena_status(const fp_arena *arena)
{
    return arena->failed ? FP_ERR_NOMEM : FP_OK;
}

/* These return NULL only on failure, never for a count of 0. fp_arena_alloc zeroes. */
void *fp_arena_alloc(fp_arena *arena, size_t count, size_t size);
void *fp_arena_copy(fp_arena *arena, const void *items, size_t count, size_t size);
char *fp_arena_string(fp_arena *arena, const char *bytes, size_t length);
char *fp_arena_format(fp_arena *arena, const char *format, ...) FP_PRINTF(2);
char *fp_arena_vformat(fp_arena *arena, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Moves an allocation to a larger one. The added bytes are not zeroed. */
void *fp_arena_grow(fp_arena *arena, void *old, size_t old_size, size_t new_size);
/* Gives a large allocation back early; a small one waits for the arena. */
void fp_arena_release(fp_arena *arena, void *old, size_t size);

#define FP_NEW(arena, type, count) ((type *)fp_arena_alloc(arena, count, sizeof(type)))

#endif
