/* Copies the user's nodes. They are copied as the source has them, not as the canonical graph does,
 * wherever that costs nothing: the source's spelling is right at every size. */
#include "passes/rewrite/rewriter.h"

/* `like` is a source node, or a canonical one. */
static fp_status copy_node(fp_rewriter *r, fp_scope *scope, const fp_node *like, uint32_t origin,
                           fp_ids after)
{
    fp_id_vec inputs = {FP_NEW(r->scratch, uint32_t, like->input_count), like->operand_count,
                        like->input_count};
    uint32_t *outputs = FP_NEW(r->scratch, uint32_t, like->output_count);
    fp_graph *bodies[2] = {0};

    FP_TRY_ALLOC(inputs.items && outputs);
    for (uint32_t i = 0; i < like->operand_count; i++)
        FP_TRY(fp_need(r, scope, like->inputs[i], &inputs.items[i]));
    FP_TRY(fp_rewrite_bodies(r, scope, like, &inputs, bodies));
    for (uint32_t i = 0; i < like->output_count; i++) {
        outputs[i] = FP_NONE;
        if (like->outputs[i] != FP_NONE)
            FP_TRY(fp_declare(r, scope, like->outputs[i], FP_ROLE_RESULT, &outputs[i]));
    }

    fp_node_spec spec = {
        .op = like->op,
        .name = like->name,
        .label = origin == FP_NONE ? NULL : like->label,
        .params = like->params,
        .operands = {inputs.items, like->operand_count},
        .captured = {inputs.items + like->operand_count, inputs.count - like->operand_count},
        .outputs = {outputs, like->output_count},
        .after = after,
        .bodies = {bodies[0], bodies[1]},
        .in_place = like->in_place,
    };

    FP_TRY(fp_add_node(r->model, scope->graph, &spec, r->error));
    scope->graph->nodes.items[scope->graph->nodes.count - 1].origin =
        origin == FP_NONE ? FP_NONE : like->origin;
    return FP_OK;
}

fp_status fp_copy_original(fp_rewriter *r, fp_scope *scope, uint32_t node, fp_ids after)
{
    return copy_node(r, scope, &r->source->nodes.items[node], node, after);
}

/* Restores the views that a canonical reshape skips: a 0 in the user's shape refers to them. */
static fp_status copy_skipped_views(fp_rewriter *r, fp_scope *scope, const fp_node *view,
                                    uint32_t base)
{
    uint32_t bottom = r->stack.count;

    for (uint32_t t = fp_merged(r, view->inputs[0]);
         t != base && scope->made[t] == FP_NONE &&
         !fp_is_folded(&r->canonical->tensors.items[t]);) {
        uint32_t skipped = r->source->tensors.items[t].producer;

        FP_TRY(FP_PUSH(r->scratch, &r->stack, skipped));
        t = fp_merged(r, r->source->nodes.items[skipped].inputs[0]);
    }
    while (r->stack.count > bottom) {
        uint32_t skipped = r->stack.items[--r->stack.count];

        FP_TRY(fp_copy_original(r, scope, skipped, (fp_ids){0}));
        /* It may be copied again, and node names must not repeat. */
        scope->graph->nodes.items[scope->graph->nodes.count - 1].name = "";
    }
    return FP_OK;
}

fp_status fp_copy_canonical(fp_rewriter *r, fp_scope *scope, uint32_t node, fp_ids after)
{
    uint32_t origin = r->plan->canonical.survivor[node];
    const fp_node *canonical = &r->canonical->nodes.items[node];
    const fp_node *original = &r->source->nodes.items[origin];

    if (canonical->op == FP_OP_TRANSPOSE &&
        (original->op != FP_OP_TRANSPOSE ||
         canonical->inputs[0] != fp_merged(r, original->inputs[0])))
        return copy_node(r, scope, canonical, FP_NONE, after);
    if (canonical->op == FP_OP_RESHAPE)
        FP_TRY(copy_skipped_views(r, scope, original, canonical->inputs[0]));
    return fp_copy_original(r, scope, origin, after);
}
