#include "cost/profile/ort_events.h"

#include <string.h>

#include "cost/profile/fields.h"

enum { NS_PER_TICK = 1000 };

static const char kernel_suffix[] = "_kernel_time";

static const char *skip(const char *at, const char *end, const char *characters, size_t *line)
{
    for (; at < end && *at && strchr(characters, *at); at++)
        *line += *at == '\n';
    return at;
}

/* Telemetry that was gathered into a list is no trace. */
static bool starts_with_telemetry(fp_blob text)
{
    fp_parsed_json first;

    if (fp_parse_json(text, 1, FP_JSON_FIRST, &first, NULL) != FP_OK)
        return false;

    bool is_telemetry = fp_read_header(first.value, FP_TELEMETRY_FORMAT, NULL) == FP_OK;

    json_decref(first.value);
    return is_telemetry;
}

bool fp_looks_like_trace(fp_blob text)
{
    const char *end = (const char *)text.bytes + text.size;
    const char *at = skip(text.bytes, end, " \t\r\n", &(size_t){0});

    if (at == end || *at != '[')
        return false;
    at = skip(at + 1, end, " \t\r\n", &(size_t){0});
    return at == end || *at == ']' ||
           (*at == '{' && !starts_with_telemetry((fp_blob){at, (size_t)(end - at)}));
}

static bool is_of_kernel(const json_t *event, fp_kernel_event *kernel)
{
    const json_t *details = json_object_get(event, "args"), *ticks = json_object_get(event, "dur");
    const char *name = json_string_value(json_object_get(event, "name"));
    const char *op = json_string_value(json_object_get(details, "op_name"));
    const char *provider = json_string_value(json_object_get(details, "provider"));
    size_t length = name ? strlen(name) : 0, suffix = sizeof kernel_suffix - 1;

    if (length < suffix || strcmp(name + length - suffix, kernel_suffix) != 0 ||
        !json_is_number(ticks))
        return false;
    *kernel = (fp_kernel_event){
        .node = {name, length - suffix},
        .op = op ? op : "",
        .inputs = json_object_get(details, "input_type_shape"),
        .outputs = json_object_get(details, "output_type_shape"),
        /* The profiler rounds down. */
        .ns = (json_number_value(ticks) + 0.5) * NS_PER_TICK,
        .on_cpu = !provider || strcmp(provider, "CPUExecutionProvider") == 0,
    };
    return true;
}

fp_status fp_read_kernel_events(fp_blob text, fp_reading *warned, fp_event_reader *read,
                                void *context)
{
    const char *at = text.bytes, *end = at + text.size;
    bool is_done = false;
    size_t line = 1;

    while (!is_done && (at = skip(at, end, " \t\r\n[],", &line)) < end) {
        fp_parsed_json event;
        fp_kernel_event kernel;
        fp_error fault;
        fp_status status =
            fp_parse_json((fp_blob){at, (size_t)(end - at)}, line, FP_JSON_FIRST, &event, &fault);

        if (status == FP_ERR_FORMAT) {
            if (warned)
                fp_reading_warn(warned, "%s; skipped", fault.message);
            at = memchr(at, '\n', (size_t)(end - at));
            at = at ? at : end;
            continue;
        }
        FP_TRY(status);
        status = is_of_kernel(event.value, &kernel) ? read(context, &kernel, &is_done) : FP_OK;
        json_decref(event.value);
        FP_TRY(status);
        for (size_t i = 0; i < event.length; i++)
            line += *at++ == '\n';
    }
    return FP_OK;
}
