#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/quote.h"

/* Room for `length` more bytes and a NUL. */
static bool reserve(fp_text *text, size_t length)
{
    size_t wanted = text->length + length + 1;

    if (wanted <= text->capacity)
        return true;

    size_t capacity = wanted < 32 ? 64 : 2 * wanted;
    char *bytes = fp_arena_grow(text->arena, text->bytes, text->capacity, capacity);

    if (!bytes)
        return false;
    bytes[text->length] = '\0';
    text->bytes = bytes;
    text->capacity = capacity;
    return true;
}

void fp_text_append(fp_text *text, const char *bytes, size_t length)
{
    if (length == 0 || !reserve(text, length))
        return;
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void fp_text_add(fp_text *text, const char *string)
{
    fp_text_append(text, string, strlen(string));
}

void fp_text_format(fp_text *text, const char *format, ...)
{
    /* The first try nearly always fits, and tells the length when it does not. */
    for (size_t wanted = 0; reserve(text, wanted);) {
        size_t room = text->capacity - text->length;
        va_list arguments;

        va_start(arguments, format);

        int length = vsnprintf(text->bytes + text->length, room, format, arguments);

        va_end(arguments);
        if (length >= 0 && (size_t)length < room) {
            text->length += (size_t)length;
            return;
        }
        text->bytes[text->length] = '\0';
        if (length < 0)
            return;
        wanted = (size_t)length;
    }
}

void fp_text_clear(fp_text *text)
{
    text->length = 0;
    if (text->bytes)
        text->bytes[0] = '\0';
}

bool fp_same_word(const char *bytes, size_t length, const char *word)
{
    for (size_t i = 0; i < length; i++)
        if (!word[i] || fp_lower_case(bytes[i]) != fp_lower_case(word[i]))
            return false;
    return !word[length];
}

size_t fp_byte_order_mark(const void *bytes, size_t size)
{
    return size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}
