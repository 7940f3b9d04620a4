/* Shows the planner a form as the kernels that costing the written model will find. */
#include "backends/onnxruntime/forms/form.h"
#include "ir/model.h"

/* A step that reads no data is folded by the runtime. */
static bool is_kernel(const fp_graph *graph, const fp_form_step *step)
{
    for (uint32_t slot = 0; slot < step->operand_count; slot++) {
        const fp_form_operand *operand = &step->operands[slot];

        if (operand->source == FP_FROM_TENSOR &&
            graph->tensors.items[operand->index].stage == FP_STAGE_DATA)
            return true;
    }
    return false;
}

/* Only the types of its tensors matter, so the form's result stands in for all of them. */
static fp_fused_node kernel_of(fp_arena *arena, const fp_form *form, const fp_form_step *step)
{
    uint32_t count = step->operand_count, inputs[FP_MAX_FORM_OPERANDS];
    uint32_t outputs[] = {form->result, FP_NONE, FP_NONE, form->sum};
    const fp_type *types[FP_MAX_FORM_OPERANDS + 1];

    for (uint32_t slot = 0; slot < count; slot++) {
        inputs[slot] = step->operands[slot].source == FP_OMITTED ? FP_NONE : form->result;
        types[slot] = step->operands[slot].type;
    }
    types[count] = step->result;
    return (fp_fused_node){
        .node = {.name = "",
                 .label = fp_ops[step->op].name,
                 .params = step->params,
                 .inputs = fp_arena_copy(arena, inputs, count, sizeof *inputs),
                 .outputs = fp_arena_copy(arena, outputs, FP_COUNT_OF(outputs), sizeof *outputs),
                 .operand_count = count,
                 .input_count = count,
                 .output_count = form->sum == FP_NONE ? 1 : FP_SUM_SLOT + 1,
                 .op = (uint16_t)step->op},
        .types = fp_arena_copy(arena, types, count + 1, sizeof *types),
    };
}

fp_status fp_form_proposal(const fp_canonical *canonical, const fp_form *form,
                           const fp_proposal **proposal)
{
    fp_arena *arena = &canonical->model->arena;
    fp_fused_node nodes[FP_MAX_FORM_STEPS];
    fp_proposal made = {.is_exact = true};

    for (uint32_t s = 0; s < form->step_count; s++)
        if (s + 1 == form->step_count || is_kernel(canonical->model->graph, &form->steps[s]))
            nodes[made.node_count++] = kernel_of(arena, form, &form->steps[s]);
    made.nodes = fp_arena_copy(arena, nodes, made.node_count, sizeof *nodes);
    *proposal = fp_arena_copy(arena, &made, 1, sizeof made);
    return fp_arena_status(arena);
}

fp_status fp_check_form(const fp_form_query *query, fp_refusal *refusal,
                        const fp_proposal **written)
{
    fp_form form;

    *refusal = fp_find_form(query, &form);
    FP_TRY(fp_arena_status(&query->canonical->model->arena));
    return refusal->reason == FP_ACCEPTED ? fp_form_proposal(query->canonical, &form, written)
                                          : FP_OK;
}
