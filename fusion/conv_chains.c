/* Mobile networks are chains of cheap convolutions, with activations, residuals and squeeze-excite
 * between them. A runtime passes over memory for each of those, and changes its layout for some.
 * One kernel takes as long a stretch of such a chain as it can hold, in a layout of its own. */
#include "fusion/generated.h"

enum { MAX_MEMBERS = 64, FEWEST_CONVOLUTIONS = 2 };

static const fp_node *node_at(const fp_planner *planner, uint32_t node)
{
    return &planner->graph->nodes.items[node];
}

static bool is_convolution(const fp_planner *planner, uint32_t node)
{
    return node_at(planner, node)->op == FP_OP_CONV;
}

static bool has_neighbour(const fp_planner *planner, fp_lists edges, uint32_t node, fp_op op)
{
    fp_ids neighbours = fp_list(edges, node);

    for (uint32_t i = 0; i < neighbours.count; i++)
        if (node_at(planner, neighbours.items[i])->op == op)
            return true;
    return false;
}

static bool may_be_link(const fp_planner *planner, uint32_t id)
{
    const fp_node *node = node_at(planner, id);
    const fp_dag *dag = &planner->flow.dag;
    const fp_tensor *result = fp_output(planner->graph, node, 0);
    fp_axes axes;

    /* A runtime makes an integer kernel of what lies between those two. */
    if (!result || planner->generator->obstacles[id] || (planner->banned && planner->banned[id]) ||
        has_neighbour(planner, dag->producers, id, FP_OP_DEQUANTIZE) ||
        has_neighbour(planner, dag->consumers, id, FP_OP_QUANTIZE))
        return false;
    if (node->op == FP_OP_REDUCE_MEAN)
        return fp_input(planner->graph, node, 0)->type->rank == 4 &&
               fp_reduced_axes(planner->x, planner->graph, node, &axes) &&
               axes == fp_axes_from(2, 4);
    return result->type->rank == 4 && result->type->dtype == FP_DTYPE_F32 &&
           (node->op == FP_OP_CONV || node->op == FP_OP_GLOBAL_AVERAGE_POOL ||
            node->op == FP_OP_PAD || fp_op_is(node->op, FP_TRAIT_MAP));
}

/* A chain goes by its first node. A node joins that of its latest producer, unless another producer
 * might follow from the chain. So no path leaves a chain and comes back. */
static uint32_t find_chain(const fp_planner *planner, uint32_t node, const uint32_t *chain_of)
{
    fp_ids producers = fp_list(planner->flow.dag.producers, node);
    uint32_t chain = producers.count ? chain_of[producers.items[producers.count - 1]] : FP_NONE;
    bool may_start = is_convolution(planner, node) || node_at(planner, node)->op == FP_OP_PAD;

    for (uint32_t i = 0; i < producers.count && chain != FP_NONE; i++)
        if (producers.items[i] > chain && chain_of[producers.items[i]] != chain)
            chain = FP_NONE;
    return chain == FP_NONE && may_start ? node : chain;
}

static uint64_t elements_read(fp_planner *planner, uint32_t node)
{
    fp_expr count =
        fp_elements(planner->x, fp_input(planner->graph, node_at(planner, node), 0)->type);
    uint64_t number;

    return fp_as_count(planner->x, fp_substitute(planner->x, &planner->sizes, count), &number)
               ? number
               : UINT64_MAX;
}

/* What crosses a cut changes its layout twice. So it goes before the convolution with the smallest
 * input, among those in the middle that no value passes by. */
static uint32_t find_cut(fp_planner *planner, fp_ids members)
{
    uint32_t cut = members.count / 2, last_reader = 0;
    uint64_t least = UINT64_MAX;

    for (uint32_t m = 1; m < members.count - members.count / 4; m++) {
        fp_ids readers = fp_list(planner->flow.dag.consumers, members.items[m - 1]);
        uint32_t node = members.items[m];

        if (m >= members.count / 4 && is_convolution(planner, node) && last_reader < node &&
            elements_read(planner, node) < least) {
            least = elements_read(planner, node);
            cut = m;
        }
        for (uint32_t i = 0; i < readers.count; i++)
            if (readers.items[i] > last_reader &&
                readers.items[i] <= members.items[members.count - 1])
                last_reader = readers.items[i];
    }
    return cut;
}

/* `members` ascend. Each step of the recursion leaves at most three quarters of them. */
static fp_status offer_chain(fp_planner *planner, const fp_kernel_spec *spec, fp_ids members)
{
    uint32_t descending[MAX_MEMBERS], convolutions = 0;
    fp_candidate candidate = {FP_CONV_CHAIN_KIND, NULL, descending, members.count};

    for (uint32_t m = 0; m < members.count; m++)
        convolutions += is_convolution(planner, members.items[m]);
    if (convolutions < FEWEST_CONVOLUTIONS)
        return FP_OK;
    if (members.count <= MAX_MEMBERS) {
        for (uint32_t m = 0; m < members.count; m++)
            descending[m] = members.items[members.count - 1 - m];
        FP_TRY(fp_assess(planner, spec, 0, &candidate));
        if (candidate.priced || convolutions == FEWEST_CONVOLUTIONS)
            return fp_add_candidate(planner, candidate);
    }

    uint32_t cut = find_cut(planner, members);

    FP_TRY(offer_chain(planner, spec, (fp_ids){members.items, cut}));
    return offer_chain(planner, spec, (fp_ids){members.items + cut, members.count - cut});
}

static fp_status offer_all(fp_planner *planner, const fp_kernel_spec *spec, fp_arena *scratch)
{
    uint32_t count = planner->graph->nodes.count, *chain_of = fp_new_ids(scratch, count);
    fp_lists chains;

    FP_TRY_ALLOC(chain_of);
    for (uint32_t node = 0; node < count; node++)
        if (may_be_link(planner, node))
            chain_of[node] = find_chain(planner, node, chain_of);
    FP_TRY(fp_lists_by_key(scratch, (fp_ids){chain_of, count}, count, &chains));
    for (uint32_t node = 0; node < count; node++) {
        fp_candidate alone = {FP_CONV_CHAIN_KIND, NULL, &node, 1};

        FP_TRY(offer_chain(planner, spec, fp_list(chains, node)));
        if (!is_convolution(planner, node) || !planner->generator->obstacles[node])
            continue;
        /* Only to say why no chain holds it. */
        FP_TRY(fp_assess(planner, spec, 0, &alone));
        FP_TRY(fp_add_candidate(planner, alone));
    }
    return FP_OK;
}

fp_status fp_offer_conv_chains(fp_planner *planner)
{
    const fp_kernel_spec *spec = fp_target_generated(planner->target, FP_CONV_CHAIN_KIND);
    fp_arena scratch = fp_arena_make(&planner->arena->allocator);
    fp_status status = spec ? offer_all(planner, spec, &scratch) : FP_OK;

    fp_arena_free(&scratch);
    return status;
}
