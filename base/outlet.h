/* Bytes on their way out: to a caller's sink, or to a file of a batch (see batch.h). */
#ifndef FP_BASE_OUTLET_H
#define FP_BASE_OUTLET_H

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/janitor.h"

/* Writing never fails on the spot: the first failure is kept, and nothing is written after it.
 * For a sink, start from (fp_outlet){sink}. */
typedef struct {
    const fp_sink *sink; /* NULL for a file */
    int cause;           /* the errno of the first failure */
    uint64_t size;       /* so far */

    const char *path; /* as the caller gave it */
    int descriptor;
    bool is_stream;   /* a pipe or a device, which is written as it is */
    bool replaces;    /* a file that exists */
    uint64_t flushed; /* how much is on its way to the disk */
    char destination[PATH_MAX];
    char temporary[PATH_MAX]; /* its name just before it replaces a file */
    bool is_named;      /* from the start, since its file system has no files without a name */
    fp_janitor janitor; /* for that name */
} fp_outlet;

typedef enum {
    FP_REPLACE_FILE, /* a symbolic link stays one, and its target is replaced */
    FP_REPLACE_NAME, /* a link is replaced itself */
    FP_REPLACE_NOTHING,
} fp_replacement;

/* Nothing at `path` changes until the file is placed. Close the outlet also after a failure. */
void fp_outlet_open(fp_outlet *out, const char *path, fp_replacement replacement);

void fp_outlet_write(fp_outlet *out, const void *bytes, size_t size);
void fp_outlet_zeros(fp_outlet *out, uint64_t size);
/* Copies part of a file, with little memory. In a file, holes stay holes. False when the source
 * cannot be read. */
bool fp_outlet_copy(fp_outlet *out, int source, uint64_t offset, uint64_t size);
fp_sink fp_outlet_sink(fp_outlet *out);

/* Waits until the bytes are on the disk. */
void fp_outlet_sync(fp_outlet *out);
/* Puts the file in place, and returns 0 or an errno. It changes no memory but its stack. */
int fp_outlet_place(const fp_outlet *out);
bool fp_outlet_is_placed(const fp_outlet *out);
/* Leaves nothing of a file that was not placed. Yields the outlet's failure, else `status`. */
fp_status fp_outlet_close(fp_outlet *out, fp_status status, fp_error *error);

/* The length of a path's folder, with its last slash. */
size_t fp_folder_length(const char *path);
/* Whether the path leads to something other than a regular file, such as a pipe. */
bool fp_is_stream(const char *path);

#endif
