/* A Scan or a Loop that runs the recurrence of Mamba (the selective scan) or of Mamba-2 (SSD), as
 * one kernel that keeps the state to itself. */
#include "fusion/guard.h"
#include "fusion/patterns/recurrence.h"
#include "ir/shape/control.h"

enum { LAST_STATE = FP_ROOT };

/* The fused node's operands. */
enum { INPUT, DELTA, RATE, INPUT_PROJECTION, OUTPUT_PROJECTION, FIRST_STATE };

/* A Loop's operands start with its trip count and its condition, and its body's outputs with the
 * condition. Then both kinds of node have the state, and then the results. */
enum { LOOP_OPERANDS = 2, LOOP_OUTPUTS = 1, RESULT_SLOT = 1 };

enum { MAX_BODY_SIZE = 256 };

typedef struct {
    fp_op op;
    int state_rank;
    fp_axes axes[FIRST_STATE]; /* of the state, that each operand varies along */
} scan_kind;

enum { BATCH = 1 };
enum { CHANNEL = 2, CHANNEL_STATE = 4 };
enum { HEAD = 2, WIDTH = 4, HEAD_STATE = 8 };

static const scan_kind selective = {
    FP_OP_SELECTIVE_SCAN,
    3,
    {BATCH | CHANNEL, BATCH | CHANNEL, CHANNEL | CHANNEL_STATE, BATCH | CHANNEL_STATE,
     BATCH | CHANNEL_STATE},
};

static const scan_kind ssd = {
    FP_OP_SSD_CHUNK_SCAN,
    4,
    {BATCH | HEAD | WIDTH, BATCH | HEAD, HEAD, BATCH | HEAD | HEAD_STATE,
     BATCH | HEAD | HEAD_STATE},
};

static const fp_rule rules[] = {
    FP_RULE(LAST_STATE, SCAN, FP_ANY),
    FP_RULE(LAST_STATE, LOOP, FP_ANY),
};

typedef struct {
    fp_match *m;
    const scan_kind *kind;
    const fp_node *node;
    const fp_graph *body;
    const fp_type *state;
    fp_expr length;
} scan;

/* An outer tensor that the body reads a step at a time, along `axis`, or else whole. */
enum { WHOLE = -1 };
typedef struct {
    uint32_t tensor;
    int axis;
} source;

static uint32_t captured(const scan *s, uint32_t inner)
{
    for (uint32_t i = 0; i < s->body->captures.count; i++)
        if (s->body->captures.items[i].tensor == inner)
            return s->node->inputs[s->body->captures.items[i].slot];
    return FP_NONE;
}

static source stepped(const scan *s, uint32_t outer, int64_t axis)
{
    int position =
        outer == FP_NONE ? -1 : fp_resolve_axis(axis, fp_tensor_at(s->m, outer)->type->rank);

    return (source){position < 0 ? FP_NONE : outer, position};
}

/* Its tensor is FP_NONE when `inner` is anything else. A Loop gathers its steps itself. */
static source source_of(const scan *s, uint32_t inner)
{
    uint32_t producer = s->body->tensors.items[inner].producer;
    uint32_t input = fp_find_id(FP_IDS(s->body->inputs), inner);

    if (s->node->op == FP_OP_SCAN && input != FP_NONE && input > 0) {
        const fp_scan_params *params = s->node->params;
        bool forwards = fp_int_at(params->scan_input_directions, input - 1, 0) == 0;

        return stepped(s, forwards ? s->node->inputs[input] : FP_NONE,
                       fp_int_at(params->scan_input_axes, input - 1, 0));
    }
    if (producer == FP_NONE)
        return (source){captured(s, inner), WHOLE};

    const fp_node *gather = &s->body->nodes.items[producer];

    if (s->node->op != FP_OP_LOOP || gather->op != FP_OP_INDEX_SELECT ||
        gather->inputs[1] != s->body->inputs.items[0])
        return (source){FP_NONE, WHOLE};
    return stepped(s, captured(s, gather->inputs[0]),
                   ((const fp_axis_params *)gather->params)->axis);
}

static bool lies_as(const scan *s, fp_factor factor, uint32_t slot)
{
    return factor.axes == (s->kind->axes[slot] & fp_long_axes(s->state));
}

static bool is_same(source a, source b)
{
    return a.tensor == b.tensor && a.axis == b.axis;
}

/* Delta is the factor that the decay and the update share. The axes tell the others apart. */
static bool assign_operands(const scan *s, const fp_recurrence *found, source *sources)
{
    int rate = source_of(s, found->decay[1].tensor).axis == WHOLE;
    fp_factor factors[FIRST_STATE] = {[DELTA] = found->decay[!rate],
                                      [RATE] = found->decay[rate],
                                      [OUTPUT_PROJECTION] = found->readout};
    source delta = source_of(s, factors[DELTA].tensor);
    size_t shared = 0, count = FP_COUNT_OF(found->update);

    while (shared < count && !(is_same(source_of(s, found->update[shared].tensor), delta) &&
                               lies_as(s, found->update[shared], DELTA)))
        shared++;
    if (shared == count)
        return false;

    bool input_first = lies_as(s, found->update[(shared + 1) % count], INPUT);

    factors[INPUT] = found->update[(shared + (input_first ? 1 : 2)) % count];
    factors[INPUT_PROJECTION] = found->update[(shared + (input_first ? 2 : 1)) % count];
    for (uint32_t slot = 0; slot < FIRST_STATE; slot++) {
        sources[slot] = source_of(s, factors[slot].tensor);
        if (sources[slot].tensor == FP_NONE || (sources[slot].axis == WHOLE) != (slot == RATE) ||
            !lies_as(s, factors[slot], slot))
            return false;
    }
    return true;
}

/* Time comes just before the batch, or just after it. */
static fp_refusal read_layout(const scan *s, source steps, bool *time_major)
{
    const fp_type *type = fp_tensor_at(s->m, steps.tensor)->type;
    int before = __builtin_popcount(fp_long_axes(type) & ~fp_axes_from(steps.axis, type->rank));
    int batch = s->state->dims[0] != FP_ONE;

    if (!fp_proves_equal(type->dims[steps.axis], s->length))
        return FP_REFUSE(UNPROVEN_DIM, steps.tensor, "is not provably as long as the loop");
    if (before > batch)
        return FP_REFUSE(LAYOUT, steps.tensor, "has its time axis after its channels");
    *time_major = before < batch;
    return FP_ACCEPT;
}

/* An operand as the kernel takes it, with every axis of size 1 in its place. */
static const fp_type *kernel_type(const scan *s, uint32_t slot, bool time_major)
{
    fp_type type = fp_tensor_type(s->state->dtype, 0, NULL);

    for (int axis = 0; axis < s->state->rank; axis++) {
        if (slot != RATE && axis == !time_major)
            type.dims[type.rank++] = s->length;
        if (s->kind->axes[slot] >> axis & 1)
            type.dims[type.rank++] = s->state->dims[axis];
    }
    return fp_intern_type(s->m->model, &type);
}

static fp_refusal set_operands(const scan *s, const source *sources, fp_sketch *sketch)
{
    bool *time_major = &sketch->params.recurrence_params.time_major;

    FP_REQUIRE(read_layout(s, sources[INPUT], time_major));
    for (uint32_t slot = 0; slot < FIRST_STATE; slot++) {
        bool own = *time_major;

        if (slot != RATE)
            FP_REQUIRE(read_layout(s, sources[slot], &own));
        if (own != *time_major)
            return FP_REFUSE(LAYOUT, sources[slot].tensor,
                             "orders time and the batch unlike the other operands");
        fp_set_operand(sketch, slot, sources[slot].tensor);
        sketch->types[slot] = kernel_type(s, slot, own);
    }
    return FP_ACCEPT;
}

static fp_refusal set_result(const scan *s, fp_sketch *sketch)
{
    const fp_scan_params *params = s->node->op == FP_OP_SCAN ? s->node->params : NULL;
    bool *time_major = &sketch->params.recurrence_params.time_major_result;
    source result = stepped(s, s->node->outputs[RESULT_SLOT],
                            params ? fp_int_at(params->scan_output_axes, 0, 0) : 0);

    if (result.tensor == FP_NONE ||
        (params && fp_int_at(params->scan_output_directions, 0, 0) != 0))
        return FP_IGNORE;
    FP_REQUIRE(read_layout(s, result, time_major));
    sketch->result_slot = RESULT_SLOT;
    sketch->result_type = kernel_type(s, INPUT, *time_major);
    fp_keep(s->m, result.tensor);
    return FP_ACCEPT;
}

/* A state of zeros need not be made, nor read. */
static void set_first_state(fp_match *m, fp_sketch *sketch, uint32_t state)
{
    const fp_node *full = fp_made_by(m, state, FP_OP_FULL);
    uint32_t fill = full ? fp_operand(full, 1) : state;
    double value = 0;
    bool known = fill == FP_NONE || fp_is_splat(m, fill, &value);

    if (!known || value != 0)
        fp_set_operand(sketch, FIRST_STATE, state);
    else if (full && m->flow->tensors[state].uses == 1)
        fp_include(m, fp_tensor_at(m, state)->producer);
    else
        fp_absorb(m, state);
}

/* One state and one result, and a body small enough to search. */
static bool has_the_outline(const fp_model *model, const fp_node *node, const fp_graph *body)
{
    const fp_scan_params *params = node->params;

    if (node->output_count != RESULT_SLOT + 1 || body->tensors.count > MAX_BODY_SIZE ||
        body->inputs.count != node->operand_count ||
        fp_has_effect(model->exprs, model->graph, node))
        return false;
    if (node->op == FP_OP_LOOP)
        return node->operand_count == LOOP_OPERANDS + 1 &&
               body->outputs.count == LOOP_OUTPUTS + node->output_count;
    return !params->batched && node->operand_count > 0 &&
           params->num_scan_inputs == node->operand_count - 1 &&
           body->outputs.count == node->output_count;
}

/* The type of the state, or NULL if the node runs no such recurrence. */
static const fp_type *read_step(const fp_model *model, const fp_node *node, fp_recurrence *found)
{
    bool is_loop = node->op == FP_OP_LOOP;
    const fp_graph *body = fp_body_count(node) ? node->extra->bodies[0] : NULL;

    if (!body || (!is_loop && node->op != FP_OP_SCAN) || !has_the_outline(model, node, body))
        return NULL;

    const uint32_t *outputs = body->outputs.items + (is_loop ? LOOP_OUTPUTS : 0);
    fp_recurrence_step step = {body->inputs.items[is_loop ? LOOP_OPERANDS : 0], outputs[0],
                               outputs[RESULT_SLOT]};
    const fp_type *state = body->tensors.items[step.state].type;
    bool fits = state->rank == selective.state_rank || state->rank == ssd.state_rank;

    return fits && fp_read_recurrence(model->exprs, body, step, found) ? state : NULL;
}

const char *fp_scan_kind_of(const fp_model *model, const fp_node *node)
{
    const fp_type *state = read_step(model, node, &(fp_recurrence){0});

    return state ? fp_ops[state->rank == ssd.state_rank ? ssd.op : selective.op].name : NULL;
}

static fp_refusal guard(fp_match *m, const scan_kind *kind)
{
    const fp_node *node = m->nodes[LAST_STATE];
    uint32_t state_slot = node->op == FP_OP_LOOP ? LOOP_OPERANDS : 0;
    fp_recurrence found;
    const fp_type *state = read_step(m->model, node, &found);
    source sources[FIRST_STATE];

    if (!state || state->rank != kind->state_rank)
        return FP_IGNORE;

    scan s = {m, kind, node, node->extra->bodies[0], state, fp_trip_count(m->model, node)};

    if (!assign_operands(&s, &found, sources))
        return FP_REFUSE(OPERAND, node->outputs[0],
                         "comes from a recurrence whose factors are not those of this scan");

    fp_sketch *sketch = fp_sketch_node(m, kind->op, NULL, 0);

    FP_REQUIRE(set_operands(&s, sources, sketch));
    FP_REQUIRE(set_result(&s, sketch));
    set_first_state(m, sketch, node->inputs[state_slot]);
    /* The operands' length says all that a Loop's trip count and condition do. */
    for (uint32_t slot = 0; slot < state_slot; slot++)
        if (node->inputs[slot] != FP_NONE)
            fp_absorb(m, node->inputs[slot]);
    return FP_ACCEPT;
}

static fp_refusal guard_selective(fp_match *m)
{
    return guard(m, &selective);
}

static fp_refusal guard_ssd(fp_match *m)
{
    return guard(m, &ssd);
}

const fp_pattern fp_pattern_selective_scan = {"selective_scan", FP_RULES(rules),
                                              .guard = guard_selective, .matches_one_node = true};

const fp_pattern fp_pattern_ssd_chunk_scan = {"ssd_chunk_scan", FP_RULES(rules), .guard = guard_ssd,
                                              .matches_one_node = true};
