#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define FP_SANITIZED
#endif
#endif

/* An allocation of this size or more has a block to itself, which can grow in place and be freed
 * early. Under AddressSanitizer all do, so that it sees their bounds. */
#if defined(FP_SANITIZED) || defined(__SANITIZE_ADDRESS__)
enum { OWN_BLOCK_SIZE = 1 };
#else
enum { OWN_BLOCK_SIZE = 8192 };
#endif

/* Small allocations share blocks, which grow with the arena so that a large one gets huge pages. */
enum { LEAST_SHARED_SIZE = 1 << 16, MOST_SHARED_SIZE = 1 << 25, HUGE_PAGE_SIZE = 1 << 21 };

/* At least what malloc adds to a block that it maps. */
enum { MALLOC_OVERHEAD = 64 };

struct fp_block {
    fp_block *previous, *next;
    alignas(max_align_t) char bytes[];
};

/* On a large graph, faulting pages in and translating addresses cost as much as the work itself. */
static void ask_for_huge_pages(char *block, size_t size)
{
#ifdef MADV_HUGEPAGE
    size_t before = (uintptr_t)block % (size_t)sysconf(_SC_PAGESIZE);

    madvise(block - before, before + size, MADV_HUGEPAGE);
#else
    (void)block, (void)size;
#endif
}

/* Linux aligns a mapping to huge pages only if it is a whole number of them, and an array that
 * grows loses its huge pages when it moves to an address that is not aligned. */
static size_t fill_huge_pages(size_t size)
{
    size_t spare = -(size + MALLOC_OVERHEAD) % HUGE_PAGE_SIZE;

    return size + spare > size ? size + spare : size;
}

static void *system_resize(void *context, void *block, size_t size)
{
    (void)context;
    if (size == 0) {
        free(block);
        return NULL;
    }
    if (block && size >= HUGE_PAGE_SIZE)
        size = fill_huge_pages(size);
    block = realloc(block, size);
    if (block && size >= HUGE_PAGE_SIZE)
        ask_for_huge_pages(block, size);
    return block;
}

fp_arena fp_arena_make(const fp_allocator *allocator)
{
    return (fp_arena){.allocator = allocator ? *allocator : (fp_allocator){system_resize, NULL}};
}

void fp_arena_free(fp_arena *arena)
{
    /* The arena may live inside one of its own blocks. */
    fp_allocator allocator = arena->allocator;
    fp_block *block = arena->blocks;

    *arena = fp_arena_make(&allocator);
    while (block) {
        fp_block *next = block->next;

        allocator.resize(allocator.context, block, 0);
        block = next;
    }
}

static void *fail(fp_arena *arena)
{
    arena->failed = true;
    return NULL;
}

static fp_block *block_of(void *bytes)
{
    return (fp_block *)((char *)bytes - offsetof(fp_block, bytes));
}

/* With `old` NULL, a new block at the head of the list. */
static char *resize_block(fp_arena *arena, fp_block *old, size_t size)
{
    if (size > SIZE_MAX - sizeof(fp_block))
        return fail(arena);

    fp_block *block = arena->allocator.resize(arena->allocator.context, old, sizeof *block + size);

    if (!block)
        return fail(arena);
    if (!old)
        *block = (fp_block){.next = arena->blocks};
    *(block->previous ? &block->previous->next : &arena->blocks) = block;
    if (block->next)
        block->next->previous = block;
    return block->bytes;
}

static void *take_from_new_block(fp_arena *arena, size_t size)
{
    if (size >= OWN_BLOCK_SIZE)
        return resize_block(arena, NULL, size);

    size_t room = LEAST_SHARED_SIZE + arena->shared_size / 2;
    char *bytes = resize_block(arena, NULL, room);

    if (!bytes)
        return NULL;
    arena->next = bytes + size;
    arena->room = room - size;
    arena->shared_size += room < MOST_SHARED_SIZE ? room : 0;
    return bytes;
}

static inline void *take(fp_arena *arena, size_t size, size_t alignment)
{
    size_t padding = -(uintptr_t)arena->next & (alignment - 1);

    if (size == 0)
        size = 1;
    if (size >= OWN_BLOCK_SIZE || padding + size > arena->room)
        return take_from_new_block(arena, size);

    char *start = arena->next + padding;

    arena->next = start + size;
    arena->room -= padding + size;
    return start;
}

static inline void *take_items(fp_arena *arena, size_t count, size_t size)
{
    /* A type's alignment divides its size. */
    size_t bits = size | alignof(max_align_t);
    size_t total;

    if (__builtin_mul_overflow(count, size, &total))
        return fail(arena);
    return take(arena, total, bits & -bits);
}

void *fp_arena_alloc(fp_arena *arena, size_t count, size_t size)
{
    void *items = take_items(arena, count, size);

    return items ? memset(items, 0, count * size) : NULL;
}

void *fp_arena_copy(fp_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = take_items(arena, count, size);

    return copy && count && size ? memcpy(copy, items, count * size) : copy;
}

char *fp_arena_string(fp_arena *arena, const char *bytes, size_t length)
{
    char *copy = take(arena, length + 1, 1);

    if (!copy)
        return NULL;
    if (length)
        memcpy(copy, bytes, length);
    copy[length] = '\0';
    return copy;
}

char *fp_arena_vformat(fp_arena *arena, const char *format, va_list arguments)
{
    va_list again;

    va_copy(again, arguments);

    int length = vsnprintf(NULL, 0, format, arguments);
    char *string = length < 0 ? fail(arena) : take(arena, (size_t)length + 1, 1);

    if (string)
        vsnprintf(string, (size_t)length + 1, format, again);
    va_end(again);
    return string;
}

char *fp_arena_format(fp_arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    char *string = fp_arena_vformat(arena, format, arguments);

    va_end(arguments);
    return string;
}

void *fp_arena_grow(fp_arena *arena, void *old, size_t old_size, size_t new_size)
{
    if (old && old_size >= OWN_BLOCK_SIZE)
        return resize_block(arena, block_of(old), new_size);

    void *grown = take(arena, new_size, alignof(max_align_t));

    return grown && old ? memcpy(grown, old, old_size) : grown;
}

void fp_arena_release(fp_arena *arena, void *old, size_t size)
{
    if (!old || size < OWN_BLOCK_SIZE)
        return;

    fp_block *block = block_of(old);

    *(block->previous ? &block->previous->next : &arena->blocks) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    arena->allocator.resize(arena->allocator.context, block, 0);
}
