/* Views and transposes: one spelling for each, and one node for a chain. */
#include "passes/canonical/draft.h"

#include "ir/build.h"
#include "ir/operand.h"

/* How many views back a transpose looks for a shape that it could act on directly. */
enum { MAX_VIEWS_BACK = 4 };

static bool has_shape(const fp_draft *draft, uint32_t tensor)
{
    return fp_has_shape(fp_draft_type(draft, tensor)) &&
           fp_has_shape(fp_draft_proven(draft, tensor));
}

/* Whether a view or transpose is all known ahead. A shape computed from data has to stay an edge.
 */
static bool is_settled(const fp_draft *draft, const fp_node *node)
{
    const fp_tensor *shape = fp_input(draft->graph, node, 1);

    return fp_output(draft->graph, node, 0) && !node->is_placed &&
           (!shape || fp_is_folded(shape)) && has_shape(draft, node->inputs[0]) &&
           has_shape(draft, node->outputs[0]);
}

/* The node that makes `tensor`, if it is of that kind and settled. */
static uint32_t made_by(const fp_draft *draft, uint32_t tensor, fp_op op)
{
    uint32_t id = draft->graph->tensors.items[tensor].producer;

    if (id == FP_NONE || draft->graph->nodes.items[id].op != op)
        return FP_NONE;
    return is_settled(draft, &draft->graph->nodes.items[id]) ? id : FP_NONE;
}

static fp_status respell(fp_draft *draft, uint32_t id, fp_op op, const void *params,
                         fp_ids operands)
{
    fp_node *node = &draft->graph->nodes.items[id];

    node->op = (uint16_t)op;
    node->params = fp_intern_params(draft->model, op, params);
    node->inputs =
        fp_arena_copy(&draft->model->arena, operands.items, operands.count, sizeof(uint32_t));
    node->operand_count = node->input_count = operands.count;
    return fp_arena_status(&draft->model->arena);
}

/* The first operand of `skipped`, whose work `id` takes over. */
static uint32_t bypass(fp_draft *draft, uint32_t id, uint32_t skipped)
{
    if (draft->heir[skipped] == FP_NONE)
        draft->heir[skipped] = id;
    return draft->graph->nodes.items[skipped].inputs[0];
}

static fp_status spell_transpose(fp_draft *draft, uint32_t id, uint32_t operand, const int *perm)
{
    uint32_t inner = made_by(draft, operand, FP_OP_TRANSPOSE);
    int rank = fp_draft_type(draft, operand)->rank;
    int inner_perm[FP_MAX_RANK];
    int64_t composed[FP_MAX_RANK];
    bool composes = inner != FP_NONE &&
                    fp_permutation(draft->graph, &draft->graph->nodes.items[inner], inner_perm);

    for (int i = 0; i < rank; i++)
        composed[i] = composes ? inner_perm[perm[i]] : perm[i];
    if (composes)
        operand = bypass(draft, id, inner);
    return respell(draft, id, FP_OP_TRANSPOSE, &(fp_transpose_params){{composed, (size_t)rank}},
                   (fp_ids){&operand, 1});
}

/* When `merged` joins runs of the axes of `fine`: the permutation of those axes that moves the runs
 * as `perm` does, provided that it gives the shape of `result`. */
static bool refine_permutation(fp_exprs *x, const fp_type *fine, const fp_type *merged,
                               const int *perm, const fp_type *result, int *refined)
{
    int starts[FP_MAX_RANK + 1] = {0};
    int count = 0;

    if (fine->rank != result->rank || merged->rank == 0)
        return false;
    for (int axis = 0; axis < merged->rank; axis++) {
        int end = axis == merged->rank - 1 ? fine->rank : starts[axis] + 1;

        while (end <= fine->rank &&
               fp_dims_product(x, fine, starts[axis], end) != merged->dims[axis])
            end++;
        if (end > fine->rank)
            return false;
        starts[axis + 1] = end;
    }
    for (int axis = 0; axis < merged->rank; axis++) {
        for (int from = starts[perm[axis]]; from < starts[perm[axis] + 1]; from++) {
            if (fine->dims[from] != result->dims[count])
                return false;
            refined[count++] = from;
        }
    }
    return true;
}

/* reshape(transpose(reshape(x))) is often one transpose of x: exporters fold the batch axes
 * together, swap the last two, and unfold them again. */
static fp_status unfold_transpose(fp_draft *draft, uint32_t id, uint32_t operand, bool *done)
{
    uint32_t transpose = made_by(draft, operand, FP_OP_TRANSPOSE);
    int perm[FP_MAX_RANK], refined[FP_MAX_RANK] = {0};

    if (transpose == FP_NONE ||
        !fp_permutation(draft->graph, &draft->graph->nodes.items[transpose], perm))
        return FP_OK;

    uint32_t base = draft->graph->nodes.items[transpose].inputs[0];
    const fp_type *merged = fp_draft_proven(draft, base);
    const fp_type *result = fp_draft_proven(draft, draft->graph->nodes.items[id].outputs[0]);

    for (int step = 0; step < MAX_VIEWS_BACK; step++) {
        uint32_t view = made_by(draft, base, FP_OP_RESHAPE);

        if (view == FP_NONE || !fp_op_is(draft->source->nodes.items[view].op, FP_TRAIT_VIEW))
            break;
        /* The source's operand, since the draft's may have skipped the shape that fits. */
        base = fp_draft_resolve(draft, draft->source->nodes.items[view].inputs[0]);
        if (has_shape(draft, base) &&
            refine_permutation(draft->model->exprs, fp_draft_proven(draft, base), merged, perm,
                               result, refined)) {
            uint32_t folded = bypass(draft, id, transpose);

            bypass(draft, transpose, draft->graph->tensors.items[folded].producer);
            *done = true;
            return spell_transpose(draft, id, base, refined);
        }
    }
    return FP_OK;
}

static fp_status add_shape_literal(fp_draft *draft, const fp_type *shape, uint32_t *id)
{
    fp_expr length = FP_SMALL(shape->rank);
    fp_type type = fp_tensor_type(FP_DTYPE_I64, 1, &length);
    fp_values values = {.count = (uint32_t)shape->rank, .ints = shape->dims};
    uint32_t shape_id = fp_pool_intern(draft->scratch, &draft->shapes, shape->dims,
                                       values.count * sizeof *shape->dims);

    if (shape_id == FP_NONE)
        return FP_ERR_NOMEM;
    /* Literals are added in the order of the pool, after the source's tensors. */
    *id = draft->source->tensors.count + shape_id;
    if (*id < draft->graph->tensors.count)
        return FP_OK;
    FP_TRY(fp_add_tensor(draft->model, draft->graph, "", FP_ROLE_LITERAL, &type, id));
    draft->graph->tensors.items[*id].values =
        fp_arena_copy(&draft->model->arena, &values, 1, sizeof values);
    return fp_arena_status(&draft->model->arena);
}

static fp_status spell_view(fp_draft *draft, uint32_t id)
{
    const fp_node *node = &draft->graph->nodes.items[id];
    const fp_type *result = fp_draft_type(draft, node->outputs[0]);
    uint32_t operands[2] = {node->inputs[0]};
    uint32_t inner = made_by(draft, operands[0], FP_OP_RESHAPE);
    bool done = false;

    if (inner != FP_NONE)
        operands[0] = bypass(draft, id, inner);
    FP_TRY(unfold_transpose(draft, id, operands[0], &done));
    if (done)
        return FP_OK;
    FP_TRY(add_shape_literal(draft, result, &operands[1]));
    return respell(draft, id, FP_OP_RESHAPE, &(fp_reshape_params){.allowzero = true},
                   (fp_ids){operands, 2});
}

fp_status fp_compose_layout(fp_draft *draft, uint32_t id)
{
    const fp_node *node = &draft->graph->nodes.items[id];
    bool is_view = fp_op_is(node->op, FP_TRAIT_VIEW);
    int perm[FP_MAX_RANK];

    if ((!is_view && node->op != FP_OP_TRANSPOSE) || !is_settled(draft, node))
        return FP_OK;
    if (is_view)
        return spell_view(draft, id);
    return fp_permutation(draft->graph, node, perm)
               ? spell_transpose(draft, id, node->inputs[0], perm)
               : FP_OK;
}

static bool keeps_order(const fp_draft *draft, const fp_node *node)
{
    const fp_tensor *steps = fp_proven(fp_input(draft->graph, node, 4));
    int64_t values[FP_MAX_RANK];
    int perm[FP_MAX_RANK];

    if (node->op == FP_OP_SLICE) {
        int count = steps ? fp_known_ints(draft->model->exprs, steps, values, FP_MAX_RANK) : 0;

        for (int i = 0; i < count; i++)
            if (values[i] < 0)
                return false;
        return count >= 0;
    }
    if (node->op == FP_OP_TRANSPOSE && fp_permutation(draft->graph, node, perm)) {
        for (int i = 0; i < fp_draft_type(draft, node->inputs[0])->rank; i++)
            if (perm[i] != i)
                return false;
        return true;
    }
    return fp_op_is(node->op, FP_TRAIT_VIEW) || node->op == FP_OP_EXPAND ||
           node->op == FP_OP_TILE || (node->op == FP_OP_CONCAT && node->operand_count == 1);
}

bool fp_is_no_op(const fp_draft *draft, const fp_node *node)
{
    const fp_tensor *operand = fp_input(draft->graph, node, 0);
    const fp_tensor *result = fp_output(draft->graph, node, 0);

    if (!operand || !result || node->is_placed)
        return false;
    if (node->op == FP_OP_IDENTITY)
        return true;
    if (node->op == FP_OP_CAST || node->op == FP_OP_CAST_LIKE)
        return operand->type->dtype == result->type->dtype &&
               result->type->dtype != FP_DTYPE_UNKNOWN;
    if (node->op == FP_OP_DROPOUT)
        return fp_dropout_is_off(draft->model->exprs, draft->graph, node) &&
               !(fp_output(draft->graph, node, 1) && draft->is_read[node->outputs[1]]);
    return operand->type == result->type && fp_proven(operand)->type == fp_proven(result)->type &&
           has_shape(draft, node->outputs[0]) && keeps_order(draft, node);
}
