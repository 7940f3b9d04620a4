/* Arguments may hold any bytes. These keep them text, as the library does a model's names. */
#include "cli.h"

#include <locale.h>
#include <stdarg.h>
#include <string.h>

character character_at(const char *text)
{
    wchar_t code = (unsigned char)*text;
    size_t length = 1;

    if (code >= 0x80) {
        /* Everything that the tool prints is UTF-8, whatever the user's locale. */
        setlocale(LC_CTYPE, "C.UTF-8");
        length = mbrtowc(&code, text, strnlen(text, 4), &(mbstate_t){0});
    }
    if (length > 4 || code > 0x10FFFF)
        return (character){WEOF, 1};

    bool is_control = code < ' ' || (code >= 0x7F && code < 0xA0);
    bool moves_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);

    return (character){(wint_t)code, length, !is_control && !moves_text};
}

fp_status fail(fp_error *error, fp_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    for (char *at = error->message; *at;) {
        character next = character_at(at);

        if (!next.is_printable)
            memset(at, '?', next.length);
        at += next.length;
    }
    return error->status = status;
}
