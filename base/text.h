/* A growing string. Appending never fails on the spot: ask fp_text_status at the end. */
#ifndef FP_BASE_TEXT_H
#define FP_BASE_TEXT_H

#include "base/arena.h"

/* Start from (fp_text){.arena = arena}. */
typedef struct {
    fp_arena *arena;
    char *bytes;
    size_t length, capacity;
} fp_text;

void fp_text_append(fp_text *text, const char *bytes, size_t length);
void fp_text_add(fp_text *text, const char *string);
void fp_text_format(fp_text *text, const char *format, ...) FP_PRINTF(2);
void fp_text_clear(fp_text *text);

/* Never NULL. Valid until the next append. */
static inline const char *fp_text_string(const fp_text *text)
{
    return text->bytes ? text->bytes : "";
}

static inline fp_status fp_text_status(const fp_text *text)
{
    return fp_arena_status(text->arena);
}

/* Compares `length` bytes with a string, ignoring ASCII case whatever the locale. */
bool fp_same_word(const char *bytes, size_t length, const char *word);

/* The length of the UTF-8 byte-order mark that starts the bytes: 3, or 0. */
size_t fp_byte_order_mark(const void *bytes, size_t size);

#endif
