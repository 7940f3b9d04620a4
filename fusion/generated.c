/* A generated matmul copies its operands and its result in any case, so it can work the nodes
 * before and after it into those copies for next to nothing. */
#include "fusion/generated.h"

#include "fusion/generic/grow.h"

enum { MAX_WITH_PROLOGUE = 96, MAX_WITH_EPILOGUE = 24 };

/* One that cannot run is not worth a report. */
static fp_status offer_grown(fp_planner *planner, fp_candidate core)
{
    fp_candidate grown = {core.kind, core.proposal, planner->grower->members.items,
                          planner->grower->members.count};

    FP_TRY(fp_assess(planner, core.spec, FP_CONVEXITY_STEPS, &grown));
    return grown.priced ? fp_add_candidate(planner, grown) : FP_OK;
}

static bool works_on_floats(const fp_planner *planner, uint32_t node, uint32_t traits)
{
    const fp_node *n = &planner->graph->nodes.items[node];

    return (planner->grower->marks[node] & FP_MARK_FUSABLE) && fp_op_is(n->op, traits) &&
           fp_dtype_is_float(fp_output(planner->graph, n, 0)->type->dtype);
}

static bool may_prepare(const void *planner, uint32_t node)
{
    return works_on_floats(planner, node, FP_TRAIT_MAP | FP_TRAIT_MOVE | FP_TRAIT_VIEW);
}

static fp_status offer_with_prologue(fp_planner *planner, fp_candidate core)
{
    uint32_t count = core.member_count, ascending[MAX_WITH_PROLOGUE], required[MAX_WITH_PROLOGUE];

    if (!core.priced || count >= MAX_WITH_PROLOGUE)
        return FP_OK;
    for (uint32_t m = 0; m < count; m++)
        ascending[m] = core.members[m];
    fp_sort_ids(ascending, count);
    for (uint32_t m = 0; m < count; m++)
        required[m] = ascending[count - 1 - m];
    FP_TRY(fp_grow(
        planner->grower,
        &(fp_growth){{required, count}, MAX_WITH_PROLOGUE, .admits = may_prepare, planner}));
    return planner->grower->members.count > count &&
                   fp_grown_position(planner->grower, ascending[0]) != FP_NONE
               ? offer_grown(planner, core)
               : FP_OK;
}

/* The Concat that a tensor only repeats or rearranges, or FP_NONE. */
static uint32_t concat_behind(const fp_planner *planner, uint32_t tensor)
{
    enum { MAX_STEPS = 6 };

    for (int step = 0; step < MAX_STEPS && tensor != FP_NONE; step++) {
        uint32_t node = planner->graph->tensors.items[tensor].producer;

        if (node == FP_NONE || !works_on_floats(planner, node, FP_TRAIT_MOVE | FP_TRAIT_VIEW))
            break;
        if (planner->graph->nodes.items[node].op == FP_OP_CONCAT)
            return node;
        tensor = planner->graph->nodes.items[node].inputs[0];
    }
    return FP_NONE;
}

/* One attention node, with a KV cache that grows before it and that others read too. */
static fp_status offer_with_cache(fp_planner *planner, fp_candidate core)
{
    enum { KEY = 1, VALUE };
    const uint32_t *operands = planner->graph->nodes.items[core.members[0]].inputs;
    uint32_t members[] = {core.members[0], concat_behind(planner, operands[KEY]),
                          concat_behind(planner, operands[VALUE])};

    core.members = members;
    core.member_count = FP_COUNT_OF(members);
    return members[KEY] == FP_NONE || members[VALUE] == FP_NONE || members[KEY] == members[VALUE]
               ? FP_OK
               : offer_with_prologue(planner, core);
}

static fp_status offer_named(fp_planner *planner, uint32_t index)
{
    fp_candidate named = planner->candidates.items[index];
    fp_candidate twin = {named.kind, named.proposal, named.members, named.member_count};
    const fp_kernel_spec *spec = named.proposal && !named.proposal->custom
                                     ? fp_target_generated(planner->target, named.proposal->kernel)
                                     : NULL;

    if (!spec)
        return FP_OK;
    FP_TRY(fp_assess(planner, spec, 0, &twin));
    if (twin.proposal->node_count == 1 && twin.proposal->nodes->node.op == FP_OP_FLASH_ATTN)
        FP_TRY(offer_with_prologue(planner, twin));
    if (named.priced &&
        (twin.refusal.reason != FP_ACCEPTED || twin.fused.time_ps >= named.fused.time_ps))
        return FP_OK;
    /* The runtime's own has to stay, since the baseline is made of those. */
    if (named.made_by_runtime)
        return FP_PUSH(planner->arena, &planner->candidates, twin);
    planner->candidates.items[index] = twin;
    return FP_OK;
}

typedef struct {
    uint32_t *matmul_of; /* by node: the matmul that it is, or in whose epilogue it can be */
    uint32_t matmul;
} epilogues;

static bool is_in_epilogue(const void *context, uint32_t node)
{
    const epilogues *e = context;

    return e->matmul_of[node] == e->matmul;
}

static fp_expr elements_of(const fp_planner *planner, uint32_t node)
{
    return fp_elements(planner->x, planner->graph->tensors.items[fp_result_of(planner, node)].type);
}

/* Offers the latest matmul of the node's own size that leads to it, with all that lies between. */
static fp_status offer_as_epilogue(fp_planner *planner, uint32_t node, uint32_t *matmul_of)
{
    fp_ids producers = fp_list(planner->flow.dag.producers, node);
    bool transposes = planner->graph->nodes.items[node].op == FP_OP_TRANSPOSE;
    epilogues e = {matmul_of, FP_NONE};

    if (!works_on_floats(planner, node, transposes ? FP_TRAIT_MOVE : FP_TRAIT_MAP | FP_TRAIT_VIEW))
        return FP_OK;
    for (uint32_t i = 0; i < producers.count; i++) {
        uint32_t matmul = matmul_of[producers.items[i]];

        if (matmul != FP_NONE && (e.matmul == FP_NONE || matmul > e.matmul) &&
            elements_of(planner, matmul) == elements_of(planner, node))
            e.matmul = matmul;
    }
    if (e.matmul == FP_NONE)
        return FP_OK;
    FP_TRY(fp_grow(planner->grower, &(fp_growth){{(uint32_t[]){node, e.matmul}, 2},
                                                 MAX_WITH_EPILOGUE,
                                                 .with_escapes = true,
                                                 .admits = is_in_epilogue,
                                                 &e}));
    if (planner->grower->capped)
        return FP_OK;
    matmul_of[node] = e.matmul;
    FP_TRY(fp_find_boundary(&planner->flow, FP_IDS(planner->grower->members)));
    /* Training keeps an activation's operand too. */
    if (planner->flow.boundary.outputs.count > 2 || fp_is_free(&planner->pricing, node))
        return FP_OK;

    const char *kind = fp_ops[FP_OP_MATMUL].name;

    return offer_grown(planner,
                       (fp_candidate){kind, .spec = fp_target_generated(planner->target, kind)});
}

static fp_status offer_single(fp_planner *planner, uint32_t node, uint32_t *matmul_of)
{
    fp_op op = planner->graph->nodes.items[node].op;
    bool is_matmul = op == FP_OP_MATMUL || op == FP_OP_FUSED_LINEAR;
    fp_candidate single = {fp_ops[is_matmul ? FP_OP_MATMUL : op].name, NULL, &node, 1};
    const fp_kernel_spec *spec = fp_target_generated(planner->target, single.kind);

    if (!spec)
        return FP_OK;
    FP_TRY(fp_assess(planner, spec, 0, &single));
    FP_TRY(fp_add_candidate(planner, single));
    if (is_matmul && single.priced)
        matmul_of[node] = node;
    if (op != FP_OP_FLASH_ATTN)
        return FP_OK;
    FP_TRY(offer_with_prologue(planner, single));
    return offer_with_cache(planner, single);
}

fp_status fp_offer_generated(fp_planner *planner)
{
    uint32_t count = planner->graph->nodes.count, *matmul_of = fp_new_ids(planner->arena, count);

    FP_TRY_ALLOC(matmul_of);
    for (uint32_t node = 0; node < count; node++) {
        FP_TRY(offer_single(planner, node, matmul_of));
        FP_TRY(offer_as_epilogue(planner, node, matmul_of));
    }
    fp_arena_release(planner->arena, matmul_of, count * sizeof *matmul_of);
    for (uint32_t i = 0; i < planner->first_named[count]; i++)
        FP_TRY(offer_named(planner, i));
    FP_TRY(fp_offer_conv_chains(planner));
    return fp_offer_thin_matmuls(planner);
}
