#include "cost/memory.h"

#include "cost/pricing.h"
#include "ir/operand.h"

__extension__ typedef __int128 wide;

/* Steps of the run, both ends included. */
typedef struct {
    uint32_t first, last;
} span;

typedef struct {
    span life;
    uint32_t owner; /* the tensor whose memory it uses: itself, unless it is an alias */
    bool exists;
} buffer;

typedef struct {
    fp_pricer *pricer;
    const fp_graph *graph;
    fp_run_order run;
    span *group_spans;
    buffer *buffers; /* by tensor */
} liveness;

static uint32_t group_of(const liveness *l, uint32_t node)
{
    return l->run.group_of && node != FP_NONE ? l->run.group_of[node] : FP_NONE;
}

static uint32_t last_copy_of(const liveness *l, uint32_t node)
{
    return l->run.last_copy_of && node != FP_NONE ? l->run.last_copy_of[node] : FP_NONE;
}

static void measure_groups(liveness *l)
{
    uint32_t count = l->graph->nodes.count;

    for (uint32_t step = count; step-- > 0;)
        if (group_of(l, l->run.order[step]) != FP_NONE)
            l->group_spans[group_of(l, l->run.order[step])].first = step;
    for (uint32_t step = 0; step < count; step++)
        if (group_of(l, l->run.order[step]) != FP_NONE)
            l->group_spans[group_of(l, l->run.order[step])].last = step;
}

static bool shares_first_operand(const liveness *l, const fp_node *node, bool is_fused)
{
    const fp_exprs *x = fp_pricer_model(l->pricer)->exprs;
    bool only_strides =
        node->op == FP_OP_TRANSPOSE || node->op == FP_OP_SLICE || node->op == FP_OP_EXPAND;

    return fp_input(l->graph, node, 0) &&
           (node->in_place || fp_op_is(node->op, FP_TRAIT_VIEW) ||
            (only_strides && !is_fused && fp_target_is_free(l->pricer->options.target, node->op)) ||
            (node->op == FP_OP_DROPOUT && fp_dropout_is_off(x, l->graph, node)));
}

/* Keeps the tensor's memory until `step`, for a reader in `group`. */
static void use(liveness *l, uint32_t tensor, uint32_t group, uint32_t step)
{
    uint32_t owner = l->buffers[tensor].owner, producer = l->graph->tensors.items[owner].producer;
    buffer *memory = &l->buffers[owner];

    if (step > memory->life.last)
        memory->life.last = step;
    if ((group == FP_NONE || group != group_of(l, producer)) &&
        last_copy_of(l, producer) == FP_NONE)
        memory->exists = true;
}

static void run(liveness *l, uint32_t step)
{
    uint32_t id = l->run.order[step], group = group_of(l, id);
    const fp_node *node = &l->graph->nodes.items[id];
    span busy = group == FP_NONE ? (span){step, step} : l->group_spans[group];

    if (last_copy_of(l, id) != FP_NONE)
        busy.last = l->group_spans[last_copy_of(l, id)].last;
    for (uint32_t slot = 0; slot < node->input_count; slot++) {
        bool reads_elements = slot >= node->operand_count || !fp_node_is_folded(l->graph, node);

        if (node->inputs[slot] != FP_NONE && reads_elements)
            use(l, node->inputs[slot], group, busy.last);
    }
    for (uint32_t slot = 0; slot < node->output_count; slot++) {
        uint32_t result = node->outputs[slot];

        if (result == FP_NONE)
            continue;
        if (slot == 0 && shares_first_operand(l, node, group != FP_NONE))
            l->buffers[result].owner = l->buffers[node->inputs[0]].owner;
        else
            l->buffers[result] = (buffer){busy, result, .exists = group == FP_NONE};
    }
}

static void find_lives(liveness *l)
{
    const fp_graph *graph = l->graph;

    for (uint32_t t = 0; t < graph->tensors.count; t++)
        l->buffers[t] =
            (buffer){.owner = t, .exists = graph->tensors.items[t].role == FP_ROLE_INPUT};
    for (uint32_t step = 0; step < graph->nodes.count; step++)
        run(l, step);
    for (uint32_t i = 0; i < graph->outputs.count; i++)
        use(l, graph->outputs.items[i], FP_NONE, graph->nodes.count);
}

static bool is_activation(const fp_tensor *tensor)
{
    return tensor->stage == FP_STAGE_DATA && tensor->scope == 0 && !tensor->is_kept &&
           (tensor->role == FP_ROLE_INPUT || tensor->role == FP_ROLE_RESULT);
}

/* `change` has room for each step and two more. */
static fp_expr highest_total(const liveness *l, wide *change)
{
    fp_exprs *x = fp_pricer_model(l->pricer)->exprs;
    wide alive = 0, peak = 0;
    const fp_type *sized = NULL; /* neighbours mostly share a type, and so its bytes */
    uint64_t bytes = 0;

    for (uint32_t t = 0; t < l->graph->tensors.count; t++) {
        const fp_tensor *tensor = &l->graph->tensors.items[t];
        const buffer *memory = &l->buffers[t];

        if (!memory->exists || !is_activation(tensor))
            continue;
        if (tensor->type != sized) {
            fp_expr size = fp_type_bytes(x, fp_pricer_type(l->pricer, tensor->type));

            if (!fp_as_count(x, size, &bytes))
                return size == FP_OVERFLOW ? FP_OVERFLOW : FP_UNKNOWN;
            sized = tensor->type;
        }
        change[memory->life.first] += bytes;
        change[memory->life.last + 1] -= bytes;
    }
    for (uint32_t step = 0; step <= l->graph->nodes.count; step++) {
        bool has_workspace = l->run.workspaces && step < l->graph->nodes.count;
        wide lent = has_workspace ? l->run.workspaces[l->run.order[step]] : 0;

        alive += change[step];
        peak = alive + lent > peak ? alive + lent : peak;
    }
    return peak > UINT64_MAX ? FP_OVERFLOW : fp_count(x, (uint64_t)peak);
}

static fp_status measure(fp_arena *scratch, liveness *l, fp_expr *peak)
{
    size_t steps = l->graph->nodes.count;
    wide *change = FP_NEW(scratch, wide, steps + 2);

    l->group_spans = FP_NEW(scratch, span, l->run.group_of ? steps : 0);
    l->buffers = FP_NEW(scratch, buffer, l->graph->tensors.count);
    FP_TRY_ALLOC(change && l->group_spans && l->buffers);
    measure_groups(l);
    find_lives(l);
    *peak = highest_total(l, change);
    return fp_arena_status(&fp_pricer_model(l->pricer)->arena);
}

fp_status fp_peak_bytes(fp_pricer *pricer, const fp_graph *graph, fp_run_order run, fp_expr *peak)
{
    fp_arena scratch = fp_arena_make(&fp_pricer_model(pricer)->arena.allocator);
    liveness l = {pricer, graph, run};

    l.run.order = run.order ? run.order : graph->order;

    fp_status status = measure(&scratch, &l, peak);

    fp_arena_free(&scratch);
    return status;
}
