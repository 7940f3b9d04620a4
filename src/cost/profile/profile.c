#include "cost/profile/profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

enum { MAX_WARNINGS = 10 };

static const void *keep(fp_reading *reading, fp_pool *pool, const void *bytes, size_t size)
{
    uint32_t id = fp_pool_intern(reading->arena, pool, bytes, size);

    return id == FP_NONE ? NULL : pool->blobs.items[id].bytes;
}

const char *fp_keep_string(fp_reading *reading, const char *string)
{
    return keep(reading, &reading->strings, string, strlen(string));
}

const fp_device *fp_keep_device(fp_reading *reading, const fp_device *device)
{
    fp_device kept = {
        .hardware = {fp_keep_string(reading, device->hardware.device),
                     fp_keep_string(reading, device->hardware.architecture),
                     fp_keep_string(reading, device->hardware.driver)},
        .backend = fp_keep_string(reading, device->backend),
    };

    return reading->arena->failed ? NULL : keep(reading, &reading->devices, &kept, sizeof kept);
}

void fp_reading_begin(fp_reading *reading, const char *path)
{
    reading->path = path;
    reading->warned = 0;
}

void fp_reading_warn(fp_reading *reading, const char *format, ...)
{
    const fp_sink *sink = reading->warnings;
    va_list arguments;
    fp_error line;

    if (!sink->write || reading->warned++ > MAX_WARNINGS)
        return;
    va_start(arguments, format);

    const char *text = fp_arena_vformat(reading->arena, format, arguments);

    va_end(arguments);
    if (!text)
        return;
    fp_error_set(&line, FP_OK, "%s: %s", reading->path,
                 reading->warned > MAX_WARNINGS ? "further warnings are left out" : text);
    (void)sink->write(sink->context, line.message, strlen(line.message));
}

fp_status fp_read_path(fp_reading *reading, const char *path, fp_text_reader *read, void *context)
{
    fp_file file;

    FP_TRY(fp_file_open(reading->arena, path, &file, reading->error));
    fp_reading_begin(reading, path);

    const char *bytes = file.contents.bytes;
    size_t size = file.contents.size, mark = fp_byte_order_mark(bytes, size);
    bool is_wide = size >= 2 && (!memcmp(bytes, "\xFF\xFE", 2) || !memcmp(bytes, "\xFE\xFF", 2));
    fp_status status =
        is_wide ? fp_fail(reading->error, FP_ERR_FORMAT, "this file is in UTF-16; save it as UTF-8")
                : read(reading, (fp_blob){bytes + mark, size - mark}, context);

    if (file.release)
        file.release(file.contents);
    if (status != FP_OK && status != FP_ERR_NOMEM)
        fp_error_prefix(reading->error, "%s", path);
    return status == FP_OK ? fp_arena_status(reading->arena) : status;
}

static int compare_devices(const fp_device *a, const fp_device *b)
{
    const char *const pairs[][2] = {
        {a->hardware.device, b->hardware.device},
        {a->hardware.architecture, b->hardware.architecture},
        {a->hardware.driver, b->hardware.driver},
        {a->backend, b->backend},
    };

    for (size_t i = 0; i < FP_COUNT_OF(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            return strcmp(pairs[i][0], pairs[i][1]);
    return 0;
}

int fp_compare_cells(const fp_measurement *a, const fp_measurement *b)
{
    if (a->device != b->device)
        return compare_devices(a->device, b->device);
    return memcmp(&a->cell.key, &b->cell.key, sizeof a->cell.key);
}

static int compare_measurements(const void *left, const void *right)
{
    const fp_measurement *a = left, *b = right;
    const double pairs[][2] = {
        {fp_compare_cells(a, b), 0},
        {fp_effort(&a->work), fp_effort(&b->work)},
        {a->median_ns, b->median_ns},
        {a->p95_ns, b->p95_ns},
    };

    for (size_t i = 0; i < FP_COUNT_OF(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            return pairs[i][0] < pairs[i][1] ? -1 : 1;
    return 0;
}

void fp_sort_measurements(fp_measurement_vec *measurements)
{
    if (measurements->count > 1)
        qsort(measurements->items, measurements->count, sizeof *measurements->items,
              compare_measurements);
}

uint32_t fp_cell_run(const fp_measurement_vec *measurements, uint32_t first)
{
    uint32_t end = first + 1;

    while (end < measurements->count &&
           fp_compare_cells(&measurements->items[first], &measurements->items[end]) == 0)
        end++;
    return end - first;
}
