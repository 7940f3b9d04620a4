/* Reads the trace of ONNX Runtime's profiler: a JSON list with an event for each kernel that ran.
 * Sizes come from the events, so one trace may hold runs of many shapes. */
#include <string.h>

#include "cost/profile/fields.h"
#include "cost/profile/samples.h"

enum { NS_PER_TICK = 1000 };

static const char kernel_suffix[] = "_kernel_time";
static const char advice[] = "trace with graph optimisations off, or give the model that the "
                             "runtime saves to optimized_model_filepath";

typedef struct {
    fp_reading *reading;
    const fp_trace_subject *subject;
    fp_samples *samples;
    fp_model *model;
    fp_pool names;
    fp_id_vec node_of; /* by name */
    FP_VEC(fp_operand_view) operands;
    size_t kernels, strangers, elsewhere;
} tracer;

/* A node's op without its domain. */
static const char *op_of(const fp_node *node)
{
    const char *dot = strrchr(node->label, '.');

    return dot ? dot + 1 : node->label;
}

/* The runtime calls a nameless node by its op and its position among those that are no Constant. */
static fp_status index_names(tracer *t)
{
    const fp_graph *graph = t->subject->graph;
    fp_arena *arena = t->reading->arena;

    for (uint32_t n = 0, position = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];
        const char *name =
            *node->name ? node->name : fp_arena_format(arena, "%s_%u", op_of(node), position);

        FP_TRY_ALLOC(name);
        position += node->op != FP_OP_CONSTANT;
        if (fp_pool_intern(arena, &t->names, name, strlen(name)) == t->node_of.count)
            FP_TRY(FP_PUSH(arena, &t->node_of, n));
    }
    return fp_arena_status(arena);
}

/* An optimiser may keep the name of a node that it turns into another op. */
static const fp_node *find_node(const tracer *t, const char *name, size_t length, const char *op)
{
    uint32_t id = fp_pool_find(&t->names, name, length);

    if (id >= t->node_of.count || !op)
        return NULL;

    const fp_node *node = &t->subject->graph->nodes.items[t->node_of.items[id]];

    return strcmp(op_of(node), op) == 0 ? node : NULL;
}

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
static bool view_tensors(const tracer *t, fp_ids tensors, const json_t *entries,
                         fp_operand_view *views)
{
    size_t next = 0;

    for (uint32_t i = 0; i < tensors.count; i++) {
        views[i] = (fp_operand_view){0};
        if (tensors.items[i] == FP_NONE)
            continue;

        const fp_tensor *tensor = &t->subject->graph->tensors.items[tensors.items[i]];
        bool is_literal = tensor->role == FP_ROLE_LITERAL;
        const fp_type *type =
            is_literal ? NULL : type_as_run(t, tensor->type, json_array_get(entries, next));

        if (!type && tensor->stage == FP_STAGE_DATA && tensor->role != FP_ROLE_OVERRIDABLE)
            return false;
        next += type != NULL;
        views[i] = (fp_operand_view){type ? type : tensor->type, is_literal};
    }
    return true;
}

static fp_status add_launch(tracer *t, const fp_node *node, const json_t *details, double ticks)
{
    fp_pricer *pricer = t->subject->pricer;
    uint32_t inputs = node->operand_count, outputs = node->output_count;

    FP_TRY(FP_RESERVE(t->reading->arena, &t->operands, (size_t)inputs + outputs + 1));

    fp_operand_view *views = t->operands.items;
    fp_node_view view = {node->op, node->params, views, views + inputs, inputs, outputs};

    if (!view_tensors(t, (fp_ids){node->inputs, inputs},
                      json_object_get(details, "input_type_shape"), views) ||
        !view_tensors(t, (fp_ids){node->outputs, outputs},
                      json_object_get(details, "output_type_shape"), views + inputs)) {
        t->strangers++;
        return FP_OK;
    }

    fp_formula formula = fp_view_formula(pricer, &view);
    fp_workload work = fp_view_workload(pricer, &view);
    /* The profiler rounds down. */
    double nanoseconds = (ticks + 0.5) * NS_PER_TICK;

    if (formula.status != FP_COUNTED || !fp_workload_count(t->model->exprs, &work, &formula) ||
        (work.flops == 0 && work.bytes_moved == 0) || !fp_is_time(nanoseconds))
        return fp_arena_status(&t->model->arena);
    return fp_add_sample(t->reading->arena, t->samples, t->subject->device, &work, nanoseconds);
}

static fp_status read_event(tracer *t, const json_t *event)
{
    const json_t *details = json_object_get(event, "args"), *ticks = json_object_get(event, "dur");
    const char *name = json_string_value(json_object_get(event, "name"));
    const char *provider = json_string_value(json_object_get(details, "provider"));
    size_t length = name ? strlen(name) : 0, suffix = sizeof kernel_suffix - 1;

    if (length < suffix || strcmp(name + length - suffix, kernel_suffix) != 0 ||
        !json_is_number(ticks))
        return FP_OK;

    const fp_node *node =
        find_node(t, name, length - suffix, json_string_value(json_object_get(details, "op_name")));
    bool on_cpu = !provider || strcmp(provider, "CPUExecutionProvider") == 0;

    t->kernels++;
    if (!node)
        t->strangers++;
    else if (!on_cpu && !t->subject->any_provider)
        t->elsewhere++;
    else if (fp_body_count(node) == 0 && !fp_node_is_folded(t->subject->graph, node))
        return add_launch(t, node, details, json_number_value(ticks));
    return FP_OK;
}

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

/* One event at a time, so that a long trace takes little memory and a cut one is still of use. */
static fp_status read_events(tracer *t, fp_blob text)
{
    const char *at = text.bytes, *end = at + text.size;
    size_t line = 1;

    while ((at = skip(at, end, " \t\r\n[],", &line)) < end) {
        fp_parsed_json event;
        fp_error fault;
        fp_status status =
            fp_parse_json((fp_blob){at, (size_t)(end - at)}, line, FP_JSON_FIRST, &event, &fault);

        if (status == FP_ERR_FORMAT) {
            fp_reading_warn(t->reading, "%s; skipped", fault.message);
            at = memchr(at, '\n', (size_t)(end - at));
            at = at ? at : end;
            continue;
        }
        FP_TRY(status);
        status = read_event(t, event.value);
        json_decref(event.value);
        FP_TRY(status);
        for (size_t i = 0; i < event.length; i++)
            line += *at++ == '\n';
    }
    return FP_OK;
}

fp_status fp_read_trace(fp_reading *reading, fp_blob text, const fp_trace_subject *subject,
                        fp_samples *samples)
{
    tracer t = {reading, subject, samples, fp_pricer_model(subject->pricer)};
    uint32_t before = samples->samples.count;

    FP_TRY(index_names(&t));
    FP_TRY(read_events(&t, text));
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
    return FP_OK;
}
