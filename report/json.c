#include "report/json.h"

#include <inttypes.h>

#include "base/quote.h"
#include "report/sources.h"

static void add_escape(fp_text *out, const char **at)
{
    uint32_t code;
    size_t length = fp_utf8_decode(*at, &code);

    if (**at == '"' || **at == '\\')
        fp_text_format(out, "\\%c", **at);
    else
        fp_text_format(out, "\\u%04" PRIx32, length ? code : 0xFFFD);
    *at += length ? length : 1;
}

static void add_string(fp_text *out, const char *string)
{
    fp_text_append(out, "\"", 1);
    for (const char *at = string, *run = at;;) {
        size_t length =
            *at >= ' ' && *at <= '~' ? *at != '"' && *at != '\\' : fp_printable_length(at);

        at += length;
        if (length > 0)
            continue;
        fp_text_append(out, run, (size_t)(at - run));
        if (!*at)
            break;
        add_escape(out, &at);
        run = at;
    }
    fp_text_append(out, "\"", 1);
}

static void start_line(fp_json *json, int depth)
{
    fp_stream_drain(json->stream);
    fp_text_append(&json->stream->text, "\n        ", 1 + 2 * (size_t)(depth < 4 ? depth : 4));
}

static fp_text *start_item(fp_json *json, const char *key)
{
    fp_text *out = &json->stream->text;
    bool has_line = json->lined >> json->depth & 1;

    fp_text_append(out, ", ", json->is_empty ? 0 : has_line ? 1 : 2);
    if (has_line)
        start_line(json, json->depth);
    json->is_empty = false;
    if (key) {
        add_string(out, key);
        fp_text_append(out, ": ", 2);
    }
    return out;
}

void fp_json_open(fp_json *json, const char *key, char bracket)
{
    fp_text_append(start_item(json, key), &bracket, 1);
    json->lined &= ~(1U << ++json->depth);
    json->is_empty = true;
}

void fp_json_open_lines(fp_json *json, const char *key)
{
    fp_json_open(json, key, '[');
    json->lined |= 1U << json->depth;
}

void fp_json_close(fp_json *json, char bracket)
{
    if (json->lined >> json->depth & 1 && !json->is_empty)
        start_line(json, json->depth - 1);
    fp_text_append(&json->stream->text, &bracket, 1);
    json->depth--;
    json->is_empty = false;
}

fp_json fp_json_begin(fp_stream *stream, const char *format)
{
    fp_json json = {.stream = stream, .is_empty = true};

    fp_json_open(&json, NULL, '{');
    json.lined |= 1U << json.depth;
    fp_json_string(&json, "format", format);
    fp_json_number(&json, "version", FP_JSON_VERSION);
    return json;
}

void fp_json_end(fp_json *json)
{
    fp_json_close(json, '}');
    fp_text_add(&json->stream->text, "\n");
}

void fp_json_string(fp_json *json, const char *key, const char *string)
{
    if (string)
        add_string(start_item(json, key), string);
    else
        fp_text_add(start_item(json, key), "null");
}

void fp_json_number(fp_json *json, const char *key, uint64_t number)
{
    fp_text_add_number(start_item(json, key), number);
}

void fp_json_integer(fp_json *json, const char *key, int32_t number)
{
    fp_text_format(start_item(json, key), "%" PRId32, number);
}

void fp_json_flag(fp_json *json, const char *key, bool flag)
{
    fp_text_add(start_item(json, key), flag ? "true" : "false");
}

void fp_json_time(fp_json *json, const char *key, uint64_t picoseconds)
{
    fp_text_add_nanoseconds(start_item(json, key), picoseconds);
}

void fp_json_ids(fp_json *json, const char *key, fp_ids ids)
{
    fp_json_open(json, key, '[');
    for (uint32_t i = 0; i < ids.count; i++)
        fp_json_number(json, NULL, ids.items[i]);
    fp_json_close(json, ']');
}

void fp_json_count(fp_json *json, const char *key, fp_speller *speller, fp_expr count)
{
    uint64_t number;

    if (fp_as_count(speller->exprs, count, &number))
        fp_json_number(json, key, number);
    else
        fp_json_string(json, key, fp_spell(speller, count));
}

static void write_sources(fp_json *json, uint64_t sources)
{
    if (!sources)
        return;
    fp_json_string(json, "source", fp_source_name(sources));
    fp_json_string(json, "basis", fp_basis_name(sources));
}

void fp_json_price(fp_json *json, const fp_price *price)
{
    fp_json_number(json, "flops", price->flops);
    fp_json_number(json, "bytes", price->bytes_moved);
    fp_json_number(json, "overhead_ns", price->overhead_ns);
    fp_json_time(json, "time_ns", price->time_ps);
    write_sources(json, price->sources);
    if (price->sources)
        fp_json_time(json, "estimate_ns", fp_estimated_ps(price));
}

void fp_json_cost(fp_json *json, fp_speller *speller, const fp_cost *cost)
{
    fp_json_count(json, "flops", speller, cost->flops);
    fp_json_count(json, "bytes", speller, cost->bytes_moved);
    fp_json_count(json, "overhead_ns", speller, cost->overhead_ns);
    if (cost->timed)
        fp_json_time(json, "time_ns", cost->time_ps);
    else
        fp_json_string(json, "time_ns", NULL);
    write_sources(json, cost->timed ? cost->sources : 0);
}

void fp_json_dims(fp_json *json, const fp_sizes *sizes)
{
    fp_json_open(json, "dims", '{');
    for (uint32_t i = 0; i < sizes->dims.count; i++)
        fp_json_number(json, sizes->dims.items[i].name, sizes->dims.items[i].value);
    fp_json_close(json, '}');
}

void fp_json_assumed_dims(fp_json *json, const fp_sizes *sizes)
{
    fp_json_open(json, "assumed_dims", '[');
    for (uint32_t i = 0; i < sizes->dims.count; i++)
        if (sizes->dims.items[i].assumed)
            fp_json_string(json, NULL, sizes->dims.items[i].name);
    fp_json_close(json, ']');
}
