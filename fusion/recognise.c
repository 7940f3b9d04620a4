#include "fusion/recognise.h"

#include <string.h>

#include "fusion/state.h"

/* Some patterns take in all that feeds them alone. One more use stops them at the edge of a set. */
static void mark_crossings(fp_flow *flow, const uint32_t *set_of)
{
    const fp_graph *graph = flow->graph;

    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; i < node->input_count; i++) {
            uint32_t input = node->inputs[i];
            uint32_t producer = input == FP_NONE ? FP_NONE : graph->tensors.items[input].producer;

            if (producer != FP_NONE && set_of[producer] != set_of[n])
                flow->tensors[input].uses++;
        }
    }
}

fp_status fp_start_recognising(const fp_canonical *canonical, const uint32_t *set_of,
                               fp_planner **planner)
{
    fp_model *model = canonical->model;

    *planner = FP_NEW(&model->arena, fp_planner, 1);
    FP_TRY_ALLOC(*planner);
    **planner = (fp_planner){*canonical, &model->arena, model->exprs, model->graph};
    FP_TRY(fp_flow_init(&(*planner)->flow, &model->arena, model->graph));
    mark_crossings(&(*planner)->flow, set_of);
    return fp_match_patterns(*planner);
}

static bool is_of_kind(const char *function, const char *kind)
{
    size_t length = strlen(kind);

    if (strncmp(function, kind, length) != 0)
        return false;

    const char *rest = function + length;

    return !*rest || (*rest == '_' && !rest[1 + strspn(rest + 1, "0123456789")]);
}

/* Folding a batch norm leaves a `conv_bn_relu` with the nodes of a `conv_relu`. */
static bool is_folded_convolution(const char *function, const fp_proposal *match)
{
    return strncmp(function, "conv_", strlen("conv_")) == 0 && strcmp(match->kernel, "conv") == 0;
}

/* The match whose members are those of flow.boundary, or NULL. A generated kernel may hold more
 * than its match, and then goes by the largest. */
static const fp_proposal *find_match(const fp_planner *planner, const fp_call_params *callee)
{
    const char *function = callee->function;
    const fp_candidate *best = NULL;
    fp_ids members = planner->flow.boundary.members;
    uint32_t root = members.items[members.count - 1];

    for (uint32_t i = planner->first_named[root]; i < planner->first_named[root + 1]; i++) {
        const fp_candidate *match = &planner->candidates.items[i];
        bool fits =
            match->proposal &&
            (match->member_count == members.count || fp_is_generated_domain(callee->domain)) &&
            (is_of_kind(function, match->kind) || is_folded_convolution(function, match->proposal));

        for (uint32_t m = 0; fits && m < match->member_count; m++)
            fits = fp_is_member(&planner->flow, match->members[m]);
        if (fits && (!best || match->member_count > best->member_count))
            best = match;
    }
    return best ? best->proposal : NULL;
}

/* Copies part of the canonical graph into a graph of its own. */
typedef struct {
    fp_planner *planner;
    fp_graph *graph;
    fp_pool copied; /* the canonical tensors, by their ids in `graph` */
} extract;

static fp_status add_copy(const extract *e, uint32_t tensor, const fp_type *type, uint32_t *id)
{
    *id = FP_NONE;
    if (tensor == FP_NONE)
        return FP_OK;

    fp_tensor copy = e->planner->graph->tensors.items[tensor];

    copy.type = type ? type : copy.type;
    copy.producer = FP_NONE;
    *id = e->graph->tensors.count;
    return FP_PUSH(e->planner->arena, &e->graph->tensors, copy);
}

static fp_status copy_once(extract *e, uint32_t tensor, uint32_t *id)
{
    *id = tensor == FP_NONE ? FP_NONE
                            : fp_pool_intern(e->planner->arena, &e->copied, &tensor, sizeof tensor);
    FP_TRY(fp_arena_status(e->planner->arena));
    return *id == e->graph->tensors.count ? add_copy(e, tensor, NULL, id) : FP_OK;
}

/* A step shares no tensor with another, and sees its own `types`, as in fp_fused_node. */
static fp_status add_node(extract *e, fp_node node, bool is_step, const fp_type *const *types)
{
    size_t count = (size_t)node.input_count + node.output_count;
    uint32_t *edges = FP_NEW(e->planner->arena, uint32_t, count);

    FP_TRY_ALLOC(edges);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t tensor =
            i < node.input_count ? node.inputs[i] : node.outputs[i - node.input_count];

        FP_TRY(is_step ? add_copy(e, tensor, types ? types[i] : NULL, &edges[i])
                       : copy_once(e, tensor, &edges[i]));
        if (i >= node.input_count && edges[i] != FP_NONE)
            e->graph->tensors.items[edges[i]].producer = e->graph->nodes.count;
    }
    node.inputs = edges;
    node.outputs = edges + node.input_count;
    return FP_PUSH(e->planner->arena, &e->graph->nodes, node);
}

static fp_status extract_members(extract *e, fp_ids absorbed)
{
    const fp_boundary *boundary = &e->planner->flow.boundary;
    uint32_t id;

    for (uint32_t m = 0; m < boundary->members.count; m++)
        FP_TRY(
            add_node(e, e->planner->graph->nodes.items[boundary->members.items[m]], false, NULL));
    for (uint32_t i = 0; i < boundary->outputs.count; i++) {
        FP_TRY(copy_once(e, boundary->outputs.items[i], &id));
        FP_TRY(FP_PUSH(e->planner->arena, &e->graph->outputs, id));
    }
    for (uint32_t i = 0; i < absorbed.count; i++) {
        id = fp_pool_find(&e->copied, &absorbed.items[i], sizeof(uint32_t));
        if (id != FP_NONE)
            e->graph->tensors.items[id].role = FP_ROLE_LITERAL;
    }
    return FP_OK;
}

/* The target's name for it, without the numbers that a function's name may end in. */
static const char *generated_name(fp_arena *arena, const char *kind)
{
    size_t length = strlen(kind);

    while (length > 0 && strchr("_0123456789", kind[length - 1]))
        length--;
    return fp_arena_format(arena, FP_GENERATED_PREFIX "%.*s", (int)length, kind);
}

fp_status fp_recognise(fp_planner *planner, fp_ids members, const fp_call_params *callee,
                       const fp_fused_kernel **kernel)
{
    const char *function = callee->function;
    fp_proposal group = {.kernel =
                             is_of_kind(function, FP_GENERIC_KIND) ? FP_GENERIC_KIND : function};
    fp_fused_kernel *made = FP_NEW(planner->arena, fp_fused_kernel, 1);

    FP_TRY_ALLOC(made);
    FP_TRY(fp_find_boundary(&planner->flow, members));

    const fp_proposal *match = find_match(planner, callee);

    match = match ? match : &group;
    made->name = fp_is_generated_domain(callee->domain)
                     ? generated_name(planner->arena, match->kernel)
                     : match->kernel;
    FP_TRY_ALLOC(made->name);
    *kernel = made;
    for (uint32_t i = 0; i < match->node_count; i++)
        FP_TRY(add_node(&(extract){planner, &made->steps}, match->nodes[i].node, true,
                        match->nodes[i].types));
    return extract_members(&(extract){planner, &made->members}, match->absorbed);
}
