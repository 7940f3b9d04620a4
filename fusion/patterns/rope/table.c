#include "fusion/patterns/rope/table.h"

#include <string.h>

#include "fusion/patterns/rope/part.h"

enum { MAX_STEPS_BACK = 24, MAX_STORED_ELEMENTS = 1 << 23 };

/* The claim to prove: in row-major order, each run of `span` elements is followed by its copy. A
 * reshape keeps it true, whatever it does to the axes. */
typedef struct {
    const fp_graph *graph;
    uint32_t tensor;
    int64_t span;
} claim;

static const fp_tensor *tensor_of(const claim *c)
{
    return &c->graph->tensors.items[c->tensor];
}

static bool stored_runs_repeat(fp_exprs *x, const fp_tensor *table, uint64_t span)
{
    uint64_t count, bits = fp_dtype_bits(table->type->dtype);

    if (!fp_as_count(x, fp_elements(x, table->type), &count) || count > MAX_STORED_ELEMENTS ||
        count % (2 * span) != 0)
        return false;

    const fp_payload *payload = table->stage == FP_STAGE_CONSTANT ? table->payload : NULL;
    bool at_hand = payload && payload->bytes && bits % 8 == 0 && payload->size >= count * bits / 8;

    for (uint64_t run = 0; run < count; run += 2 * span) {
        const char *bytes = at_hand ? (const char *)payload->bytes + run * bits / 8 : NULL;
        double first, second;

        if (bytes && memcmp(bytes, bytes + span * bits / 8, span * bits / 8) != 0)
            return false;
        for (uint64_t i = run; !bytes && i < run + span; i++)
            if (!fp_known_element(x, table, i, &first) ||
                !fp_known_element(x, table, i + span, &second) || first != second)
                return false;
    }
    return true;
}

/* The innermost axis that, with those after it, holds just a run and its copy; or -1. */
static int axis_of_copies(fp_exprs *x, const fp_type *type, int64_t span)
{
    for (int axis = type->rank; axis-- > 0;)
        if (fp_dims_product(x, type, axis, type->rank) == fp_int(x, 2 * span))
            return axis;
    return -1;
}

/* Whether the node itself makes the copies: by concat(t, t), or by a tile or expand of one axis. */
static bool makes_copies(fp_exprs *x, const claim *c, const fp_node *node)
{
    const fp_type *from = fp_input(c->graph, node, 0)->type, *to = tensor_of(c)->type;
    int axis = axis_of_copies(x, to, c->span);

    if (node->op == FP_OP_CONCAT ? node->operand_count != 2 || node->inputs[0] != node->inputs[1]
                                 : node->op != FP_OP_TILE && node->op != FP_OP_EXPAND)
        return false;
    return axis >= 0 && from->rank == to->rank &&
           fp_proves_equal(fp_scale(x, 2, from->dims[axis]), to->dims[axis]) &&
           fp_dims_product(x, from, axis, from->rank) == fp_int(x, c->span);
}

/* Whether the node picks, moves or repeats whole rows. */
static bool moves_rows(const fp_match *m, const claim *c, const fp_node *node)
{
    const fp_type *from = fp_input(c->graph, node, 0)->type, *to = tensor_of(c)->type;
    int64_t width = fp_width_of(m->x, to), depth;
    int perm[FP_MAX_RANK];

    if (width == 0 || width % (2 * c->span) != 0 || fp_width_of(m->x, from) != width)
        return false;
    switch (node->op) {
    case FP_OP_SLICE:
        /* It may reverse a row, which then repeats as it did before. */
        return true;
    case FP_OP_INDEX_SELECT:
        return fp_resolve_axis(((const fp_axis_params *)node->params)->axis, from->rank) <
               from->rank - 1;
    case FP_OP_GATHER_ND:
        depth = fp_width_of(m->x, fp_input(c->graph, node, 1)->type);
        return depth > 0 &&
               depth + ((const fp_gather_nd_params *)node->params)->batch_dims < from->rank;
    case FP_OP_TRANSPOSE:
        return fp_permutation(c->graph, node, perm) && perm[from->rank - 1] == from->rank - 1;
    default:
        return node->op == FP_OP_EXPAND || node->op == FP_OP_TILE;
    }
}

/* The operand that the claim passes to, or FP_NONE. */
static uint32_t step_back(const fp_match *m, const claim *c, const fp_node *node)
{
    if (node->op == FP_OP_MUL) {
        bool first_is_scalar = fp_elements(m->x, fp_input(c->graph, node, 0)->type) == FP_ONE;
        const fp_tensor *scalar = fp_input(c->graph, node, !first_is_scalar);

        return fp_elements(m->x, scalar->type) == FP_ONE ? node->inputs[first_is_scalar] : FP_NONE;
    }
    if (node->op == FP_OP_COS || node->op == FP_OP_SIN || node->op == FP_OP_CAST ||
        node->op == FP_OP_CONSTANT || fp_op_is(node->op, FP_TRAIT_VIEW) || moves_rows(m, c, node))
        return node->inputs[0];
    return FP_NONE;
}

bool fp_proves_paired(fp_match *m, uint32_t table, bool interleaved)
{
    claim c = {m->graph, table,
               interleaved ? 1 : fp_width_of(m->x, fp_tensor_at(m, table)->type) / 2};

    for (int step = 0; step < MAX_STEPS_BACK && c.tensor != FP_NONE; step++) {
        /* Only the user's graph still knows how a folded table is made. */
        if (tensor_of(&c)->role == FP_ROLE_FOLDED)
            c.graph = m->source;
        if (tensor_of(&c)->producer == FP_NONE)
            return fp_passes(m, tensor_of(&c), stored_runs_repeat, (uint64_t)c.span);

        const fp_node *node = &c.graph->nodes.items[tensor_of(&c)->producer];

        if (!fp_input(c.graph, node, 0))
            return false;
        if (makes_copies(m->x, &c, node))
            return true;
        c.tensor = step_back(m, &c, node);
    }
    return false;
}
