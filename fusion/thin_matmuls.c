/* A linear layer for a few rows, as in decoding, is bound by reading its weights. One kernel takes
 * those that share their input, such as Q, K and V, and what follows them along the rows: a gate, a
 * residual, the next norm. It takes nothing before them but their quantiser, since last digits that
 * changed there would become whole steps. */
#include "fusion/generated.h"
#include "fusion/generic/grow.h"

enum { MOST_ROWS = 23, MAX_SIBLINGS = 4, MAX_MEMBERS = 32, MAX_READERS = 16 };

typedef struct {
    fp_planner *planner;
    const fp_kernel_spec *spec;
    uint32_t nodes[MAX_MEMBERS]; /* ascending: the members, then those that wait to be */
    uint32_t count;
} layer;

static const fp_node *node_at(const fp_planner *planner, uint32_t node)
{
    return &planner->graph->nodes.items[node];
}

static bool has_few_rows(fp_planner *planner, const fp_type *result)
{
    fp_expr rows = FP_ONE;

    for (int axis = 0; axis < result->rank - 1; axis++)
        rows = fp_mul(planner->x, rows,
                      fp_substitute(planner->x, &planner->sizes, result->dims[axis]));
    return fp_proves_le(planner->x, rows, FP_SMALL(MOST_ROWS));
}

static fp_status is_thin(fp_planner *planner, uint32_t id, bool *thin)
{
    const fp_node *node = node_at(planner, id);
    bool is_plain = node->op == FP_OP_MATMUL || node->op == FP_OP_FUSED_LINEAR ||
                    node->op == FP_OP_MATMUL_INTEGER;
    fp_kernel_work work;
    fp_refusal refusal;

    *thin = (is_plain ? fp_input(planner->graph, node, 1)->type->rank == 2
                      : node->op == FP_OP_QMATMUL) &&
            fp_output(planner->graph, node, 0) &&
            has_few_rows(planner, fp_output(planner->graph, node, 0)->type);
    if (!*thin)
        return FP_OK;
    FP_TRY(fp_find_boundary(&planner->flow, (fp_ids){&id, 1}));
    FP_TRY(fp_ask_backend(planner, &planner->flow, &refusal, &work));
    *thin = refusal.reason == FP_ACCEPTED && !work.drawback;
    return FP_OK;
}

static bool has_node(const layer *l, uint32_t node)
{
    return fp_find_id((fp_ids){l->nodes, l->count}, node) != FP_NONE;
}

static bool may_follow(const layer *l, uint32_t node)
{
    const fp_claim *claims = l->planner->generator->claims;

    return fp_op_is(node_at(l->planner, node)->op,
                    FP_TRAIT_MAP | FP_TRAIT_VIEW | FP_TRAIT_ROWS | FP_TRAIT_REDUCE) &&
           ((l->planner->grower->marks[node] & FP_MARK_FUSABLE) ||
            (claims && has_node(l, claims[node].by)));
}

static void add_readers(layer *l, uint32_t node)
{
    fp_ids readers = fp_list(l->planner->flow.dag.consumers, node);

    for (uint32_t i = 0; i < readers.count && i < MAX_READERS && l->count < MAX_MEMBERS; i++)
        if (!has_node(l, readers.items[i]) && may_follow(l, readers.items[i]))
            l->nodes[l->count++] = readers.items[i];
    fp_sort_ids(l->nodes, l->count);
}

static bool is_read_by(const fp_planner *planner, uint32_t node, fp_ids members)
{
    for (uint32_t m = 0; m < members.count; m++)
        if (fp_find_id(fp_list(planner->flow.dag.producers, members.items[m]), node) != FP_NONE)
            return true;
    return false;
}

/* A view that none of them reads is left to those that do. */
static fp_status offer_first(const layer *l, uint32_t count)
{
    uint32_t members[MAX_MEMBERS];
    fp_candidate candidate = {FP_THIN_MATMUL_KIND, NULL, members};

    for (uint32_t m = count; m-- > 0;)
        if (!fp_is_free(&l->planner->pricing, l->nodes[m]) ||
            is_read_by(l->planner, l->nodes[m], fp_members(&candidate)))
            members[candidate.member_count++] = l->nodes[m];
    FP_TRY(fp_assess(l->planner, l->spec, FP_CONVEXITY_STEPS, &candidate));
    return candidate.priced ? fp_add_candidate(l->planner, candidate) : FP_OK;
}

static fp_expr elements_of(const fp_planner *planner, uint32_t node)
{
    return fp_elements(planner->x, planner->graph->tensors.items[fp_result_of(planner, node)].type);
}

/* Offers the products, and then more and more of what follows, wherever that is as large again. */
static fp_status offer_layer(layer l, fp_ids products, uint32_t quantiser)
{
    uint32_t last = products.items[products.count - 1];

    if (quantiser != FP_NONE)
        l.nodes[l.count++] = quantiser;
    for (uint32_t i = 0; i < products.count; i++)
        l.nodes[l.count++] = products.items[i];
    for (uint32_t m = 0; m < l.count; m++) {
        uint32_t node = l.nodes[m];
        bool is_whole = false;

        for (uint32_t i = 0; i < products.count; i++)
            is_whole |= elements_of(l.planner, node) == elements_of(l.planner, products.items[i]);
        if (node >= last && is_whole && !fp_is_free(&l.planner->pricing, node))
            FP_TRY(offer_first(&l, m + 1));
        add_readers(&l, node);
    }
    return FP_OK;
}

static fp_status offer_siblings(layer empty, uint32_t input, fp_ids siblings)
{
    uint32_t maker = empty.planner->graph->tensors.items[input].producer;
    bool is_quantised =
        maker != FP_NONE && node_at(empty.planner, maker)->op == FP_OP_DYNAMIC_QUANTIZE;
    bool go_together = siblings.count > 0 && siblings.count <= MAX_SIBLINGS;

    if (go_together)
        FP_TRY(offer_layer(empty, siblings, is_quantised ? maker : FP_NONE));
    for (uint32_t i = 0; siblings.count > 1 && i < siblings.count; i++)
        FP_TRY(offer_layer(empty, (fp_ids){&siblings.items[i], 1}, FP_NONE));
    return FP_OK;
}

static fp_status offer_all(layer empty, fp_arena *scratch)
{
    const fp_graph *graph = empty.planner->graph;
    uint32_t *input_of = fp_new_ids(scratch, graph->nodes.count);
    fp_lists readers;

    FP_TRY_ALLOC(input_of);
    for (uint32_t node = 0; node < graph->nodes.count; node++) {
        bool thin;

        FP_TRY(is_thin(empty.planner, node, &thin));
        if (thin)
            input_of[node] = graph->nodes.items[node].inputs[0];
    }
    FP_TRY(fp_lists_by_key(scratch, (fp_ids){input_of, graph->nodes.count}, graph->tensors.count,
                           &readers));
    for (uint32_t node = 0; node < graph->nodes.count; node++)
        if (input_of[node] != FP_NONE && fp_list(readers, input_of[node]).items[0] == node)
            FP_TRY(offer_siblings(empty, input_of[node], fp_list(readers, input_of[node])));
    return FP_OK;
}

fp_status fp_offer_thin_matmuls(fp_planner *planner)
{
    layer empty = {planner, fp_target_generated(planner->target, FP_THIN_MATMUL_KIND)};
    fp_arena scratch = fp_arena_make(&planner->arena->allocator);
    fp_status status = empty.spec ? offer_all(empty, &scratch) : FP_OK;

    fp_arena_free(&scratch);
    return status;
}
