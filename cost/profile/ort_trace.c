/* Pairs each kernel in a trace of ONNX Runtime with its node in the model. Sizes come from the
 * events, so one trace may hold runs of many shapes. */
#include <string.h>

#include "cost/fusion.h"
#include "cost/profile/fields.h"
#include "cost/profile/ort_events.h"
#include "cost/profile/samples.h"

static const char advice[] = "trace with graph optimisations off, or give the model that the "
                             "runtime saves to optimized_model_filepath";

typedef struct {
    const fp_graph *graph;
    const fp_node *node;
} site;

typedef struct {
    fp_reading *reading;
    const fp_trace_subject *subject;
    fp_samples *samples;
    fp_model *model;
    fp_pricer *pricer;

    fp_pool names;
    FP_VEC(site) sites; /* by name */
    uint32_t followed;  /* how many nodes of the main graph have run in their order */

    FP_VEC(fp_operand_view) operands; /* of the event at hand: inputs, then outputs */
    fp_subst sizes;                   /* the model's symbols, in the latest run */
    fp_pricer *sized_pricer;          /* at those, or NULL */

    size_t kernels, strangers, elsewhere, uncounted;
    const char *uncounted_op;
} tracer;

/* ---- Shapes ---------------------------------------------------------------------------------- */

/* `entry` is such as {"float": [1, 128]}. NULL when the tensor cannot have that shape. */
static const fp_type *type_as_run(const tracer *t, const fp_type *declared, json_t *entry)
{
    const json_t *dims = json_object_iter_value(json_object_iter(entry));
    size_t rank = json_array_size(dims);
    fp_expr sizes[FP_MAX_RANK];
    int64_t known;

    if (!json_is_array(dims) || rank > FP_MAX_RANK ||
        (declared->rank != FP_RANK_UNKNOWN && declared->rank != (int)rank))
        return NULL;
    for (size_t axis = 0; axis < rank; axis++) {
        double size = json_number_value(json_array_get(dims, axis));

        if (size < 0 || size >= 0x1p62 ||
            (fp_as_int(t->model->exprs, fp_dim(declared, (int64_t)axis), &known) &&
             known != (int64_t)size))
            return NULL;
        sizes[axis] = fp_int(t->model->exprs, (int64_t)size);
    }

    fp_type type = fp_tensor_type(declared->dtype, (int)rank, sizes);

    return fp_intern_type(t->model, &type);
}

/* The event leaves out the weights that the runtime has packed, and the model has their shapes.
 * False when a tensor that the event must have is not there. */
static bool view_tensors(const tracer *t, const fp_graph *graph, fp_ids tensors,
                         const json_t *entries, fp_operand_view *views)
{
    size_t next = 0;

    for (uint32_t i = 0; i < tensors.count; i++) {
        views[i] = (fp_operand_view){0};
        if (tensors.items[i] == FP_NONE)
            continue;

        const fp_tensor *tensor = &graph->tensors.items[tensors.items[i]];
        bool is_literal = tensor->role == FP_ROLE_LITERAL;
        const fp_type *type =
            is_literal ? NULL : type_as_run(t, tensor->type, json_array_get(entries, next));

        if (!type && tensor->stage == FP_STAGE_DATA && tensor->role != FP_ROLE_OVERRIDABLE)
            return false;
        next += type != NULL;
        views[i] = (fp_operand_view){type ? type : tensor->type, is_literal,
                                     tensor->role == FP_ROLE_INPUT};
    }
    return true;
}

/* Fills t->operands, if the event can be of that node. */
static fp_status view_event(tracer *t, site at, const fp_kernel_event *event, bool *fits)
{
    const fp_node *node = at.node;
    uint32_t inputs = node->operand_count, outputs = node->output_count;

    FP_TRY(FP_RESERVE(t->reading->arena, &t->operands, (size_t)inputs + outputs + 1));
    *fits = view_tensors(t, at.graph, (fp_ids){node->inputs, inputs}, event->inputs,
                         t->operands.items) &&
            view_tensors(t, at.graph, (fp_ids){node->outputs, outputs}, event->outputs,
                         t->operands.items + inputs);
    return fp_arena_status(&t->model->arena);
}

/* ---- Names ----------------------------------------------------------------------------------- */

/* A node's op without its domain. */
static const char *op_of(const fp_node *node)
{
    const char *dot = strrchr(node->label, '.');

    return dot ? dot + 1 : node->label;
}

static bool is_called(const fp_node *node, fp_blob name)
{
    return strlen(node->name) == name.size && memcmp(node->name, name.bytes, name.size) == 0;
}

static fp_status add_name(tracer *t, fp_blob name, site at)
{
    uint32_t id = fp_pool_intern(t->reading->arena, &t->names, name.bytes, name.size);

    FP_TRY(fp_arena_status(t->reading->arena));
    return id == t->sites.count ? FP_PUSH(t->reading->arena, &t->sites, at) : FP_OK;
}

static bool runs_bodies(const fp_node *node)
{
    return fp_body_count(node) > 0 && node->op != FP_OP_CALL;
}

/* The runtime calls a nameless node by its op and its position in the graph that it loaded. The
 * model that it saves has lost those positions, but lists its nodes in the order that they run. */
static fp_status follow_order(void *context, const fp_kernel_event *event, bool *is_done)
{
    tracer *t = context;
    const fp_graph *graph = t->subject->graph;
    site next = {graph, &graph->nodes.items[t->followed]};
    bool fits = strcmp(op_of(next.node), event->op) == 0 &&
                (!*next.node->name || is_called(next.node, event->node));

    /* Runs may overlap. */
    if (fp_pool_find(&t->names, event->node.bytes, event->node.size) != FP_NONE)
        return FP_OK;
    if (fits && !*next.node->name && !runs_bodies(next.node) &&
        !fp_node_is_folded(graph, next.node))
        FP_TRY(view_event(t, next, event, &fits));
    *is_done = fits ? ++t->followed == graph->nodes.count : !runs_bodies(next.node);
    return fits ? add_name(t, event->node, next) : FP_OK;
}

/* A Constant has no position, since it loads as a weight. The recursion is bounded by
 * FP_MAX_NESTING. */
static fp_status index_names(tracer *t, const fp_graph *graph, bool only_bodies)
{
    for (uint32_t n = 0, position = 0; !only_bodies && n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];
        const char *name = *node->name
                               ? node->name
                               : fp_arena_format(t->reading->arena, "%s_%u", op_of(node), position);

        FP_TRY_ALLOC(name);
        position += node->op != FP_OP_CONSTANT;
        FP_TRY(add_name(t, (fp_blob){name, strlen(name)}, (site){graph, node}));
    }
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; runs_bodies(node) && i < fp_body_count(node); i++)
            FP_TRY(index_names(t, node->extra->bodies[i], false));
    }
    return FP_OK;
}

static fp_status name_nodes(tracer *t, fp_blob text)
{
    const fp_graph *graph = t->subject->graph;

    if (graph->nodes.count > 0)
        FP_TRY(fp_read_kernel_events(text, NULL, follow_order, t));
    if (t->followed < graph->nodes.count) {
        t->names = (fp_pool){0};
        t->sites.count = 0;
    }
    return index_names(t, graph, t->followed == graph->nodes.count);
}

/* An optimiser may keep the name of a node that it turns into another op. */
static const site *find_node(const tracer *t, const fp_kernel_event *event)
{
    uint32_t id = fp_pool_find(&t->names, event->node.bytes, event->node.size);

    return id < t->sites.count && strcmp(op_of(t->sites.items[id].node), event->op) == 0
               ? &t->sites.items[id]
               : NULL;
}

/* ---- Generated kernels ----------------------------------------------------------------------- */

typedef enum { ONLY_COMPARE, SOLVE_SYMBOLS, SOLVE_ALL } solving;

/* Whether t->sizes gave the node's tensors the shapes in t->operands. */
static bool match_sizes(tracer *t, site at, solving how)
{
    fp_exprs *x = t->model->exprs;
    uint32_t inputs = at.node->operand_count;
    bool all_match = true;

    for (uint32_t i = 0; i < inputs + at.node->output_count; i++) {
        const fp_tensor *tensor =
            i < inputs ? fp_input(at.graph, at.node, i) : fp_output(at.graph, at.node, i - inputs);

        for (int axis = 0; tensor && axis < tensor->type->rank; axis++) {
            fp_expr size = fp_substitute(x, &t->sizes, tensor->type->dims[axis]);
            fp_expr seen = t->operands.items[i].type->dims[axis];

            if (!fp_is_known(size) || size == seen)
                continue;
            all_match = false;
            if (how == SOLVE_ALL || (how == SOLVE_SYMBOLS && fp_as_symbol(x, size) != FP_NONE))
                fp_subst_equate(x, &t->sizes, size, seen);
        }
    }
    return all_match;
}

/* A kernel's work depends on the values inside it, whose sizes follow from the model's symbols.
 * Those of the kernels before it still hold, unless a run of other sizes has begun. */
static fp_status bind_sizes(tracer *t, site at)
{
    for (int attempt = 0; attempt < 2 && !match_sizes(t, at, ONLY_COMPARE); attempt++) {
        if (attempt > 0)
            t->sizes = (fp_subst){0};
        match_sizes(t, at, SOLVE_SYMBOLS);
        match_sizes(t, at, SOLVE_ALL);
        t->sized_pricer = NULL;
    }
    if (!t->sized_pricer)
        t->sized_pricer = fp_pricer_create(
            t->model, &(fp_pricer_options){t->subject->target, .sizes = &t->sizes});
    return fp_arena_status(&t->model->arena);
}

/* ---- Samples --------------------------------------------------------------------------------- */

static fp_status add_launch(tracer *t, site at, double nanoseconds)
{
    const fp_node *node = at.node;
    const fp_fused_group *fusion = node->op == FP_OP_CALL ? node->extra->fusion : NULL;
    fp_formula formula = {.status = FP_UNCOUNTED};
    fp_workload work = {0};

    if (fusion && fp_launch_count(fusion) == 1) {
        FP_TRY(bind_sizes(t, at));
        formula = fp_launch_formula(t->sized_pricer, fusion, 0, &work);
        /* The model may not last as long as the samples. */
        work.kind = fp_keep_word(t->reading, work.kind);
        FP_TRY_ALLOC(work.kind);
    } else if (node->op != FP_OP_CALL) {
        const fp_operand_view *views = t->operands.items;
        fp_node_view view = {node->op,
                             node->params,
                             views,
                             views + node->operand_count,
                             node->operand_count,
                             node->output_count};

        formula = fp_view_formula(t->pricer, &view);
        work = fp_view_workload(t->pricer, &view);
    }
    if (formula.status != FP_COUNTED || !fp_workload_count(t->model->exprs, &work, &formula)) {
        t->uncounted++;
        t->uncounted_op = node->label;
    } else if ((work.flops > 0 || work.bytes_moved > 0) && fp_is_time(nanoseconds)) {
        FP_TRY(
            fp_add_sample(t->reading->arena, t->samples, t->subject->device, &work, nanoseconds));
    }
    return fp_arena_status(&t->model->arena);
}

static fp_status read_event(void *context, const fp_kernel_event *event, bool *is_done)
{
    tracer *t = context;
    const site *at = find_node(t, event);
    bool fits = false;

    *is_done = at && !event->on_cpu && !t->subject->any_provider;
    t->elsewhere += *is_done;
    t->kernels++;
    if (at && (runs_bodies(at->node) || fp_node_is_folded(at->graph, at->node)))
        return FP_OK;
    if (at)
        FP_TRY(view_event(t, *at, event, &fits));
    t->strangers += !fits;
    return fits ? add_launch(t, *at, event->ns) : FP_OK;
}

fp_status fp_read_trace(fp_reading *reading, fp_blob text, const fp_trace_subject *subject,
                        fp_samples *samples)
{
    tracer t = {reading, subject, samples, subject->model,
                fp_pricer_create(subject->model, &(fp_pricer_options){subject->target})};
    uint32_t before = samples->samples.count;

    FP_TRY_ALLOC(t.pricer);
    FP_TRY(name_nodes(&t, text));
    FP_TRY(fp_read_kernel_events(text, reading, read_event, &t));
    if (t.elsewhere > 0)
        return fp_fail(reading->error, FP_ERR_ARGUMENT,
                       "some kernels did not run on the CPU; name their device with --hardware");
    if (t.kernels == 0)
        return fp_fail(
            reading->error, FP_ERR_FORMAT,
            "this trace has the time of no kernel; run the model before end_profiling()");
    if (samples->samples.count == before)
        return fp_fail(reading->error, FP_ERR_FORMAT,
                       "none of its %zu kernels is a counted node of this model; %s", t.kernels,
                       advice);
    if (t.strangers > 0)
        fp_reading_warn(reading, "skipped %zu of %zu kernels that are no node of the model; %s",
                        t.strangers, t.kernels, advice);
    if (t.uncounted > 0)
        fp_reading_warn(reading,
                        "left out %zu of %zu kernels that have no cost formula, such as %s",
                        t.uncounted, t.kernels, t.uncounted_op);
    return FP_OK;
}
