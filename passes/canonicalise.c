#include "passes/canonicalise.h"

#include "ir/operand.h"
#include "passes/canonical/draft.h"

static bool follows_from_input_sizes(const fp_exprs *x, const fp_expr *sizes, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!fp_is_known(sizes[i]) || fp_depends_on_data(x, sizes[i]))
            return false;
    return true;
}

/* A size that depends on data keeps its nodes: they are what orders its readers after that data. */
static bool folds(const fp_draft *draft, const fp_node *node)
{
    const fp_exprs *x = draft->model->exprs;
    bool values_known = true, inputs_folded = true;

    for (uint32_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == FP_NONE)
            continue;

        const fp_tensor *output = &draft->graph->tensors.items[node->outputs[i]];
        const fp_values *values = fp_proven(output)->values;

        if (output->stage == FP_STAGE_DATA)
            return false;
        values_known &=
            values && (values->reals ||
                       (values->ints && follows_from_input_sizes(x, values->ints, values->count)));
    }
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] != FP_NONE)
            inputs_folded &= fp_is_folded(&draft->graph->tensors.items[node->inputs[i]]);
    return node->output_count > 0 && (values_known || inputs_folded);
}

static fp_status fold(fp_draft *draft, uint32_t id, bool merged)
{
    const fp_node *node = &draft->graph->nodes.items[id];

    draft->fate[id] = FP_FATE_FOLDED;
    draft->heir[id] = FP_NONE;
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == FP_NONE)
            continue;

        fp_tensor *output = &draft->graph->tensors.items[node->outputs[i]];

        output->role = FP_ROLE_FOLDED;
        output->producer = FP_NONE;
        if (output->stage == FP_STAGE_DATA)
            output->stage = FP_STAGE_CONSTANT;
        /* A Constant node's payload is on its literal. */
        if (node->op == FP_OP_CONSTANT || node->op == FP_OP_IDENTITY)
            output->payload = fp_input(draft->graph, node, 0)->payload;
        if (!merged)
            FP_TRY(fp_merge_value(draft, node->outputs[i]));
    }
    return FP_OK;
}

static fp_status resolve_inputs(fp_draft *draft, fp_node *node)
{
    uint32_t *copy = NULL;

    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t tensor = fp_draft_resolve(draft, node->inputs[i]);

        if (tensor == node->inputs[i])
            continue;
        if (!copy) {
            copy =
                fp_arena_copy(&draft->model->arena, node->inputs, node->input_count, sizeof *copy);
            FP_TRY_ALLOC(copy);
            node->inputs = copy;
        }
        copy[i] = tensor;
    }
    return FP_OK;
}

/* What a node's scope decides for it. A body folds with the node that owns it. */
static fp_fate fate_by_scope(const fp_draft *draft, uint32_t id)
{
    const fp_graph *source = draft->source;
    uint32_t host = fp_host_of(source, id);

    if (host > 0 && fp_scope_at(source, host)->state == FP_SCOPE_CLOSED)
        return FP_FATE_CLOSED;
    if (fp_body_is(source, &source->nodes.items[id], 0, FP_SCOPE_INLINED))
        return FP_FATE_INLINED;
    return host > 0 && draft->fate[fp_scope_at(source, host)->owner] == FP_FATE_FOLDED
               ? FP_FATE_FOLDED
               : FP_FATE_KEPT;
}

static fp_status simplify_node(fp_draft *draft, uint32_t id)
{
    fp_node *node = &draft->graph->nodes.items[id];
    bool merged = false;

    draft->fate[id] = (uint8_t)fate_by_scope(draft, id);
    if (draft->fate[id] != FP_FATE_KEPT)
        return draft->fate[id] == FP_FATE_FOLDED ? fold(draft, id, true) : FP_OK;
    FP_TRY(resolve_inputs(draft, node));
    for (uint32_t i = 0; i < fp_body_count(node); i++)
        if (fp_body_is(draft->source, node, i, FP_SCOPE_OPEN))
            FP_TRY(fp_merge_captures(draft, fp_inner_scope(draft->source, node, i)));

    bool folded = folds(draft, node);
    bool stays = draft->mutates;

    for (uint32_t i = 0; i < node->output_count; i++)
        stays |= node->outputs[i] != FP_NONE && draft->is_handed_over[node->outputs[i]];
    if (stays && !draft->mutates && !folded)
        return fp_compose_layout(draft, id);
    if (stays)
        return folded ? fold(draft, id, true) : FP_OK;
    if (!folded) {
        FP_TRY(fp_compose_layout(draft, id));
        if (fp_is_no_op(draft, node)) {
            draft->fate[id] = FP_FATE_NO_OP;
            draft->same_as[node->outputs[0]] = node->inputs[0];
            return FP_OK;
        }
    }
    if (!fp_has_effect(draft->model->exprs, draft->graph, node))
        FP_TRY(fp_merge_node(draft, id, &merged));
    return folded ? fold(draft, id, merged) : FP_OK;
}

static void survey(fp_draft *draft)
{
    const fp_graph *source = draft->source;

    for (uint32_t n = 0; n < source->nodes.count; n++) {
        const fp_node *node = &source->nodes.items[n];
        const fp_tensor *first = fp_output(source, node, 0);

        draft->mutates |= node->in_place || fp_runs_after(node).count > 0;
        for (uint32_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i] == FP_NONE)
                continue;
            draft->is_read[node->inputs[i]] = true;
            draft->is_data[node->inputs[i]] |=
                i < fp_ops[node->op].data_operands && first && first->stage == FP_STAGE_DATA;
        }
    }
    for (uint32_t i = 0; i < source->outputs.count; i++) {
        draft->is_read[source->outputs.items[i]] = true;
        draft->is_handed_over[source->outputs.items[i]] = draft->model->is_vouched_for;
    }
    for (uint32_t s = 1; s < fp_scope_count(source); s++)
        for (uint32_t i = 0; i < fp_scope_at(source, s)->outputs.count; i++)
            draft->is_read[fp_scope_at(source, s)->outputs.items[i]] = true;
}

static fp_status start_draft(fp_draft *draft)
{
    const fp_graph *source = draft->source;
    fp_arena *arena = &draft->model->arena;

    *draft->graph = *source;
    FP_TRY(FP_VEC_DETACH(draft->scratch, &draft->graph->nodes));
    FP_TRY(FP_VEC_DETACH(arena, &draft->graph->tensors));
    FP_TRY(FP_VEC_DETACH(arena, &draft->graph->outputs));
    draft->same_as = fp_new_ids(arena, source->tensors.count);
    draft->heir = fp_new_ids(draft->scratch, source->nodes.count);
    draft->is_read = FP_NEW(draft->scratch, bool, source->tensors.count);
    draft->is_handed_over = FP_NEW(draft->scratch, bool, source->tensors.count);
    draft->is_data = FP_NEW(draft->scratch, bool, source->tensors.count);
    draft->fate = FP_NEW(arena, uint8_t, source->nodes.count);
    draft->anchored = fp_new_ids(draft->scratch, source->tensors.count);
    FP_TRY(fp_arena_status(draft->scratch));
    return fp_arena_status(arena);
}

/* What a graph computes does not depend on where its elements lie, so patterns never see that. */
static fp_status hide_strides(fp_draft *draft)
{
    for (uint32_t t = 0; t < draft->graph->tensors.count; t++) {
        fp_tensor *tensor = &draft->graph->tensors.items[t];

        if (!tensor->type->has_strides)
            continue;

        fp_type dense = *tensor->type;

        dense.has_strides = false;
        tensor->declared = tensor->type;
        tensor->type = fp_intern_type(draft->model, &dense);
        tensor->hides_strides = true;
    }
    return fp_arena_status(&draft->model->arena);
}

static fp_status simplify(fp_draft *draft, fp_canonical *canonical)
{
    const fp_graph *source = draft->source;
    fp_id_vec *outputs = &draft->graph->outputs;

    FP_TRY(start_draft(draft));
    FP_TRY(hide_strides(draft));
    survey(draft);
    for (uint32_t t = 0; t < source->tensors.count && !draft->mutates; t++)
        if (fp_is_folded(&source->tensors.items[t]))
            FP_TRY(fp_merge_value(draft, t));
    for (uint32_t i = 0; i < source->nodes.count; i++)
        FP_TRY(simplify_node(draft, source->order[i]));
    for (uint32_t i = 0; i < outputs->count; i++)
        outputs->items[i] = fp_draft_resolve(draft, outputs->items[i]);
    if (source->nesting && !draft->mutates)
        FP_TRY(fp_trim_owners(draft));
    FP_TRY(fp_order_nodes(draft, canonical));
    return fp_arena_status(&draft->model->arena);
}

fp_status fp_canonicalise(const fp_model *source, fp_canonical *canonical)
{
    fp_model *model = fp_model_fork(source);

    FP_TRY_ALLOC(model);
    *canonical = (fp_canonical){.model = model, .source = source->graph};

    fp_arena scratch = fp_arena_make(&model->arena.allocator);
    fp_draft draft = {
        .model = model,
        .scratch = &scratch,
        .source = source->graph,
        .graph = model->graph,
    };
    fp_status status = simplify(&draft, canonical);

    fp_arena_free(&scratch);
    if (status != FP_OK)
        fp_model_release(model);
    return status;
}
