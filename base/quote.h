/* Names come from models and may hold any bytes. These keep them text. */
#ifndef FP_BASE_QUOTE_H
#define FP_BASE_QUOTE_H

#include "base/text.h"

/* The length of the UTF-8 character that starts a C string; 0 if it is not a valid one. */
size_t fp_utf8_decode(const char *text, uint32_t *code);
/* The same, but 0 too for a character that controls a terminal or the direction of text. */
size_t fp_printable_length(const char *text);

/* Appends `string` with each byte that is not printable as \xHH. */
void fp_text_add_printable(fp_text *out, const char *string);
/* The same in double quotes, with \" and \\. */
void fp_text_add_quoted(fp_text *out, const char *string);

/* Undoes fp_text_add_quoted for the string that opens at `*at`, and moves past it. False, with
 * `*at` on the fault, when it does not close on its line or has a bad escape or a NUL. */
bool fp_unquote(const char **at, const char *end, fp_text *out);

/* The length of the space, tab or no-break space at `at`, or 0. Pasted text has all three. */
static inline size_t fp_blank_length(const char *at, const char *end)
{
    if (end - at >= 2 && at[0] == '\xC2' && at[1] == '\xA0')
        return 2;
    return at < end && (*at == ' ' || *at == '\t');
}

static inline bool fp_is_digit(int c)
{
    return c >= '0' && c <= '9';
}

/* Of ASCII letters, whatever the locale. */
static inline char fp_lower_case(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/* An underscore, an ASCII letter, or a byte of any other letter. */
static inline bool fp_is_letter(int c)
{
    return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c >= 0x80;
}

#endif
