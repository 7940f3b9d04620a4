/* Rules for nodes that run a body at most once. */
#include "ir/shape/control.h"

#include "ir/shape/values.h"
#include "ir/shape/walk.h"

fp_graph *fp_body(fp_site *s, uint32_t index)
{
    if (index < fp_body_count(s->node))
        return s->node->extra->bodies[index];
    fp_misfit(s, "it lacks a body");
    return NULL;
}

fp_tensor *fp_body_input(const fp_graph *body, uint32_t index)
{
    return index < body->inputs.count ? &body->tensors.items[body->inputs.items[index]] : NULL;
}

const fp_tensor *fp_body_output(const fp_graph *body, uint32_t index)
{
    bool given = index < body->outputs.count && body->outputs.items[index] != FP_NONE;

    return given ? &body->tensors.items[body->outputs.items[index]] : NULL;
}

void fp_feed(fp_site *s, fp_tensor *input, const fp_type *type)
{
    if (!input)
        return;
    fp_pass_on(input, NULL);
    if (type->rank == FP_RANK_UNKNOWN && type->dtype == FP_DTYPE_UNKNOWN && input->declared) {
        type = fp_hint_of(s, input);
        s->walk->has_assumed = true;
    }
    input->type = fp_settle(s, type);
    fp_name_sizes(s, input, FP_SYMBOL_DATA);
}

/* For a body whose inputs, if it has any, no operand supplies. */
static void infer_alone(fp_site *s, fp_graph *body, bool certain)
{
    for (uint32_t i = 0; i < body->inputs.count; i++)
        fp_feed(s, fp_body_input(body, i), &fp_unknown_type);
    fp_infer_body(s, body, certain);
}

void fp_shape_opaque(fp_site *s)
{
    for (uint32_t i = 0; i < fp_body_count(s->node); i++)
        infer_alone(s, fp_body(s, i), false);
}

static void yield_outputs_of(fp_site *s, const fp_graph *body)
{
    for (uint32_t i = 0; i < s->node->output_count; i++)
        if (fp_result(s, i))
            fp_pass_on(fp_result(s, i), fp_body_output(body, i));
}

void fp_shape_call(fp_site *s)
{
    fp_graph *body = fp_body(s, 0);

    if (!body)
        return;
    for (uint32_t i = 0; i < body->inputs.count; i++)
        fp_pass_on(fp_body_input(body, i), fp_input(s->graph, s->node, i));
    fp_infer_body(s, body, true);
    yield_outputs_of(s, body);
}

int fp_known_branch(fp_exprs *x, fp_subst *sizes, const fp_graph *graph, const fp_node *node)
{
    const fp_tensor *operand = fp_input(graph, node, 0);
    const fp_values *values = operand ? operand->values : NULL;
    fp_expr condition = values && values->ints && values->count == 1 ? values->ints[0] : FP_UNKNOWN;
    int64_t number;

    return fp_as_int(x, sizes ? fp_substitute(x, sizes, condition) : condition, &number)
               ? number == 0
               : -1;
}

static fp_element either_element(fp_site *s, const fp_cursor *position, const void *context)
{
    const fp_tensor *const *branches = context;
    fp_expr then = fp_whole_value(s->x, fp_element_of(branches[0], position->index));
    fp_expr otherwise = fp_whole_value(s->x, fp_element_of(branches[1], position->index));

    return fp_whole_element(fp_choose(s->x, fp_in_value(s, 0, 0), then, otherwise));
}

static void yield_either(fp_site *s, uint32_t slot, const fp_tensor *const branches[2])
{
    const fp_type *then = branches[0]->type, *otherwise = branches[1]->type;
    fp_type result = fp_join(then, otherwise);

    /* A condition on sizes picks between sizes. One that a branch found in its data is another
     * matter: nothing outside may rely on it. */
    for (int i = 0; result.container == FP_TENSOR && i < result.rank; i++)
        if (!fp_depends_on_data(s->x, then->dims[i]) &&
            !fp_depends_on_data(s->x, otherwise->dims[i]))
            result.dims[i] =
                fp_choose(s->x, fp_in_value(s, 0, 0), then->dims[i], otherwise->dims[i]);
    fp_yield(s, slot, &result);
    if (fp_dtype_is_integral(result.dtype) && fp_same_shape(then, otherwise))
        fp_yield_elements(s, slot, either_element, branches);
}

void fp_shape_if(fp_site *s)
{
    fp_graph *bodies[] = {fp_body(s, 0), fp_body(s, 1)};
    int taken = fp_known_branch(s->x, NULL, s->graph, s->node);

    for (int i = 0; i < 2; i++) {
        fp_findings before = s->walk->findings;

        if (!bodies[i])
            return;
        infer_alone(s, bodies[i], taken == i);
        /* A branch is often not taken just because its operands would not fit. */
        bodies[i]->has_misfit = s->walk->findings.misfits.count > before.misfits.count;
        bodies[i]->cannot_run = taken == !i && bodies[i]->has_misfit;
        if (taken == !i)
            s->walk->findings = before;
    }
    if (taken >= 0) {
        yield_outputs_of(s, bodies[taken]);
        return;
    }
    for (uint32_t i = 0; i < s->node->output_count; i++) {
        const fp_tensor *branches[] = {fp_body_output(bodies[0], i), fp_body_output(bodies[1], i)};

        if (branches[0] && branches[1])
            yield_either(s, i, branches);
    }
}

fp_expr fp_trip_count(fp_model *model, const fp_node *node)
{
    if (fp_body_count(node) == 0)
        return FP_UNKNOWN;
    return fp_substitute(model->exprs, &model->facts, node->extra->bodies[0]->trips);
}
