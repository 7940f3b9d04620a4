#include "report/targets.h"

#include "api/call.h"

fp_status fp_write_targets(fp_format format, const fp_allocator *allocator, const fp_sink *sink,
                           fp_error *error)
{
    fp_stream stream;

    FP_TRY(fp_start_report(&stream, format, FP_FORMAT_JSON, allocator, sink, error));
    return fp_finish_report(&stream, fp_report_targets(&stream, format, error), error);
}

fp_status fp_write_target(const char *target, const fp_allocator *allocator, const fp_sink *sink,
                          fp_error *error)
{
    const fp_target *loaded;
    fp_stream stream;

    FP_TRY(fp_start_report(&stream, FP_FORMAT_JSON, FP_FORMAT_JSON, allocator, sink, error));

    fp_status status = fp_open_target(&stream.scratch, target, &loaded, error);

    if (status == FP_OK)
        fp_text_add(&stream.text, fp_target_json(loaded));
    return fp_finish_report(&stream, status, error);
}
