/* A plan's running order in the caller's own nodes. Where the planner has looked through a node, or
 * taken it for a constant, that node runs just before the first step that needs it. */
#include "api/call.h"
#include "api/kernels.h"
#include "report/plan.h"

typedef struct {
    const fp_plan *plan;
    const fp_graph *source;
    fp_arena *scratch;
    bool *is_made; /* by tensor */
    fp_id_vec stack;
} lister;

static uint32_t stand_in(const lister *l, uint32_t tensor)
{
    uint32_t other = tensor == FP_NONE ? FP_NONE : l->plan->fusion.canonical.same_as[tensor];
    const fp_tensor *tensors = l->source->tensors.items;

    return other != FP_NONE && tensors[tensor].role == FP_ROLE_RESULT &&
                   tensors[other].role != FP_ROLE_LITERAL &&
                   tensors[other].type == tensors[tensor].type
               ? other
               : tensor;
}

/* The node that has yet to make it, or FP_NONE. */
static uint32_t missing_maker(const lister *l, uint32_t tensor)
{
    return tensor == FP_NONE || l->is_made[tensor] ? FP_NONE
                                                   : l->source->tensors.items[tensor].producer;
}

static fp_status add_node(lister *l, uint32_t id)
{
    const fp_model *model = l->plan->source;
    const fp_node *node = &l->source->nodes.items[id];
    fp_arena *arena = &l->plan->model->arena;
    uint32_t count = model->is_built ? node->operand_count : 0;
    fp_value *operands = FP_NEW(arena, fp_value, count);
    fp_step step = {sizeof step, FP_NO_FUSION, model->is_built ? model->node_ids[id] : id, operands,
                    count};

    FP_TRY_ALLOC(operands);
    for (uint32_t slot = 0; slot < count; slot++)
        operands[slot] = stand_in(l, node->inputs[slot]);
    for (uint32_t slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] != FP_NONE)
            l->is_made[node->outputs[slot]] = true;
    return FP_PUSH(arena, &l->plan->steps->all, step);
}

/* Adds the node, after those that its operands lack. */
static fp_status run_node(lister *l, uint32_t id)
{
    if (id != FP_NONE)
        FP_TRY(FP_PUSH(l->scratch, &l->stack, id));
    while (l->stack.count > 0) {
        const fp_node *node = &l->source->nodes.items[l->stack.items[l->stack.count - 1]];
        bool reads_shapes = node->op == FP_OP_SHAPE || node->op == FP_OP_SIZE;
        uint32_t first = FP_NONE;

        for (uint32_t slot = 0; slot < node->input_count && first == FP_NONE && !reads_shapes;
             slot++)
            first = missing_maker(l, stand_in(l, node->inputs[slot]));
        FP_TRY(first == FP_NONE ? add_node(l, l->stack.items[--l->stack.count])
                                : FP_PUSH(l->scratch, &l->stack, first));
    }
    return FP_OK;
}

static fp_status run_fusion(lister *l, size_t index, const fp_candidate *chosen, fp_error *error)
{
    fp_fusion fusion = {sizeof fusion};
    fp_boundary boundary = {0};

    FP_TRY(fp_plan_get_fusion(l->plan, index, &fusion, error));
    FP_TRY(fp_candidate_boundary(&l->plan->fusion, chosen, l->scratch, &boundary));
    for (size_t i = 0; i < fusion.operand_count; i++)
        FP_TRY(run_node(l, missing_maker(l, fusion.operands[i])));
    for (uint32_t i = 0; i < boundary.outputs.count; i++)
        l->is_made[boundary.outputs.items[i]] = true;
    return FP_PUSH(&l->plan->model->arena, &l->plan->steps->all,
                   ((fp_step){sizeof(fp_step), index}));
}

static fp_status list_steps(lister *l, fp_error *error)
{
    const fp_fusion_plan *plan = &l->plan->fusion;
    uint32_t *index_of = fp_new_ids(l->scratch, plan->candidate_count);

    l->is_made = FP_NEW(l->scratch, bool, l->source->tensors.count);
    FP_TRY_ALLOC(index_of && l->is_made);
    for (uint32_t i = 0; i < plan->fusions.count; i++)
        index_of[plan->fusions.items[i]] = i;
    for (fp_planned_step step = {0}; fp_next_step_in(plan, 0, &step);) {
        uint32_t original = plan->canonical.survivor[step.nodes.items[0]];
        const fp_node *node = &l->source->nodes.items[original];

        if (step.fusion)
            FP_TRY(run_fusion(l, index_of[step.fusion - plan->candidates], step.fusion, error));
        else if (!fp_output(l->source, node, 0) || !l->is_made[node->outputs[0]])
            FP_TRY(run_node(l, original));
    }
    for (uint32_t i = 0; i < l->source->outputs.count; i++)
        FP_TRY(run_node(l, missing_maker(l, l->source->outputs.items[i])));
    return FP_OK;
}

fp_status fp_plan_count_steps(const fp_plan *plan, size_t *count, fp_error *error)
{
    FP_NEED(plan, error);
    FP_NEED(count, error);
    if (!plan->steps->is_complete) {
        fp_arena scratch = fp_arena_make(&plan->model->arena.allocator);

        plan->steps->all.count = 0;

        fp_status status =
            list_steps(&(lister){plan, plan->fusion.canonical.source, &scratch}, error);

        fp_arena_free(&scratch);
        FP_TRY(fp_finish(status, error));
        plan->steps->is_complete = true;
    }
    *count = plan->steps->all.count;
    return FP_OK;
}

fp_status fp_plan_get_step(const fp_plan *plan, size_t index, fp_step *step, fp_error *error)
{
    size_t count;

    FP_NEED(step, error);
    FP_TRY(fp_plan_count_steps(plan, &count, error));
    if (index >= count)
        return fp_fail(error, FP_ERR_ARGUMENT, "there is no step %zu: the plan has %zu", index,
                       count);
    return fp_copy_result(&plan->steps->all.items[index], sizeof *step, step, error);
}
