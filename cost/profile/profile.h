/* Measured times, summed up by device and cell. docs/profiles.md describes the files. */
#ifndef FP_COST_PROFILE_PROFILE_H
#define FP_COST_PROFILE_PROFILE_H

#include "base/index.h"
#include "base/text.h"
#include "cost/profile/cell.h"

#define FP_PROFILE_FORMAT "fuseplan.profile"
#define FP_TELEMETRY_FORMAT "fuseplan.telemetry"
#define FP_ONNX_RUNTIME_DRIVER "onnxruntime"

/* A cell with fewer samples is kept, since a merge may add to it, but prices nothing. */
enum { FP_MIN_SAMPLES = 5 };

/* Times are comparable only within one of these. */
typedef struct {
    fp_hardware hardware;
    const char *backend; /* once kept, in lower case */
} fp_device;

typedef struct {
    const fp_device *device; /* interned */
    fp_cell cell;
    fp_workload work; /* the typical launch, which the times are of */
    double median_ns, p95_ns;
    uint64_t samples;
    uint32_t contributor; /* during a merge, the number of its file */
} fp_measurement;

typedef FP_VEC(fp_measurement) fp_measurement_vec;

typedef struct {
    bool is_community;
    fp_measurement_vec measurements; /* in the order of fp_compare_cells, one for each cell */
} fp_profile;

/* What reading files needs. Start with the first three fields. */
typedef struct {
    fp_arena *arena;
    const fp_sink *warnings;
    fp_error *error;
    const char *path; /* of the file at hand */
    uint32_t warned;  /* about that file */
    fp_pool strings;
    fp_pool device_names; /* folded, and numbered as `devices` */
    FP_VEC(const fp_device *) devices;
    fp_text spelling; /* a buffer */
} fp_reading;

/* ---- profile.c ------------------------------------------------------------------------------- */

/* Names that are the same (base/names.h) give one pointer; NULL when out of memory. A word comes in
 * lower case, and a device's hardware as it was first spelled. */
const char *fp_keep_word(fp_reading *reading, const char *word);
const fp_device *fp_keep_device(fp_reading *reading, const fp_device *device);

void fp_reading_begin(fp_reading *reading, const char *path);
/* Tells the first few warnings about a file, and then once that there are more. */
void fp_reading_warn(fp_reading *reading, const char *format, ...) FP_PRINTF(2);

typedef fp_status fp_text_reader(fp_reading *reading, fp_blob text, void *context);

/* Gives `read` the file's text, without a byte-order mark. */
fp_status fp_read_path(fp_reading *reading, const char *path, fp_text_reader *read, void *context);

/* By device, then by key: an order that does not depend on that of the files. */
int fp_compare_cells(const fp_measurement *a, const fp_measurement *b);
/* In that order; within a cell, by effort and then by time. */
void fp_sort_measurements(fp_measurement_vec *measurements);
/* How many of the sorted measurements, from `first`, are of one cell. */
uint32_t fp_cell_run(const fp_measurement_vec *measurements, uint32_t first);

/* ---- profile_json.c -------------------------------------------------------------------------- */

/* A bad cell is skipped with a warning; a file that is no profile is FP_ERR_FORMAT. */
fp_status fp_profile_read(fp_reading *reading, const char *path, fp_profile *profile);

/* ---- merge.c --------------------------------------------------------------------------------- */

fp_status fp_merge_profiles(fp_reading *reading, const char *const *paths, size_t count,
                            fp_profile *merged);

#endif
