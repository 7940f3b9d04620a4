#include "base/quote.h"

#include <string.h>

size_t fp_utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;

    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xC0 || *code > 0xF4)
        return 0;
    *code &= 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3FU);
    }

    bool is_surrogate = *code >= 0xD800 && *code < 0xE000;

    return *code < lowest[length] || *code > 0x10FFFF || is_surrogate ? 0 : length;
}

size_t fp_printable_length(const char *text)
{
    uint32_t code;
    size_t length = fp_utf8_decode(text, &code);
    bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    bool moves_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);

    return is_control || moves_text ? 0 : length;
}

static void add_escaped(fp_text *out, const char *string, bool quoted)
{
    const char *run = string, *at = string;

    while (*at) {
        size_t length = fp_printable_length(at);

        if (length && !(quoted && (*at == '"' || *at == '\\'))) {
            at += length;
            continue;
        }
        fp_text_append(out, run, (size_t)(at - run));
        if (length)
            fp_text_format(out, "\\%c", *at);
        else
            fp_text_format(out, "\\x%02x", (unsigned char)*at);
        run = ++at;
    }
    fp_text_append(out, run, (size_t)(at - run));
}

void fp_text_add_printable(fp_text *out, const char *string)
{
    add_escaped(out, string, false);
}

void fp_text_add_quoted(fp_text *out, const char *string)
{
    fp_text_add(out, "\"");
    add_escaped(out, string, true);
    fp_text_add(out, "\"");
}

static int hex_digit(char c)
{
    int lower = c | 0x20;

    return fp_is_digit(c) ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* The length of the plain byte or escape at `at`; 0 if it is a bad one. */
static size_t read_byte(const char *at, const char *end, char *byte)
{
    *byte = *at;
    if (*at != '\\')
        return *at != '\n' && *at != '\r' && *at != '\0';
    if (end - at >= 2 && (at[1] == '"' || at[1] == '\\')) {
        *byte = at[1];
        return 2;
    }
    if (end - at < 4 || at[1] != 'x' || hex_digit(at[2]) < 0 || hex_digit(at[3]) < 0)
        return 0;
    *byte = (char)(16 * hex_digit(at[2]) + hex_digit(at[3]));
    return *byte ? 4 : 0;
}

bool fp_unquote(const char **at, const char *end, fp_text *out)
{
    for (++*at; *at < end && **at != '"';) {
        char byte;
        size_t length = read_byte(*at, end, &byte);

        if (length == 0)
            return false;
        fp_text_append(out, &byte, 1);
        *at += length;
    }
    if (*at == end)
        return false;
    ++*at;
    return true;
}
