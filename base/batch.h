/* Files that are put in place together, once all of them are on the disk. */
#ifndef FP_BASE_BATCH_H
#define FP_BASE_BATCH_H

#include "base/outlet.h"

enum { FP_BATCH_SIZE = 5 };

/* Start from zero. The files take their places in the order in which they were added, and a power
 * cut can end that anywhere: so what exists must work after each. */
typedef struct {
    fp_outlet files[FP_BATCH_SIZE];
    size_t count;
    size_t optional;         /* so many of the last only tidy up: the batch is done without them */
    char obsolete[PATH_MAX]; /* a file to remove once it is done, or empty */
} fp_batch;

/* Opens an outlet, which the batch will close. `path` must last until then. */
fp_outlet *fp_batch_add(fp_batch *batch, const char *path, fp_replacement replacement);

/* If `status` is FP_OK, puts the files in place, or else after a failure the old ones back. Yields
 * the failure of the last file that has one, else `status`. */
fp_status fp_batch_finish(fp_batch *batch, fp_status status, fp_error *error);

#endif
