#include "base/names.h"

#include <string.h>

#include "base/quote.h"

typedef struct {
    const char *at, *end;
} cursor;

static bool skip_space(cursor *c)
{
    const char *start = c->at;

    for (size_t length = 1; length > 0; c->at += length)
        length = *c->at == '\n' || *c->at == '\r' ? 1 : fp_blank_length(c->at, c->end);
    return c->at > start;
}

static cursor start_of(const char *name)
{
    cursor c = {name, name + strlen(name)};

    skip_space(&c);
    return c;
}

/* The next byte of the tidy name; NUL at its end. */
static char next_byte(cursor *c)
{
    if (skip_space(c) && c->at < c->end)
        return ' ';
    if (c->at == c->end)
        return '\0';
    return *c->at++;
}

bool fp_same_name(const char *a, const char *b)
{
    cursor first = start_of(a), second = start_of(b);

    for (;;) {
        char byte = fp_lower_case(next_byte(&first));

        if (byte != fp_lower_case(next_byte(&second)))
            return false;
        if (!byte)
            return true;
    }
}

void fp_text_add_tidy(fp_text *out, const char *name)
{
    cursor c = start_of(name);

    for (char byte; (byte = next_byte(&c)) != '\0';)
        fp_text_append(out, &byte, 1);
}

void fp_text_add_folded(fp_text *out, const char *name)
{
    size_t start = out->length;

    fp_text_add_tidy(out, name);
    for (size_t i = start; i < out->length; i++)
        out->bytes[i] = fp_lower_case(out->bytes[i]);
}
