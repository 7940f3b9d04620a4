#include "fusion/generated/generated.h"

/* Whether it has a size that only data gives, and for which there is a guess. */
static bool is_guessed(const fp_exprs *x, const fp_tensor *tensor)
{
    const fp_type *proven = fp_proven(tensor)->type;

    for (int axis = 0; axis < proven->rank; axis++)
        if (proven->dims[axis] != fp_dim(tensor->type, axis) &&
            fp_depends_on_data(x, proven->dims[axis]))
            return true;
    return false;
}

static bool reads_a_guess(const fp_group *group)
{
    for (uint32_t m = 0; m < group->members.count; m++) {
        const fp_node *node = &group->graph->nodes.items[group->members.items[m]];

        for (uint32_t slot = 0; slot < node->operand_count; slot++)
            if (node->inputs[slot] != FP_NONE &&
                is_guessed(group->x, fp_input(group->graph, node, slot)))
                return true;
    }
    return false;
}

/* Of the flow's boundary. `x` is the planner's expressions, or a fork of them. */
static fp_status make_kernel(const fp_planner *planner, fp_exprs *x, fp_arena *arena,
                             fp_loop_kernel *kernel)
{
    const fp_boundary *boundary = &planner->flow.boundary;
    fp_ids given = boundary->members, leaving = FP_IDS(boundary->outputs);
    uint32_t *members = fp_arena_copy(arena, given.items, given.count, sizeof *members);
    uint32_t *results = fp_arena_copy(arena, leaving.items, leaving.count, sizeof *results);

    FP_TRY_ALLOC(members && results);
    fp_sort_ids(members, given.count);

    fp_group group = {x,
                      planner->graph,
                      {members, given.count},
                      {results, leaving.count},
                      fp_target_writes(planner->target, FP_WRITES_MICROSOFT)};

    /* A wrong guess would leave every run to the original nodes. */
    if (planner->proven && reads_a_guess(&group)) {
        fp_group for_any_size = group;

        for_any_size.graph = planner->proven;
        FP_TRY(fp_make_kernel(arena, &for_any_size, kernel));
        if (!kernel->obstacle && !kernel->is_slow)
            return FP_OK;
    }
    return fp_make_kernel(arena, &group, kernel);
}

fp_status fp_candidate_kernel(const fp_fusion_plan *plan, const fp_candidate *candidate,
                              fp_exprs *x, fp_arena *arena, fp_loop_kernel *kernel)
{
    FP_TRY(fp_find_boundary(&plan->planner->flow, fp_members(candidate)));
    return make_kernel(plan->planner, x, arena, kernel);
}

/* Leaves only the kernel's verdict usable. */
static fp_status try_kernel(const fp_planner *planner, fp_loop_kernel *kernel)
{
    fp_arena scratch = fp_arena_make(&planner->arena->allocator);
    fp_status status = make_kernel(planner, planner->x, &scratch, kernel);

    fp_arena_free(&scratch);
    return status;
}

static fp_refusal refuse_claimed(const fp_planner *planner, uint32_t node)
{
    bool is_blocked = planner->graph->nodes.items[planner->claimant_of[node]].op == FP_OP_CONV;

    return FP_REFUSE(
        RUNTIME, fp_result_of(planner, node),
        is_blocked ? "comes from a node that the runtime runs in a convolution's blocked layout"
                   : "comes from a node that the runtime works into a quantised kernel");
}

fp_refusal fp_may_generate(const fp_planner *planner, uint32_t node)
{
    if (planner->claimant_of && planner->claimant_of[node] != FP_NONE)
        return refuse_claimed(planner, node);
    if (planner->obstacles && planner->obstacles[node])
        return FP_REFUSE(GENERATOR, FP_NONE, planner->obstacles[node]);
    return FP_ACCEPT;
}

/* A product first copies its right operand, and only many rows pay for that. */
static bool has_few_rows(fp_planner *planner, const fp_loop_kernel *kernel)
{
    uint64_t rows;

    return fp_is_known(kernel->rows_per_copy) &&
           fp_as_count(planner->x,
                       fp_substitute(planner->x, &planner->sizes, kernel->rows_per_copy), &rows) &&
           rows < FP_PRODUCT_ROWS;
}

fp_status fp_check_generated(fp_planner *planner, fp_refusal *refusal, bool *is_slow)
{
    fp_ids members = planner->flow.boundary.members;
    fp_loop_kernel kernel;

    for (uint32_t m = 0; planner->claimant_of && m < members.count; m++) {
        uint32_t claimant = planner->claimant_of[members.items[m]];

        if (claimant != FP_NONE && !fp_is_member(&planner->flow, claimant)) {
            *refusal = refuse_claimed(planner, members.items[m]);
            return FP_OK;
        }
    }
    FP_TRY(try_kernel(planner, &kernel));
    *refusal = kernel.obstacle ? FP_REFUSE(GENERATOR, FP_NONE, kernel.obstacle) : FP_ACCEPT;
    *is_slow = kernel.is_slow || has_few_rows(planner, &kernel);
    return FP_OK;
}

static bool is_attention(const fp_candidate *candidate)
{
    return candidate->proposal->node_count == 1 &&
           candidate->proposal->nodes->node.op == FP_OP_FLASH_ATTN;
}

static fp_status offer_named(fp_planner *planner, uint32_t index)
{
    fp_candidate named = planner->candidates.items[index];
    fp_candidate twin = {named.kind, named.proposal, named.members, named.member_count};
    const fp_kernel *kernel = named.proposal && !named.proposal->custom
                                  ? fp_target_generated(planner->target, named.proposal->kernel)
                                  : NULL;

    if (!kernel)
        return FP_OK;
    FP_TRY(fp_find_boundary(&planner->flow, fp_members(&twin)));
    FP_TRY(fp_assess(planner, kernel, &twin));
    if (twin.priced && is_attention(&twin))
        FP_TRY(fp_offer_with_preparation(planner, twin));
    if (named.priced &&
        (twin.refusal.reason != FP_ACCEPTED || twin.fused.time_ps >= named.fused.time_ps))
        return FP_OK;
    /* The runtime's own has to stay, since the baseline is made of those. */
    if (named.made_by_runtime)
        return FP_PUSH(planner->arena, &planner->candidates, twin);
    planner->candidates.items[index] = twin;
    return FP_OK;
}

static fp_status find_obstacle(fp_planner *planner, uint32_t node, const char **obstacle)
{
    fp_loop_kernel alone;

    FP_TRY(fp_find_boundary(&planner->flow, (fp_ids){&node, 1}));
    FP_TRY(try_kernel(planner, &alone));
    /* An obstacle that is not the op's own may go in a larger group. */
    *obstacle = alone.culprit == node ? alone.obstacle : NULL;
    return FP_OK;
}

static fp_status offer_single(fp_planner *planner, uint32_t node)
{
    fp_op op = planner->graph->nodes.items[node].op;
    bool is_product = op == FP_OP_MATMUL || op == FP_OP_FUSED_LINEAR;
    fp_candidate single = {fp_ops[is_product ? FP_OP_MATMUL : op].name, NULL, &node, 1};
    const fp_kernel *kernel = fp_target_generated(planner->target, single.kind);

    if (!kernel)
        return FP_OK;
    FP_TRY(fp_find_boundary(&planner->flow, fp_members(&single)));
    FP_TRY(fp_assess(planner, kernel, &single));
    FP_TRY(fp_add_candidate(planner, single));
    if (single.priced && op == FP_OP_FLASH_ATTN)
        return fp_offer_with_preparation(planner, single);
    return single.priced && is_product ? fp_offer_with_epilogues(planner, single) : FP_OK;
}

static fp_status make_proven_graph(fp_planner *planner)
{
    fp_graph graph = *planner->graph;
    uint32_t t = 0;

    while (t < graph.tensors.count && !is_guessed(planner->x, &graph.tensors.items[t]))
        t++;
    if (t == graph.tensors.count)
        return FP_OK;
    FP_TRY(FP_VEC_DETACH(planner->arena, &graph.tensors));
    for (t = 0; t < graph.tensors.count; t++)
        graph.tensors.items[t] = *fp_proven(&graph.tensors.items[t]);
    planner->proven = fp_arena_copy(planner->arena, &graph, 1, sizeof graph);
    return fp_arena_status(planner->arena);
}

fp_status fp_offer_generated(fp_planner *planner)
{
    const char **obstacles = FP_NEW(planner->arena, const char *, planner->graph->nodes.count);

    FP_TRY_ALLOC(obstacles);
    FP_TRY(make_proven_graph(planner));
    if (fp_target_writes(planner->target, FP_WRITES_MICROSOFT))
        FP_TRY(fp_find_claims(planner, &planner->claimant_of));
    for (uint32_t node = 0; node < planner->graph->nodes.count; node++)
        FP_TRY(find_obstacle(planner, node, &obstacles[node]));
    planner->obstacles = obstacles;
    for (uint32_t node = 0; node < planner->graph->nodes.count; node++)
        FP_TRY(offer_single(planner, node));
    for (uint32_t i = 0; i < planner->first_named[planner->graph->nodes.count]; i++)
        FP_TRY(offer_named(planner, i));
    return FP_OK;
}
