/* Two models, side by side by op type. */
#include "report/cost.h"

#include "report/json.h"
#include "report/page.h"

enum { BEFORE, AFTER, SIDES };

typedef struct {
    fp_stream *stream;
    fp_costs *sides[SIDES];
    fp_pool labels;
    fp_tally_vec tallies[SIDES];
    fp_ranked *ranked; /* the labels, by how much their cost changed */
} comparison;

static bool has_times(const comparison *c)
{
    return c->sides[BEFORE]->pricing.convention == FP_CONVENTION_KERNEL;
}

static fp_total op_total(const comparison *c, int side, uint32_t label)
{
    fp_total total = fp_tally_total(c->sides[side]->model->exprs, &c->tallies[side].items[label]);

    if (total.uncounted > 0 && total.uncounted == total.nodes)
        total.cost = (fp_cost){0};
    else if (!has_times(c))
        total.cost = (fp_cost){.flops = total.cost.flops};
    return total;
}

static uint64_t op_weight(const comparison *c, int side, uint32_t label)
{
    fp_total total = op_total(c, side, label);

    return fp_cost_weight(c->sides[side]->model->exprs, &total.cost);
}

static fp_status compare(comparison *c)
{
    fp_arena *scratch = &c->stream->scratch;

    for (int side = 0; side < SIDES; side++)
        FP_TRY(fp_tally_by_op(scratch, c->sides[side]->model, c->sides[side]->annotation.nodes,
                              &c->labels, &c->tallies[side]));

    uint32_t count = c->labels.blobs.count;

    for (int side = 0; side < SIDES; side++)
        FP_TRY(FP_EXTEND(scratch, &c->tallies[side], count));
    c->ranked = FP_NEW(scratch, fp_ranked, count);
    FP_TRY_ALLOC(c->ranked);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t before = op_weight(c, BEFORE, i), after = op_weight(c, AFTER, i);

        c->ranked[i] = (fp_ranked){before > after ? before - after : after - before, i};
    }
    fp_rank(c->ranked, count);
    return FP_OK;
}

/* ---- JSON ------------------------------------------------------------------------------------ */

static const char *const side_names[SIDES] = {"before", "after"};

static void write_total(fp_json *json, const fp_costs *costs, const fp_total *total)
{
    fp_json_cost(json, &(fp_speller){costs->model->exprs, &json->stream->scratch}, &total->cost);
    fp_json_number(json, "nodes", total->nodes);
    fp_json_number(json, "kernels", total->kernels);
    fp_json_number(json, "uncounted", total->uncounted);
}

static void write_side(fp_json *json, const comparison *c, int side)
{
    const fp_costs *costs = c->sides[side];
    fp_speller speller = {costs->model->exprs, &c->stream->scratch};

    fp_json_open(json, side_names[side], '{');
    write_total(json, costs, &costs->annotation.total);
    fp_json_count(json, "parameter_bytes", &speller, costs->annotation.parameter_bytes);
    fp_json_count(json, "peak_bytes", &speller, costs->annotation.peak_bytes);
    fp_json_dims(json, &costs->sizes);
    fp_json_assumed_dims(json, &costs->sizes);
    fp_json_close(json, '}');
}

static void write_json(const comparison *c)
{
    const fp_pricer_options *pricing = &c->sides[BEFORE]->pricing;
    fp_json json = fp_json_begin(c->stream, "fuseplan.cost_diff");

    fp_json_string(&json, "count", fp_convention_name(pricing->convention));
    fp_json_string(&json, "target", fp_target_name(pricing->target));
    write_side(&json, c, BEFORE);
    write_side(&json, c, AFTER);
    fp_json_open_lines(&json, "ops");
    for (uint32_t i = 0; i < c->labels.blobs.count; i++) {
        fp_json_open(&json, NULL, '{');
        fp_json_string(&json, "op", c->labels.blobs.items[c->ranked[i].id].bytes);
        for (int side = 0; side < SIDES; side++) {
            fp_total total = op_total(c, side, c->ranked[i].id);

            fp_json_open(&json, side_names[side], '{');
            write_total(&json, c->sides[side], &total);
            fp_json_close(&json, '}');
        }
        fp_json_close(&json, '}');
    }
    fp_json_close(&json, ']');
    fp_json_end(&json);
}

/* ---- Text ------------------------------------------------------------------------------------ */

static fp_quantity quantity(const comparison *c, int side, fp_expr count)
{
    return fp_quantity_of(c->sides[side]->model->exprs, count);
}

static void print_totals(const comparison *c)
{
    const fp_annotation *a = &c->sides[BEFORE]->annotation, *b = &c->sides[AFTER]->annotation;
    fp_table table = fp_change_table(c->stream, "before");

    if (has_times(c))
        fp_add_change(&table, "Time (estimate)", fp_in_time,
                      (fp_quantity){a->total.cost.time_ps, a->total.cost.timed},
                      (fp_quantity){b->total.cost.time_ps, b->total.cost.timed});
    fp_add_change(&table, "FLOPs", fp_in_flops, quantity(c, BEFORE, a->total.cost.flops),
                  quantity(c, AFTER, b->total.cost.flops));
    fp_add_change(&table, "Bytes moved", fp_in_bytes,
                  quantity(c, BEFORE, a->total.cost.bytes_moved),
                  quantity(c, AFTER, b->total.cost.bytes_moved));
    fp_add_change(&table, "Nodes", fp_in_full, FP_EXACTLY(a->total.nodes),
                  FP_EXACTLY(b->total.nodes));
    if (has_times(c))
        fp_add_change(&table, "Kernels", fp_in_full, FP_EXACTLY(a->total.kernels),
                      FP_EXACTLY(b->total.kernels));
    if (a->total.uncounted > 0 || b->total.uncounted > 0)
        fp_add_change(&table, "Uncounted nodes", fp_in_full, FP_EXACTLY(a->total.uncounted),
                      FP_EXACTLY(b->total.uncounted));
    fp_add_change(&table, "Parameter bytes", fp_in_bytes, quantity(c, BEFORE, a->parameter_bytes),
                  quantity(c, AFTER, b->parameter_bytes));
    fp_add_change(&table, "Peak live memory", fp_in_bytes, quantity(c, BEFORE, a->peak_bytes),
                  quantity(c, AFTER, b->peak_bytes));
    fp_table_print(&table);
}

static fp_figure op_figure(const comparison *c, int side, uint32_t label)
{
    const fp_tally *tally = &c->tallies[side].items[label];

    if (tally->uncounted > 0)
        return (fp_figure){"uncounted"};
    if (tally->nodes == 0)
        return (fp_figure){"-"};
    return (has_times(c) ? fp_in_time : fp_in_flops)(op_weight(c, side, label));
}

static void print_ops(const comparison *c)
{
    fp_table table = {c->stream, "mrrrrr"};
    const char *measure = has_times(c) ? "time before" : "FLOPs before";
    uint32_t changed = 0;

    FP_ROW(&table, "op", "nodes before", "after", measure, "after", "change");
    for (uint32_t i = 0; i < c->labels.blobs.count; i++) {
        uint32_t id = c->ranked[i].id;
        const fp_tally *a = &c->tallies[BEFORE].items[id], *b = &c->tallies[AFTER].items[id];

        if (c->ranked[i].weight == 0 && a->nodes == b->nodes && a->uncounted == b->uncounted)
            continue;
        changed++;
        FP_ROW(&table, c->labels.blobs.items[id].bytes, fp_in_full(a->nodes).text,
               fp_in_full(b->nodes).text, op_figure(c, BEFORE, id).text,
               op_figure(c, AFTER, id).text,
               a->uncounted || b->uncounted
                   ? ""
                   : fp_change(op_weight(c, BEFORE, id), op_weight(c, AFTER, id)).text);
    }
    fp_text_add(&c->stream->text, changed ? "\nOp types that changed, the largest change first\n"
                                          : "\nNo op type changed.\n");
    fp_table_print(&table);
}

static void print_text(const comparison *c)
{
    for (int side = 0; side < SIDES; side++) {
        fp_paragraph(c->stream, "%s %s",
                     side == BEFORE ? "Before:" : "After: ", fp_model_title(c->sides[side]->model));
        if (side == AFTER || !fp_same_sizes(&c->sides[BEFORE]->sizes, &c->sides[AFTER]->sizes))
            fp_sizes_paragraph(c->stream, &c->sides[side]->sizes);
    }
    if (has_times(c))
        fp_paragraph(c->stream, "Target: %s", fp_target_name(c->sides[BEFORE]->pricing.target));
    fp_text_add(&c->stream->text, "\n");
    print_totals(c);
    print_ops(c);
}

fp_status fp_report_cost_diff(fp_stream *stream, fp_format format, fp_costs *before,
                              fp_costs *after)
{
    comparison c = {stream, {before, after}};

    FP_TRY(compare(&c));
    if (format == FP_FORMAT_JSON)
        write_json(&c);
    else
        print_text(&c);
    FP_TRY(fp_arena_status(&before->model->arena));
    return fp_arena_status(&after->model->arena);
}
