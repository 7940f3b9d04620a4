#ifndef FP_BASE_ERROR_H
#define FP_BASE_ERROR_H

#include "fuseplan.h"

#define FP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Passes a failure up unchanged. FP_ERR_NOMEM travels without a message: api/ supplies it. */
#define FP_TRY(call)                                                                               \
    do {                                                                                           \
        fp_status try_status = (call);                                                             \
        if (try_status != FP_OK)                                                                   \
            return try_status;                                                                     \
    } while (0)

#define FP_TRY_ALLOC(pointer)                                                                      \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return FP_ERR_NOMEM;                                                                   \
    } while (0)

/* Fills `error`, which may be NULL, and yields `status`. A macro, so that the compiler and the
 * static analyser both see that the result is a failure. */
#define fp_fail(error, status, ...) (fp_error_set(error, status, __VA_ARGS__), (status))

void fp_error_set(fp_error *error, fp_status status, const char *format, ...) FP_PRINTF(3);

/* Puts "<context>: " before the message. */
void fp_error_prefix(fp_error *error, const char *format, ...) FP_PRINTF(2);

#endif
