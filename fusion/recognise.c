#include "fusion/recognise.h"

#include <string.h>

#include "fusion/generated.h"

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

/* The target's name for it, without the numbers that a function's name may end in. */
static const char *generated_name(fp_arena *arena, const char *kind)
{
    size_t length = strlen(kind);

    while (length > 0 && strchr("_0123456789", kind[length - 1]))
        length--;
    return fp_arena_format(arena, FP_GENERATED_PREFIX "%.*s", (int)length, kind);
}

fp_status fp_recognise(fp_planner *planner, fp_ids members, const fp_call_params *callee,
                       const fp_backend *backend, const fp_fused_group **group)
{
    const char *function = callee->function;

    FP_TRY(fp_find_boundary(&planner->flow, members));

    const fp_proposal *match = find_match(planner, callee);
    const char *kind = match                                   ? match->kernel
                       : is_of_kind(function, FP_GENERIC_KIND) ? FP_GENERIC_KIND
                                                               : function;
    fp_id_vec results = planner->flow.boundary.outputs;

    FP_TRY(FP_VEC_DETACH(planner->arena, &results));

    fp_fused_group made = fp_group_of(kind, planner->graph, members, FP_IDS(results), match);

    if (fp_is_generated_domain(callee->domain)) {
        made.kind = generated_name(planner->arena, kind);
        made.count_operations = fp_count_operations;
        made.context = backend;
    }
    *group = fp_arena_copy(planner->arena, &made, 1, sizeof made);
    return fp_arena_status(planner->arena);
}
