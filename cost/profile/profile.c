#include "cost/profile/profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/names.h"

enum { MAX_WARNINGS = 10 };

static fp_text *fresh_spelling(fp_reading *reading)
{
    reading->spelling.arena = reading->arena;
    fp_text_clear(&reading->spelling);
    return &reading->spelling;
}

static const char *keep(fp_reading *reading, void (*spell)(fp_text *, const char *),
                        const char *name)
{
    fp_text *text = fresh_spelling(reading);

    spell(text, name);

    uint32_t id =
        fp_pool_intern(reading->arena, &reading->strings, fp_text_string(text), text->length);

    return reading->arena->failed ? NULL : reading->strings.blobs.items[id].bytes;
}

const char *fp_keep_word(fp_reading *reading, const char *word)
{
    return keep(reading, fp_text_add_folded, word);
}

static fp_status add_device(fp_reading *reading, const fp_device *device)
{
    fp_device tidy = {
        .hardware = {keep(reading, fp_text_add_tidy, device->hardware.device),
                     keep(reading, fp_text_add_tidy, device->hardware.architecture),
                     keep(reading, fp_text_add_tidy, device->hardware.driver)},
        .backend = fp_keep_word(reading, device->backend),
    };

    return FP_PUSH(reading->arena, &reading->devices,
                   fp_arena_copy(reading->arena, &tidy, 1, sizeof tidy));
}

const fp_device *fp_keep_device(fp_reading *reading, const fp_device *device)
{
    const char *const names[] = {device->hardware.device, device->hardware.architecture,
                                 device->hardware.driver, device->backend};
    fp_text *key = fresh_spelling(reading);

    for (size_t i = 0; i < FP_COUNT_OF(names); i++) {
        fp_text_add_folded(key, names[i]);
        fp_text_add(key, "\n");
    }

    uint32_t id =
        fp_pool_intern(reading->arena, &reading->device_names, fp_text_string(key), key->length);

    if (id == reading->devices.count)
        (void)add_device(reading, device);
    return reading->arena->failed ? NULL : reading->devices.items[id];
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

    fp_blob text;
    fp_status status = fp_utf8_text(file.contents, &text, reading->error);

    if (status == FP_OK)
        status = read(reading, text, context);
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
