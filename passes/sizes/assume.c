/* Numbers for the sizes that the user left out. */
#include "passes/sizes/binder.h"

static void mark_batch_sizes(const fp_binder *b, bool *is_batch)
{
    fp_exprs *x = b->model->exprs;
    const fp_graph *graph = b->model->graph;

    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        const fp_type *type = graph->tensors.items[graph->inputs.items[i]].type;

        fp_mark_symbols(x, fp_substitute(x, &b->sizes->subst, fp_dim(type, 0)), is_batch);
    }
}

/* The other maps have operands that do not line up with the result's last axes. */
static bool broadcasts(fp_op op)
{
    return fp_op_is(op, FP_TRAIT_MAP) && op != FP_OP_CAST_LIKE && op != FP_OP_BATCH_NORM &&
           op != FP_OP_QUANTIZE && op != FP_OP_DEQUANTIZE;
}

static void assume_as_result(const fp_binder *b, const bool *is_batch, const fp_type *operand,
                             const fp_type *result)
{
    fp_exprs *x = b->model->exprs;

    for (int back = 1; back <= operand->rank && back <= result->rank; back++) {
        fp_expr size = operand->dims[operand->rank - back];
        fp_expr wanted = result->dims[result->rank - back];

        if (size == wanted || !fp_is_known(size))
            continue;
        size = fp_substitute(x, &b->sizes->subst, size);

        uint32_t symbol = fp_as_symbol(x, size);
        uint64_t number;

        if (symbol != FP_NONE && !is_batch[symbol] && fp_as_count(x, wanted, &number))
            fp_subst_equate(x, &b->sizes->subst, size, wanted);
    }
}

/* The model could not run at FP_ASSUMED_SIZE if that size is broadcast with another number. */
static void assume_broadcast_sizes(const fp_binder *b, const bool *is_batch, const fp_graph *graph)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];
        const fp_tensor *result = broadcasts(node->op) ? fp_output(graph, node, 0) : NULL;

        for (uint32_t slot = 0; result && slot < node->operand_count; slot++) {
            const fp_tensor *operand = fp_input(graph, node, slot);

            if (operand && operand->type != result->type)
                assume_as_result(b, is_batch, operand->type, result->type);
        }
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            assume_broadcast_sizes(b, is_batch, node->extra->bodies[i]);
    }
}

fp_status fp_assume_the_rest(const fp_binder *b, const bool **assumed_symbols)
{
    fp_exprs *x = b->model->exprs;
    uint32_t count = fp_symbol_count(x);
    bool *is_batch = FP_NEW(&b->model->arena, bool, count);
    bool *assumed = FP_NEW(&b->model->arena, bool, count);
    fp_expr *left = FP_NEW(&b->model->arena, fp_expr, count);

    FP_TRY(fp_arena_status(&b->model->arena));
    mark_batch_sizes(b, is_batch);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t value;

        left[i] = fp_substitute(x, &b->sizes->subst, fp_symbol_at(x, i)->expr);
        assumed[i] = !fp_as_count(x, left[i], &value);
    }
    if (count > 0) {
        assume_broadcast_sizes(b, is_batch, b->model->graph);
        fp_assume_one_new_token(b);
    }
    for (uint32_t i = 0; i < count; i++)
        if (left[i] == fp_symbol_at(x, i)->expr)
            fp_subst_equate(x, &b->sizes->subst, left[i],
                            FP_SMALL(is_batch[i] ? FP_ASSUMED_BATCH : FP_ASSUMED_SIZE));
    *assumed_symbols = assumed;
    return FP_OK;
}
