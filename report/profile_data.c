/* Telemetry and profiles for programs. */
#include "report/profile.h"

#include "cost/profile/fields.h"
#include "report/csv.h"
#include "report/launch.h"

static void write_device(fp_json *json, const fp_device *device)
{
    fp_json_open(json, "hardware", '{');
    fp_json_string(json, "device", device->hardware.device);
    fp_json_string(json, "architecture", device->hardware.architecture);
    fp_json_string(json, "driver", device->hardware.driver);
    fp_json_close(json, '}');
    fp_json_string(json, "backend", device->backend);
}

static void write_header(fp_json *json, const char *format)
{
    fp_json_string(json, "format", format);
    fp_json_number(json, "version", FP_PROFILE_VERSION);
}

void fp_report_telemetry(fp_stream *stream, const fp_device *device, const fp_workload *work,
                         double nanoseconds)
{
    fp_json json = {.stream = stream, .is_empty = true};

    fp_json_open(&json, NULL, '{');
    write_header(&json, FP_TELEMETRY_FORMAT);
    write_device(&json, device);
    fp_json_kernel(&json, work);
    fp_json_time(&json, "ns", fp_picoseconds(nanoseconds));
    fp_json_end(&json);
}

static void write_cell(fp_json *json, const fp_profile_report *report, uint32_t index)
{
    const fp_measurement *measured = &report->profile.measurements.items[index];

    fp_json_open(json, NULL, '{');
    fp_json_kernel(json, &measured->work);
    fp_json_time(json, "median_ns", fp_picoseconds(measured->median_ns));
    fp_json_time(json, "p95_ns", fp_picoseconds(measured->p95_ns));
    fp_json_number(json, "samples", measured->samples);
    if (report->estimates && report->estimates[index])
        fp_json_time(json, "estimate_ns", report->estimates[index]);
    if (report->estimator)
        fp_json_routine(json, report->estimator, &measured->work);
    fp_json_close(json, '}');
}

void fp_report_profile_json(fp_stream *stream, const fp_profile_report *report)
{
    const fp_measurement_vec *all = &report->profile.measurements;
    fp_json json = {.stream = stream, .is_empty = true};

    fp_json_open(&json, NULL, '{');
    json.lined |= 1U << json.depth;
    write_header(&json, FP_PROFILE_FORMAT);
    fp_json_string(&json, "origin", report->profile.is_community ? "community" : "local");
    fp_json_open_lines(&json, "devices");
    for (uint32_t i = 0; i < all->count;) {
        const fp_device *device = all->items[i].device;

        fp_json_open(&json, NULL, '{');
        write_device(&json, device);
        fp_json_open_lines(&json, "cells");
        for (; i < all->count && all->items[i].device == device; i++)
            write_cell(&json, report, i);
        fp_json_close(&json, ']');
        fp_json_close(&json, '}');
    }
    fp_json_close(&json, ']');
    fp_json_end(&json);
}

void fp_report_profile_csv(fp_stream *stream, const fp_profile_report *report)
{
    fp_csv csv = {stream};

    fp_text_add(&stream->text, "device,architecture,driver,backend,kind,dtype,sizes,flops,bytes,"
                               "samples,median_ns,p95_ns,estimate_ns\n");
    for (uint32_t i = 0; i < report->profile.measurements.count; i++) {
        const fp_measurement *measured = &report->profile.measurements.items[i];

        fp_csv_string(&csv, measured->device->hardware.device);
        fp_csv_string(&csv, measured->device->hardware.architecture);
        fp_csv_string(&csv, measured->device->hardware.driver);
        fp_csv_string(&csv, measured->device->backend);
        fp_csv_string(&csv, measured->cell.key.kind);
        fp_csv_string(&csv, fp_dtype_name(measured->work.dtype));
        fp_csv_string(&csv, fp_launch_sizes(stream, &measured->work));
        fp_csv_number(&csv, measured->work.flops);
        fp_csv_number(&csv, measured->work.bytes_moved);
        fp_csv_number(&csv, measured->samples);
        fp_csv_time(&csv, fp_picoseconds(measured->median_ns));
        fp_csv_time(&csv, fp_picoseconds(measured->p95_ns));
        if (report->estimates[i])
            fp_csv_time(&csv, report->estimates[i]);
        else
            fp_csv_string(&csv, NULL);
        fp_csv_end_row(&csv);
    }
}
