/* Reads a profile. */
#include "base/names.h"
#include "cost/profile/fields.h"

static const char make_one[] = "`fuseplan profile import` and `fuseplan calibrate` make profiles";

static fp_status read_cell(fp_reading *reading, const json_t *cell, fp_measurement *measured,
                           fp_error *fault)
{
    FP_TRY(fp_read_work(reading, cell, &measured->work, fault));
    FP_TRY(fp_read_time(cell, "median_ns", &measured->median_ns, fault));
    FP_TRY(fp_read_time(cell, "p95_ns", &measured->p95_ns, fault));
    FP_TRY(fp_read_whole(cell, "samples", &measured->samples, fault));
    if (measured->samples == 0)
        return fp_fail(fault, FP_ERR_FORMAT, "it has no samples");
    if (measured->p95_ns < measured->median_ns)
        return fp_fail(fault, FP_ERR_FORMAT, "its \"p95_ns\" is below its \"median_ns\"");
    measured->cell = fp_cell_of(&measured->work);
    return FP_OK;
}

static fp_status read_device(fp_reading *reading, const json_t *object, size_t index,
                             fp_profile *profile)
{
    const json_t *cells = fp_member(object, "cells");
    fp_measurement measured = {0};
    fp_error fault;

    FP_TRY(fp_read_device(reading, object, &measured.device, reading->error));
    if (!json_is_array(cells))
        return fp_fail(reading->error, FP_ERR_FORMAT, "\"cells\" must be a list");
    for (size_t i = 0; i < json_array_size(cells); i++) {
        fp_status status = read_cell(reading, json_array_get(cells, i), &measured, &fault);

        if (status == FP_ERR_FORMAT)
            fp_reading_warn(reading, "skipped devices[%zu].cells[%zu]: %s", index, i,
                            fault.message);
        else
            FP_TRY(status == FP_OK ? FP_PUSH(reading->arena, &profile->measurements, measured)
                                   : status);
    }
    return FP_OK;
}

/* A file that repeats a cell must not get two votes in a merge. */
static void drop_repeats(fp_reading *reading, fp_measurement_vec *all)
{
    uint32_t kept = 0;

    fp_sort_measurements(all);
    for (uint32_t first = 0, run; first < all->count; first += run) {
        run = fp_cell_run(all, first);
        if (run > 1)
            fp_reading_warn(reading, "a cell of %s is there %u times; using the middle one",
                            all->items[first].cell.key.kind, run);
        all->items[kept++] = all->items[first + (run - 1) / 2];
    }
    all->count = kept;
}

static fp_status read_document(fp_reading *reading, const json_t *root, fp_profile *profile)
{
    const char *origin = json_string_value(fp_member(root, "origin"));
    const json_t *devices = fp_member(root, "devices");
    fp_error fault;

    if (fp_read_header(root, FP_PROFILE_FORMAT, &fault) != FP_OK)
        return fp_fail(reading->error, FP_ERR_FORMAT, "cannot use this as a profile: %s; %s",
                       fault.message, make_one);
    profile->is_community = origin && fp_same_name(origin, "community");
    if (!origin || (!profile->is_community && !fp_same_name(origin, "local")))
        return fp_fail(reading->error, FP_ERR_FORMAT,
                       "\"origin\" must be \"local\" or \"community\"");
    if (!json_is_array(devices))
        return fp_fail(reading->error, FP_ERR_FORMAT, "\"devices\" must be a list");
    for (size_t i = 0; i < json_array_size(devices); i++)
        FP_TRY(read_device(reading, json_array_get(devices, i), i, profile));
    drop_repeats(reading, &profile->measurements);
    return FP_OK;
}

static fp_status read_text(fp_reading *reading, fp_blob text, void *profile)
{
    fp_parsed_json root;
    fp_error fault;
    fp_status status = fp_parse_json(text, 1, FP_JSON_WHOLE, &root, &fault);

    if (status == FP_ERR_FORMAT)
        return fp_fail(reading->error, status, "%s; %s", fault.message, make_one);
    FP_TRY(status);
    status = read_document(reading, root.value, profile);
    json_decref(root.value);
    return status;
}

fp_status fp_profile_read(fp_reading *reading, const char *path, fp_profile *profile)
{
    *profile = (fp_profile){0};
    return fp_read_path(reading, path, read_text, profile);
}
