#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/quote.h"

/* Names come from models, and must not break the line or drive a terminal. */
static void hide_control_characters(char *message)
{
    for (char *at = message; *at;) {
        size_t length = fp_printable_length(at);

        if (length == 0)
            *at++ = '?';
        at += length;
    }
}

void fp_error_set(fp_error *error, fp_status status, const char *format, ...)
{
    va_list arguments;

    if (!error)
        return;
    error->status = status;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    hide_control_characters(error->message);
}

void fp_error_prefix(fp_error *error, const char *format, ...)
{
    /* A long context gives way, so that the cause survives. */
    char context[sizeof error->message / 2];
    va_list arguments;

    if (!error)
        return;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    fp_error cause = *error;

    fp_error_set(error, cause.status, "%s: %s", context, cause.message);
}
