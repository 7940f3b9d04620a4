/* Costs for a person. */
#include "report/cost.h"

#include <string.h>

#include "report/page.h"
#include "report/sources.h"
#include "report/spelling.h"

enum { MAX_OP_ROWS = 12, MAX_NODE_ROWS = 8, MAX_LISTED_SYMBOLS = 8 };

typedef struct {
    fp_stream *stream;
    const fp_costs *costs;
    fp_model *model; /* a fork, since adding costs up makes expressions */
    fp_speller speller;
    /* Expressions have no order, so they are ranked by their values at assumed sizes. */
    fp_sizes assumed;
    fp_annotation numeric;
} cost_page;

fp_status fp_tally_by_op(fp_arena *arena, fp_model *model, const fp_cost *nodes, fp_pool *labels,
                         fp_tally_vec *tallies)
{
    for (uint32_t n = 0; n < model->graph->nodes.count; n++) {
        const char *label = model->graph->nodes.items[n].label;
        uint32_t id = fp_pool_intern(arena, labels, label, strlen(label));

        FP_TRY(fp_arena_status(arena));
        FP_TRY(FP_EXTEND(arena, tallies, (size_t)id + 1));
        (void)fp_tally_add(model->exprs, &tallies->items[id], &nodes[n]);
    }
    return fp_arena_status(&model->arena);
}

uint64_t fp_cost_weight(const fp_exprs *x, const fp_cost *cost)
{
    uint64_t flops;

    return cost->timed ? cost->time_ps : fp_as_count(x, cost->flops, &flops) ? flops : 0;
}

static bool has_times(const cost_page *page)
{
    return page->costs->pricing.convention == FP_CONVENTION_KERNEL;
}

/* A figure, an expression, or "" when it is unknown. */
static const char *amount(cost_page *page, fp_expr count, fp_unit *unit)
{
    uint64_t number;
    const char *text = fp_as_count(page->model->exprs, count, &number)
                           ? fp_arena_format(&page->stream->scratch, "%s", unit(number).text)
                           : fp_spell(&page->speller, count);

    return text ? text : "";
}

static void print_heading(cost_page *page)
{
    const fp_costs *costs = page->costs;
    const fp_id_vec *open = &costs->sizes.open;
    fp_text names = {.arena = &page->stream->scratch};

    fp_paragraph(page->stream, "%s: %s, %s%s", fp_model_title(page->model),
                 fp_so_many(costs->annotation.total.nodes, "node").text,
                 has_times(page) ? "priced for target " : "counted as ONNX defines them",
                 has_times(page) ? fp_target_name(costs->pricing.target) : "");
    fp_sizes_paragraph(page->stream, &costs->sizes);
    for (uint32_t i = 0; i < open->count && i < MAX_LISTED_SYMBOLS; i++)
        fp_text_format(&names, "%s%s", i ? ", " : "",
                       fp_symbol_at(page->model->exprs, open->items[i])->identifier);
    if (open->count > 0)
        fp_paragraph(page->stream, "Symbolic: %s%s (set them with --dim NAME=N to get numbers)",
                     fp_text_string(&names), open->count > MAX_LISTED_SYMBOLS ? ", …" : "");
}

static void print_total(cost_page *page, const char *label, const char *value)
{
    const char *padded = fp_arena_format(&page->stream->scratch, "  %-18s", label);

    if (padded && value)
        fp_formula_paragraph(page->stream, padded, *value ? value : "unknown");
}

static void print_totals(cost_page *page)
{
    const fp_annotation *annotation = &page->costs->annotation;
    const fp_total *total = &annotation->total;
    bool is_symbolic = page->costs->sizes.open.count > 0;
    /* A sum over no counted node says nothing, and must not read as 0. */
    bool is_void = total->uncounted > 0 && total->uncounted == total->nodes;

    fp_text_add(&page->stream->text, "\n");
    if (total->uncounted > 0)
        fp_paragraph(page->stream, "Totals, without %s",
                     fp_so_many(total->uncounted, "uncounted node").text);
    else
        fp_paragraph(page->stream, "Totals");
    if (total->cost.timed)
        print_total(page, "Time (estimate)", is_void ? "" : fp_in_time(total->cost.time_ps).text);
    if (total->cost.timed && total->cost.sources)
        print_total(page, "Times are at worst", fp_source_phrase(total->cost.sources));
    print_total(page, "FLOPs", is_void ? "" : amount(page, total->cost.flops, fp_in_flops));
    if (has_times(page)) {
        print_total(page, "Bytes moved",
                    is_void ? "" : amount(page, total->cost.bytes_moved, fp_in_bytes));
        print_total(page, "Kernels", is_void ? "" : fp_in_full(total->kernels).text);
    }
    print_total(page, "Parameters",
                fp_is_known(annotation->parameter_bytes)
                    ? fp_arena_format(&page->stream->scratch, "%s, in %s",
                                      amount(page, annotation->parameter_count, fp_in_short),
                                      amount(page, annotation->parameter_bytes, fp_in_bytes))
                    : "");
    print_total(page, "Peak live memory",
                is_symbolic && !fp_is_known(annotation->peak_bytes)
                    ? "depends on the symbolic sizes"
                    : amount(page, annotation->peak_bytes, fp_in_bytes));
}

static fp_table start_table(cost_page *page, bool of_nodes)
{
    static const char *const columns[2][2] = {{"rmrrrrr", "rmrrree"}, {"rmmrrrr", "rmmrree"}};
    const char *sizes = fp_dims_phrase(page->stream, &page->assumed, true);
    fp_table table = {page->stream, columns[of_nodes][*sizes != '\0']};

    fp_text_add(&page->stream->text, "\n");
    fp_paragraph(page->stream, "%s, by share of the %s%s%s",
                 of_nodes ? "Costliest nodes" : "Op types",
                 has_times(page) ? "estimated time" : "FLOPs", *sizes ? " at " : "", sizes);
    FP_ROW(&table, "id", of_nodes ? "node" : "op", of_nodes ? "op" : "nodes", "share", "time",
           "FLOPs", "bytes");
    return table;
}

/* `node` is FP_NONE in a row for an op type. */
static void add_row(cost_page *page, fp_table *table, uint32_t node, const char *first,
                    const char *second, const fp_cost *cost, uint64_t weight)
{
    uint64_t whole = fp_cost_weight(page->model->exprs, &page->numeric.total.cost);
    bool is_numeric = page->costs->annotation.total.cost.timed;
    /* A node's name and two expressions do not fit one line. */
    bool shows_bytes = is_numeric || node == FP_NONE;

    FP_ROW(table, node == FP_NONE ? "" : fp_arena_format(&page->stream->scratch, "#%u", node),
           first, second, fp_share(weight, whole).text,
           is_numeric && cost->timed ? fp_in_time(cost->time_ps).text : "",
           amount(page, cost->flops, fp_in_flops),
           shows_bytes ? amount(page, cost->bytes_moved, fp_in_bytes) : "");
}

static fp_status print_op_types(cost_page *page)
{
    fp_arena *scratch = &page->stream->scratch;
    fp_exprs *x = page->model->exprs;
    fp_pool labels = {0};
    fp_tally_vec exact = {0}, numeric = {0};
    uint32_t count = 0, other_nodes = 0;
    uint64_t other_weight = 0;

    FP_TRY(fp_tally_by_op(scratch, page->model, page->costs->annotation.nodes, &labels, &exact));
    FP_TRY(fp_tally_by_op(scratch, page->model, page->numeric.nodes, &labels, &numeric));

    fp_ranked *ranked = FP_NEW(scratch, fp_ranked, exact.count);

    FP_TRY_ALLOC(ranked);
    for (uint32_t i = 0; i < exact.count; i++) {
        fp_total total = fp_tally_total(x, &numeric.items[i]);

        if (exact.items[i].kernels > 0)
            ranked[count++] = (fp_ranked){fp_cost_weight(x, &total.cost), i};
    }
    fp_rank(ranked, count);

    fp_table table = start_table(page, false);

    for (uint32_t i = 0; i < count; i++) {
        fp_total total = fp_tally_total(x, &exact.items[ranked[i].id]);

        if (i < MAX_OP_ROWS || count == MAX_OP_ROWS + 1) {
            add_row(page, &table, FP_NONE, labels.blobs.items[ranked[i].id].bytes,
                    fp_in_full(total.nodes).text, &total.cost, ranked[i].weight);
        } else {
            other_nodes += total.nodes;
            other_weight += ranked[i].weight;
        }
    }
    if (other_nodes > 0)
        add_row(page, &table, FP_NONE, fp_so_many(count - MAX_OP_ROWS, "other").text,
                fp_in_full(other_nodes).text, &(fp_cost){0}, other_weight);
    fp_table_print(&table);
    return FP_OK;
}

static void print_costliest(cost_page *page)
{
    const fp_graph *graph = page->model->graph;
    fp_ranked top[MAX_NODE_ROWS + 1];
    uint32_t count = 0;

    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        top[count] = (fp_ranked){fp_cost_weight(page->model->exprs, &page->numeric.nodes[n]), n};
        if (top[count].weight <= (count == MAX_NODE_ROWS ? top[count - 1].weight : 0))
            continue;
        fp_rank(top, count + 1);
        count += count < MAX_NODE_ROWS;
    }
    if (count == 0)
        return;

    fp_table table = start_table(page, true);

    for (uint32_t i = 0; i < count; i++)
        add_row(page, &table, top[i].id, fp_node_title(graph, top[i].id),
                graph->nodes.items[top[i].id].label, &page->costs->annotation.nodes[top[i].id],
                top[i].weight);
    fp_table_print(&table);
    if (count == MAX_NODE_ROWS)
        fp_paragraph(page->stream, "  (--format csv or json lists every node)");
}

static void print_uncounted(const cost_page *page)
{
    const fp_graph *graph = page->model->graph;
    fp_table table = {page->stream, "rmll"};

    fp_text_add(&page->stream->text, "\nUncounted nodes\n");
    FP_ROW(&table, "id", "node", "op", "reason");
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_cost *cost = &page->costs->annotation.nodes[n];

        if (cost->status != FP_COUNTED)
            FP_ROW(&table, fp_arena_format(&page->stream->scratch, "#%u", n),
                   fp_node_title(graph, n), graph->nodes.items[n].label, cost->reason);
    }
    fp_table_print(&table);
}

static fp_status count_at_assumed_sizes(cost_page *page)
{
    fp_pricer_options pricing = page->costs->pricing;

    FP_TRY(fp_assume_sizes(page->costs->model, &(fp_size_options){0}, &page->model, &page->assumed,
                           NULL));
    pricing.sizes = &page->assumed.subst;
    return page->costs->sizes.open.count ? fp_annotate(page->model, &pricing, &page->numeric, NULL)
                                         : FP_OK;
}

static fp_status print_page(cost_page *page)
{
    const fp_annotation *annotation = &page->costs->annotation;

    page->numeric = *annotation;

    fp_status status = count_at_assumed_sizes(page);

    if (status == FP_ERR_NOMEM)
        return status;
    /* Sizes that we made up may not suit the model. The counts hold without a ranking. */
    if (status != FP_OK)
        page->numeric = *annotation;
    page->speller = (fp_speller){page->model->exprs, &page->stream->scratch};
    print_heading(page);
    print_totals(page);
    if (annotation->total.kernels > 0) {
        FP_TRY(print_op_types(page));
        print_costliest(page);
    }
    if (annotation->total.uncounted > 0)
        print_uncounted(page);
    return fp_arena_status(&page->model->arena);
}

fp_status fp_report_cost_text(fp_stream *stream, const fp_costs *costs)
{
    cost_page page = {stream, costs};
    fp_status status = print_page(&page);

    fp_model_release(page.model);
    return status;
}
