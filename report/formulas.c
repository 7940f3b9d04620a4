#include "report/formulas.h"

#include <string.h>

#include "cost/families/family.h"
#include "report/cost.h"
#include "report/csv.h"
#include "report/json.h"
#include "report/layout.h"
#include "report/samples.h"

enum { SAMPLE_WIDTH = 44 };

/* The strings live in the stream. A count is NULL where there is none. */
typedef struct {
    fp_op op;
    const char *sample; /* NULL for a kind that has none */
    const char *flops, *bytes, *overhead_ns;
} row;

typedef struct {
    fp_stream *stream;
    fp_pricer_options pricing;
    FP_VEC(row) rows;
} report;

static fp_status cost_sample(report *r, fp_model *model, row *entry, fp_error *error)
{
    fp_speller speller = {model->exprs, &r->stream->scratch};
    fp_pricer *pricer = fp_pricer_create(model, &r->pricing);
    fp_cost cost;

    FP_TRY_ALLOC(pricer);
    FP_TRY(fp_sample_load(model, entry->sample, error));
    FP_TRY(fp_node_cost(pricer, model->graph, model->graph->nodes.count - 1, &cost, error));
    entry->flops = fp_spell(&speller, cost.flops);
    entry->bytes = fp_spell(&speller, cost.bytes_moved);
    entry->overhead_ns = fp_spell(&speller, cost.overhead_ns);
    return FP_OK;
}

static fp_status add_rows(report *r, fp_op op, fp_error *error)
{
    fp_arena *arena = &r->stream->scratch;

    for (uint32_t index = 0;; index++) {
        fp_text sample = {.arena = arena};

        if (!fp_sample_text(op, index, &sample))
            return index == 0 ? FP_PUSH(arena, &r->rows, (row){op}) : FP_OK;
        FP_TRY(fp_text_status(&sample));

        row entry = {op, fp_text_string(&sample)};
        fp_model *model = fp_model_create(&arena->allocator);

        FP_TRY_ALLOC(model);

        fp_status status = cost_sample(r, model, &entry, error);

        fp_model_release(model);
        FP_TRY(status);
        FP_TRY(FP_PUSH(arena, &r->rows, entry));
    }
}

static void print_row(fp_stream *stream, const row *entry)
{
    fp_text *out = &stream->text;

    if (strlen(entry->sample) < SAMPLE_WIDTH)
        fp_text_format(out, "  %-*s", SAMPLE_WIDTH, entry->sample);
    else
        fp_text_format(out, "  %s\n      ", entry->sample);
    fp_text_format(out, "FLOPs %s", entry->flops);
    if (entry->bytes)
        fp_text_format(out, "; bytes %s; %s ns", entry->bytes, entry->overhead_ns);
    fp_text_add(out, "\n");
}

static void print_text(const report *r)
{
    fp_text uncounted = {.arena = &r->stream->scratch};

    fp_paragraph(r->stream, "Formulas of the %s convention, on sample nodes",
                 fp_convention_name(r->pricing.convention));
    for (uint32_t i = 0; i < r->rows.count; i++) {
        const row *entry = &r->rows.items[i];

        if (entry->flops)
            print_row(r->stream, entry);
        else
            fp_text_format(&uncounted, "%s%s", uncounted.length ? ", " : "",
                           fp_ops[entry->op].name);
    }
    fp_text_add(&r->stream->text, "\n");
    fp_paragraph(r->stream, "Uncounted: %s.", fp_text_string(&uncounted));
}

static void write_json(const report *r)
{
    fp_json json = fp_json_begin(r->stream, "fuseplan.formulas");

    fp_json_string(&json, "count", fp_convention_name(r->pricing.convention));
    fp_json_open_lines(&json, "formulas");
    for (uint32_t i = 0; i < r->rows.count; i++) {
        const row *entry = &r->rows.items[i];

        fp_json_open(&json, NULL, '{');
        fp_json_string(&json, "op", fp_ops[entry->op].name);
        fp_json_string(&json, "family", fp_family_name(entry->op));
        fp_json_string(&json, "sample", entry->sample);
        fp_json_string(&json, "flops", entry->flops);
        fp_json_string(&json, "bytes", entry->bytes);
        fp_json_string(&json, "overhead_ns", entry->overhead_ns);
        fp_json_close(&json, '}');
    }
    fp_json_close(&json, ']');
    fp_json_end(&json);
}

static void write_csv(const report *r)
{
    fp_csv csv = {r->stream};

    fp_text_add(&r->stream->text, "op,family,sample,flops,bytes,overhead_ns\n");
    for (uint32_t i = 0; i < r->rows.count; i++) {
        const row *entry = &r->rows.items[i];
        const char *cells[] = {fp_ops[entry->op].name, fp_family_name(entry->op),
                               entry->sample,          entry->flops,
                               entry->bytes,           entry->overhead_ns};

        for (size_t c = 0; c < FP_COUNT_OF(cells); c++)
            fp_csv_string(&csv, cells[c]);
        fp_csv_end_row(&csv);
    }
}

fp_status fp_report_formulas(fp_stream *stream, fp_convention convention, fp_format format,
                             fp_error *error)
{
    report r = {stream, {.convention = convention}};

    FP_TRY(fp_target_load(&stream->scratch, FP_DEFAULT_TARGET, &r.pricing.target, error));
    for (fp_op op = 0; op < FP_OP_COUNT; op++)
        FP_TRY(add_rows(&r, op, error));
    if (format == FP_FORMAT_JSON)
        write_json(&r);
    else if (format == FP_FORMAT_CSV)
        write_csv(&r);
    else
        print_text(&r);
    return FP_OK;
}
