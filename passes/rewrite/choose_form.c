/* Decides which of a plan's fusions are written as operators. */
#include "backends/onnxruntime/forms/form.h"
#include "ir/model.h"
#include "ir/operand.h"

/* Where a function could be written instead, a form must cost what the plan says. */
static fp_status costs_as_planned(const fp_fusion_plan *plan, const fp_candidate *fusion,
                                  const fp_form *form, bool *agrees)
{
    const fp_proposal *written;
    fp_price price;

    FP_TRY(fp_form_proposal(&plan->canonical, form, &written));
    *agrees = fp_proposal_price(plan, written, &price) && price.flops == fusion->fused.flops &&
              price.bytes_moved == fusion->fused.bytes_moved &&
              price.overhead_ns == fusion->fused.overhead_ns &&
              price.time_ps == fusion->fused.time_ps;
    return FP_OK;
}

static uint32_t is_added(const fp_node *fused, const fp_node *real, uint32_t slot)
{
    return fp_operand(fused, slot) != FP_NONE && fp_operand(real, slot) == FP_NONE;
}

/* How many of the ascending members make a convolution with its batch norm: any Pad, the
 * convolution, then one node for each of a bias, a scale and a shift, or for the last two. */
static uint32_t count_until_folded(const fp_graph *graph, const fp_node *fused, fp_ids members)
{
    uint32_t at = 0;

    while (graph->nodes.items[members.items[at]].op != fused->op)
        at++;

    const fp_node *real = &graph->nodes.items[members.items[at]];

    return at + 1 + is_added(fused, real, FP_CONV_BIAS) + is_added(fused, real, FP_CONV_SCALE) +
           is_added(fused, real, FP_CONV_SHIFT) - is_added(fused, real, FP_CONV_MEAN);
}

/* The form of a folded convolution without its residual and activation, to start a function. */
static fp_status find_folded_start(const fp_fusion_plan *plan, const fp_candidate *fusion,
                                   fp_arena *scratch, fp_form *form, bool *found)
{
    const fp_graph *graph = plan->canonical.model->graph;
    fp_fused_node start = *fusion->proposal->nodes;
    fp_window_params params = *(const fp_window_params *)start.node.params;
    uint32_t *members =
        fp_arena_copy(scratch, fusion->members, fusion->member_count, sizeof *members);
    uint32_t *inputs =
        fp_arena_copy(scratch, start.node.inputs, start.node.input_count, sizeof *inputs);

    FP_TRY_ALLOC(members && inputs);
    fp_sort_ids(members, fusion->member_count);

    uint32_t count =
        count_until_folded(graph, &start.node, (fp_ids){members, fusion->member_count});
    const fp_node *last = &graph->nodes.items[members[count - 1]];

    /* The convolution came with its batch norm, so nothing parts that from the later steps. */
    if (last->op == start.node.op)
        return FP_OK;
    params.activation = FP_OP_OPAQUE;
    params.activation_params = (fp_reals){0};
    params.residual_last = false;
    inputs[FP_CONV_RESIDUAL] = FP_NONE;
    start.node.params = &params;
    start.node.inputs = inputs;
    start.node.outputs = last->outputs;

    fp_candidate part = {fusion->kind, &(fp_proposal){.nodes = &start, 1}, members, count};
    fp_form_query query = {&plan->canonical, plan->target, &part, {last->outputs, 1}};

    *found = fp_find_form(&query, form).reason == FP_ACCEPTED;
    form->starts_function = true;
    return FP_OK;
}

static bool is_folded_convolution(const fp_proposal *proposal)
{
    const fp_node *node = proposal && proposal->node_count == 1 ? &proposal->nodes->node : NULL;

    return node && (node->op == FP_OP_CONV || node->op == FP_OP_CONV_TRANSPOSE) &&
           node->operand_count > FP_CONV_SCALE;
}

fp_status fp_choose_form(const fp_fusion_plan *plan, const fp_candidate *fusion, fp_arena *scratch,
                         const fp_form **chosen)
{
    fp_boundary boundary = {0};
    fp_form form;

    FP_TRY(fp_candidate_boundary(plan, fusion, scratch, &boundary));

    fp_form_query query = {&plan->canonical, plan->target, fusion, FP_IDS(boundary.outputs)};
    bool found = fp_find_form(&query, &form).reason == FP_ACCEPTED;

    if (found && fp_target_writes(plan->target, FP_WRITES_FUNCTION))
        FP_TRY(costs_as_planned(plan, fusion, &form, &found));
    if (!found && is_folded_convolution(fusion->proposal))
        FP_TRY(find_folded_start(plan, fusion, scratch, &form, &found));
    *chosen = found ? fp_arena_copy(scratch, &form, 1, sizeof form) : NULL;
    FP_TRY(fp_arena_status(scratch));
    return fp_arena_status(&plan->canonical.model->arena);
}
