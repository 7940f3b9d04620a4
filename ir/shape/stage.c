/* Which results need a kernel. Binding sizes must not change the answer. */
#include "ir/nesting.h"
#include "ir/shape/infer.h"
#include "ir/shape/walk.h"

static bool reads_only_a_shape(fp_op op)
{
    return op == FP_OP_SHAPE || op == FP_OP_SIZE || op == FP_OP_SEQUENCE_LENGTH;
}

/* Whether the result's extent is set by a size of data, so that it is small only by luck. */
static bool extent_follows_sizes(const fp_site *s)
{
    const fp_node *node = s->node;
    uint32_t end = node->op == FP_OP_FULL ? 1 : node->operand_count;

    if (fp_op_is(node->op, FP_TRAIT_VIEW) || node->op == FP_OP_CAST_LIKE)
        return false;
    for (uint32_t i = fp_ops[node->op].data_operands; i < end; i++)
        if (fp_given(s, i) && fp_input(s->graph, node, i)->follows_sizes)
            return true;
    return false;
}

static bool bodies_need_a_kernel(const fp_node *node)
{
    for (uint32_t b = 0; b < fp_body_count(node); b++) {
        const fp_graph *body = node->extra->bodies[b];

        for (uint32_t i = 0; i < body->tensors.count; i++)
            if (body->tensors.items[i].stage == FP_STAGE_DATA)
                return true;
    }
    return false;
}

static fp_stage node_stage(const fp_site *s, bool *follows_sizes)
{
    const fp_node *node = s->node;
    fp_stage stage = FP_STAGE_CONSTANT;

    for (uint32_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == FP_NONE)
            continue;

        const fp_tensor *input = &s->graph->tensors.items[node->inputs[i]];

        if (input->stage == FP_STAGE_DATA) {
            *follows_sizes = true;
            return reads_only_a_shape(node->op) ? FP_STAGE_SIZE : FP_STAGE_DATA;
        }
        if (input->stage == FP_STAGE_SIZE)
            stage = FP_STAGE_SIZE;
        *follows_sizes |= input->follows_sizes;
    }
    /* Runtimes keep weights quantised, and expand them on every run. */
    if (node->op == FP_OP_DEQUANTIZE || fp_has_effect(s->x, s->graph, node))
        return FP_STAGE_DATA;
    if (reads_only_a_shape(node->op)) {
        *follows_sizes = false;
        return stage;
    }
    if (stage == FP_STAGE_SIZE && (extent_follows_sizes(s) || bodies_need_a_kernel(node)))
        return FP_STAGE_DATA;
    return stage;
}

/* Exporters wrap even a Shape in a function. */
static bool is_call_for_sizes(const fp_site *s, bool *follows_sizes)
{
    if (s->node->op != FP_OP_CALL || fp_body_count(s->node) == 0 || fp_is_fused_call(s->node))
        return false;

    const fp_graph *body = s->node->extra->bodies[0];
    bool follows = false;

    for (uint32_t i = 0; i < body->outputs.count; i++) {
        const fp_tensor *output = fp_body_output(body, i);

        if (!output || output->stage == FP_STAGE_DATA)
            return false;
        follows |= output->follows_sizes;
    }
    *follows_sizes = follows;
    return !fp_has_effect(s->x, s->graph, s->node);
}

static bool is_small(const fp_site *s, const fp_tensor *result)
{
    uint64_t count;

    return fp_as_count(s->x, fp_elements(s->x, result->type), &count) && count <= FP_MAX_VALUES;
}

/* A size that is a number in the model as it stands is a constant like any other. A later inference
 * may have sizes bound, so it keeps the first answer. */
static bool is_fixed(const fp_site *s, const fp_tensor *result)
{
    const fp_values *values = result->values;
    int64_t number;

    if (s->walk->is_repeat && result->stage != FP_STAGE_CONSTANT)
        return false;
    for (uint32_t i = 0; values && !values->reals && i < values->count; i++)
        if (!values->ints || !fp_as_int(s->x, values->ints[i], &number))
            return false;
    return values != NULL;
}

static bool reads_replaceable(const fp_site *s)
{
    const fp_node *node = s->node;
    uint32_t count = node->op == FP_OP_CAST_LIKE ? 1 : node->input_count;

    for (uint32_t i = 0; i < count && !reads_only_a_shape(node->op); i++)
        if (node->inputs[i] != FP_NONE && s->graph->tensors.items[node->inputs[i]].is_replaceable)
            return true;
    return false;
}

void fp_set_stages(const fp_site *s)
{
    bool follows_sizes = false;
    fp_stage stage = node_stage(s, &follows_sizes);

    if (stage == FP_STAGE_DATA && is_call_for_sizes(s, &follows_sizes))
        stage = FP_STAGE_SIZE;
    /* A node runs as a whole, so its results share a stage. */
    for (uint32_t i = 0; stage == FP_STAGE_SIZE && i < s->node->output_count; i++)
        if (fp_result(s, i) && !reads_only_a_shape(s->node->op) && !is_small(s, fp_result(s, i)))
            stage = FP_STAGE_DATA;
    if (stage == FP_STAGE_SIZE && s->node->output_count == 1 && fp_result(s, 0) &&
        is_fixed(s, fp_result(s, 0)))
        stage = FP_STAGE_CONSTANT;
    for (uint32_t i = 0; i < s->node->output_count; i++) {
        fp_tensor *result = fp_result(s, i);

        if (result) {
            result->stage = (uint8_t)stage;
            result->follows_sizes = stage == FP_STAGE_SIZE && follows_sizes;
            result->is_replaceable = stage != FP_STAGE_DATA && reads_replaceable(s);
        }
    }
}

void fp_infer_stages(fp_model *model, fp_graph *graph, uint32_t node)
{
    fp_walk walk = {.is_repeat = true};
    fp_site site = {.model = model, .x = model->exprs, .graph = graph, .walk = &walk};

    site.node = &graph->nodes.items[node];
    fp_set_stages(&site);
}
