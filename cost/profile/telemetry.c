/* Reads telemetry: one JSON object on each line. */
#include "base/quote.h"
#include "cost/profile/fields.h"
#include "cost/profile/samples.h"

/* Telemetry is nearly always of one device, so a second may well be the first, misspelled. */
static void warn_of_new_device(fp_reading *reading, size_t line)
{
    const fp_device *first = reading->devices.items[0];
    const fp_device *last = reading->devices.items[reading->devices.count - 1];

    fp_reading_warn(reading,
                    "line %zu is of '%s' (%s, %s, backend %s), whose times are kept apart from "
                    "those of '%s' (%s, %s, backend %s)",
                    line, last->hardware.device, last->hardware.architecture, last->hardware.driver,
                    last->backend, first->hardware.device, first->hardware.architecture,
                    first->hardware.driver, first->backend);
}

static fp_status read_record(fp_reading *reading, const json_t *record, fp_samples *samples,
                             fp_error *fault)
{
    const fp_device *device;
    fp_workload work;
    double nanoseconds;

    FP_TRY(fp_read_header(record, FP_TELEMETRY_FORMAT, fault));
    FP_TRY(fp_read_work(reading, record, &work, fault));
    FP_TRY(fp_read_time(record, "ns", &nanoseconds, fault));
    FP_TRY(fp_read_device(reading, record, &device, fault));
    return fp_add_sample(reading->arena, samples, device, &work, nanoseconds);
}

static fp_status read_line(fp_reading *reading, fp_blob line, size_t number, fp_samples *samples,
                           fp_error *fault)
{
    uint32_t devices = reading->devices.count;
    fp_parsed_json record;

    FP_TRY(fp_parse_json(line, number, FP_JSON_WHOLE, &record, fault));

    fp_status status = read_record(reading, record.value, samples, fault);

    json_decref(record.value);
    if (status == FP_OK && devices > 0 && reading->devices.count > devices)
        warn_of_new_device(reading, number);
    if (status == FP_ERR_FORMAT)
        fp_error_prefix(fault, "line %zu", number);
    return status;
}

/* Takes one line off the text, without its end and its indent. Files that were joined together have
 * a byte-order mark in the middle. */
static fp_blob next_line(const char **at, const char *end)
{
    const char *first = *at + fp_byte_order_mark(*at, (size_t)(end - *at));

    while (fp_blank_length(first, end))
        first += fp_blank_length(first, end);

    const char *last = first;

    while (last < end && *last != '\n' && *last != '\r')
        last++;
    *at = last + (last < end) + (end - last > 1 && last[0] == '\r' && last[1] == '\n');
    return (fp_blob){first, (size_t)(last - first)};
}

fp_status fp_read_telemetry(fp_reading *reading, fp_blob text, fp_samples *samples)
{
    const char *at = text.bytes, *end = at + text.size;
    uint32_t before = samples->samples.count;
    size_t bad = 0;

    for (size_t number = 1; at < end; number++) {
        fp_blob line = next_line(&at, end);
        fp_error fault;
        fp_status status = line.size ? read_line(reading, line, number, samples, &fault) : FP_OK;

        if (status == FP_ERR_FORMAT)
            fp_reading_warn(reading, "%s; skipped", fault.message);
        else
            FP_TRY(status);
        bad += status != FP_OK;
    }
    if (samples->samples.count > before)
        return FP_OK;
    return fp_fail(reading->error, FP_ERR_FORMAT,
                   "%s; give telemetry, one JSON object on each line, or ONNX Runtime's trace",
                   bad ? "no line is a telemetry record" : "this file is blank");
}
