/* Rules for nodes that run a body many times.
 *
 * The body is inferred for any one trip. A carried value starts with its initial type and loses
 * whatever the body's result contradicts, until nothing does. A symbol that is made inside the
 * body stands for that trip's size, so it may differ from trip to trip. */
#include "ir/shape/values.h"
#include "ir/shape/walk.h"

/* A long chain of carried values could need a pass each. After this many, guessing stops. */
enum { PATIENT_PASSES = 8 };

/* Where the carried values start among the node's operands, and the body's inputs and outputs. */
typedef struct {
    fp_graph *body;
    uint32_t count, operand, input, output;
    bool batched; /* the node's values have a leading axis that the body does not see */
} carried_values;

static fp_type initial_type(fp_site *s, const carried_values *carried, uint32_t index)
{
    fp_type type = *fp_in(s, carried->operand + index);

    type.has_strides = false;
    if (carried->batched)
        fp_remove_dim(&type, 0);
    return type;
}

/* What holds of a carried value on every trip so far. It is kept for the whole pass: an inner loop
 * that started afresh whenever an outer one tried again would take exponential time. */
static const fp_type **invariant_of(fp_site *s, const carried_values *carried, uint32_t index)
{
    fp_walk *walk = s->walk;
    const fp_tensor *input = fp_body_input(carried->body, carried->input + index);
    uint32_t id = fp_pool_intern(&walk->scratch, &walk->carried, &input, sizeof input);

    if (id == FP_NONE || FP_EXTEND(&walk->scratch, &walk->invariants, (size_t)id + 1) != FP_OK)
        return NULL;
    return &walk->invariants.items[id];
}

static bool widen(fp_site *s, const fp_type **invariant, const fp_type *seen)
{
    const fp_type *before = *invariant;

    seen = fp_settle(s, seen);

    fp_type after = before ? fp_join(before, seen) : *seen;

    *invariant = fp_intern_type(s->model, &after);
    return *invariant != before;
}

/* A sequence collects items from many trips, so it cannot have one trip's sizes. */
static fp_type across_trips(fp_site *s, const fp_type *item, const fp_type *outside)
{
    fp_type type = *item;

    for (int i = 0; i < type.rank; i++)
        if (fp_depends_on_data(s->x, type.dims[i]) && type.dims[i] != fp_dim(outside, i))
            type.dims[i] = FP_UNKNOWN;
    return type;
}

static const fp_type *output_type(const fp_graph *body, uint32_t index)
{
    const fp_tensor *output = fp_body_output(body, index);

    return output ? output->type : &fp_unknown_type;
}

static bool widen_by_results(fp_site *s, const carried_values *carried, int pass)
{
    bool changed = false;

    for (uint32_t i = 0; i < carried->count; i++) {
        const fp_type **invariant = invariant_of(s, carried, i);
        fp_type next = *output_type(carried->body, carried->output + i);

        if (!invariant)
            return false;
        if (next.container == FP_SEQUENCE)
            next = across_trips(s, &next, *invariant);
        for (int axis = 0; pass >= PATIENT_PASSES && axis < next.rank; axis++)
            next.dims[axis] = FP_UNKNOWN;
        changed |= widen(s, invariant, pass >= 2 * PATIENT_PASSES ? &fp_unknown_type : &next);
    }
    return changed;
}

static void infer_until_stable(fp_site *s, const carried_values *carried)
{
    fp_findings before = s->walk->findings;
    int pass = 0;

    do {
        for (uint32_t i = 0; i < carried->count; i++) {
            const fp_type **invariant = invariant_of(s, carried, i);
            fp_type initial = initial_type(s, carried, i);

            if (!invariant)
                return;
            widen(s, invariant, &initial);
            fp_feed(s, fp_body_input(carried->body, carried->input + i), *invariant);
        }
        s->walk->findings = before;
        fp_infer_body(s, carried->body, false);
    } while (widen_by_results(s, carried, pass++));
}

/* The last value of a size that grows by the same amount on every trip; else FP_UNKNOWN. */
static fp_expr grown_size(fp_site *s, fp_expr initial, fp_expr going_in, fp_expr coming_out)
{
    fp_expr growth = fp_sub(s->x, coming_out, going_in);

    if (fp_as_symbol(s->x, going_in) == FP_NONE || !fp_depends_on_data(s->x, going_in) ||
        fp_depends_on_data(s->x, growth))
        return FP_UNKNOWN;
    return fp_add(s->x, initial, fp_mul(s->x, s->node->extra->bodies[0]->trips, growth));
}

static void yield_carried(fp_site *s, const carried_values *carried, uint32_t index)
{
    const fp_type **invariant = invariant_of(s, carried, index);
    const fp_type *in = fp_body_input(carried->body, carried->input + index)->type;
    const fp_type *out = output_type(carried->body, carried->output + index);
    fp_type initial = initial_type(s, carried, index);

    if (!invariant || !*invariant)
        return;

    fp_type last = **invariant;

    for (int i = 0; last.container == FP_TENSOR && i < last.rank; i++)
        if (last.dims[i] == FP_UNKNOWN)
            last.dims[i] = grown_size(s, fp_dim(&initial, i), fp_dim(in, i), fp_dim(out, i));
    if (last.container == FP_SEQUENCE && last.length == FP_UNKNOWN)
        last.length = grown_size(s, initial.length, in->length, out->length);
    if (carried->batched)
        fp_insert_dim(&last, 0, fp_dim(fp_in(s, carried->operand + index), 0));
    fp_yield(s, index, &last);
}

/* One item from each trip, stacked along a new axis. */
static fp_type stacked(fp_site *s, const fp_type *item, int64_t axis, fp_expr trips)
{
    fp_type result = fp_like(item, item->dtype);
    int position = item->rank == FP_RANK_UNKNOWN ? -1 : fp_axis(s, axis, item->rank + 1);

    if (position >= 0)
        fp_insert_dim(&result, position, trips);
    return result;
}

/* The operands of a Loop, and the inputs of its body. */
enum { TRIPS, CONDITION, FIRST_CARRIED };

static fp_expr loop_trips(fp_site *s, const fp_graph *body)
{
    fp_expr enters = fp_given(s, CONDITION) ? fp_in_value(s, CONDITION, 0) : FP_ONE;
    fp_expr repeats = fp_whole_value(s->x, fp_element_of(fp_body_output(body, 0), 0));

    if (enters == FP_NOUGHT)
        return FP_NOUGHT;
    if (repeats == FP_ONE && fp_is_known(enters) && fp_given(s, TRIPS))
        return fp_mul(s->x, enters, fp_positive_part(s, fp_in_size(s, TRIPS, 0, FP_NO_AXIS)));

    const fp_tensor *named = fp_result(s, 0);

    return fp_tensor_symbol(s, named ? named : fp_body_input(body, TRIPS), "trips");
}

/* With no trip to go by, ONNX Runtime takes the numbers that it knows ahead, and 0 for the rest. */
static fp_type item_of_any_loop(fp_site *s, const fp_tensor *output, fp_expr trips)
{
    fp_type item = output ? *output->type : fp_unknown_type;
    int64_t number;

    if (!output || fp_at_least(s, trips, FP_ONE) || (trips != FP_NOUGHT && fp_may_assume(s)))
        return item;
    if (!output->declared || output->declared->rank != item.rank)
        item.rank = FP_RANK_UNKNOWN;
    for (int i = 0; i < item.rank; i++) {
        fp_expr stated = output->declared->dims[i], *size = &item.dims[i];

        if (!fp_as_int(s->x, stated, &number) && !fp_as_int(s->x, *size, &number))
            *size = fp_mul(s->x, *size, fp_less(s, FP_NOUGHT, trips));
        else if (stated != *size)
            *size = FP_UNKNOWN;
    }
    return item;
}

static void feed_scalar(fp_site *s, fp_tensor *input, fp_dtype dtype)
{
    /* Some exporters declare these as lists of one. */
    bool listed = input->declared && input->declared->rank == 1;

    fp_feed(s, input, &(fp_type){.dtype = dtype, .rank = listed, .dims = {FP_ONE}});
}

void fp_shape_loop(fp_site *s)
{
    static const fp_expr truth = FP_ONE;
    static const fp_values is_true = {.count = 1, .ints = &truth};
    uint32_t operands = s->node->operand_count;
    carried_values carried = {
        .body = fp_body(s, 0),
        .count = operands > FIRST_CARRIED ? operands - FIRST_CARRIED : 0,
        .operand = FIRST_CARRIED,
        .input = FIRST_CARRIED,
        .output = 1,
    };
    fp_graph *body = carried.body;

    if (!body)
        return;
    if (body->inputs.count != FIRST_CARRIED + carried.count) {
        fp_misfit(s, "its body has %u inputs, and needs %u", body->inputs.count,
                  FIRST_CARRIED + carried.count);
        return;
    }
    feed_scalar(s, fp_body_input(body, TRIPS), FP_DTYPE_I64);
    feed_scalar(s, fp_body_input(body, CONDITION), FP_DTYPE_BOOL);
    fp_body_input(body, CONDITION)->values = &is_true;
    infer_until_stable(s, &carried);
    body->trips = loop_trips(s, body);
    body->may_not_run = !fp_at_least(s, body->trips, FP_ONE);
    for (uint32_t i = 0; i < carried.count; i++)
        yield_carried(s, &carried, i);
    for (uint32_t i = carried.count; i < s->node->output_count; i++) {
        fp_type item = item_of_any_loop(s, fp_body_output(body, carried.output + i), body->trips);
        fp_type result = stacked(s, &item, 0, body->trips);

        fp_yield(s, i, &result);
    }
}

/* Gives the body one step of each scanned operand, and returns the number of steps. */
static fp_expr feed_steps(fp_site *s, const carried_values *carried)
{
    const fp_scan_params *params = s->node->params;
    fp_expr steps = FP_UNKNOWN;

    for (uint32_t i = carried->count; i < carried->body->inputs.count; i++) {
        fp_type step = initial_type(s, carried, i);
        int axis = fp_axis(s, fp_int_at(params->scan_input_axes, i - carried->count, 0), step.rank);

        if (axis >= 0)
            steps = fp_agree(s, steps, step.dims[axis], "lengths to scan");
        fp_remove_dim(&step, axis);
        fp_feed(s, fp_body_input(carried->body, i), &step);
    }
    if (steps != FP_UNKNOWN)
        return steps;
    return fp_tensor_symbol(s, fp_body_input(carried->body, carried->count), "trips");
}

void fp_shape_scan(fp_site *s)
{
    const fp_scan_params *params = s->node->params;
    fp_graph *body = fp_body(s, 0);

    if (!body)
        return;

    uint32_t inputs = body->inputs.count, operands = s->node->operand_count;

    /* The batched form of opset 8 has the sequences' lengths as its first operand. */
    if (params->num_scan_inputs < 1 || params->num_scan_inputs > inputs ||
        (operands != inputs && operands != inputs + params->batched)) {
        fp_misfit(s, "its body's %u inputs do not match its %u operands", inputs, operands);
        return;
    }

    carried_values carried = {
        .body = body,
        .count = inputs - (uint32_t)params->num_scan_inputs,
        .operand = operands - inputs,
        .batched = params->batched,
    };
    fp_expr steps = feed_steps(s, &carried);
    fp_expr batch = params->batched ? fp_dim(fp_in(s, operands - 1), 0) : FP_ONE;

    infer_until_stable(s, &carried);
    body->trips = steps;
    for (uint32_t i = 0; i < carried.count; i++)
        yield_carried(s, &carried, i);
    for (uint32_t i = carried.count; i < s->node->output_count; i++) {
        int64_t axis = fp_int_at(params->scan_output_axes, i - carried.count, 0);
        fp_type result = stacked(s, output_type(body, i), axis, steps);

        if (params->batched)
            fp_insert_dim(&result, 0, batch);
        fp_yield(s, i, &result);
    }
    body->trips = fp_mul(s->x, batch, steps);
}

void fp_shape_sequence_map(fp_site *s)
{
    fp_graph *body = fp_body(s, 0);
    fp_expr length = FP_UNKNOWN;

    if (!body)
        return;
    for (uint32_t i = 0; i < body->inputs.count; i++) {
        const fp_type *operand = fp_in(s, i);
        fp_type item = fp_like(operand, operand->dtype);

        if (operand->container == FP_SEQUENCE)
            length = fp_agree(s, length, operand->length, "lengths of the sequences");
        fp_feed(s, fp_body_input(body, i), &item);
    }
    if (length == FP_UNKNOWN && fp_body_input(body, 0))
        length = fp_tensor_symbol(s, fp_body_input(body, 0), "trips");
    fp_infer_body(s, body, false);
    body->trips = length;
    for (uint32_t i = 0; i < s->node->output_count; i++) {
        fp_type item = across_trips(s, output_type(body, i), fp_in(s, 0));
        fp_type sequence = fp_sequence_of(&item, length);

        fp_yield(s, i, &sequence);
    }
}
