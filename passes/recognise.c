#include "passes/recognise.h"

#include "backends/onnxruntime/backend.h"
#include "fusion/recognise.h"
#include "passes/canonicalise.h"
#include "passes/flatten.h"

typedef struct {
    const fp_canonical *canonical;
    const fp_graph *flat;
    fp_arena *arena;
    bool *is_used;     /* by tensor; see mark_real_uses */
    uint32_t *turn_of; /* by node: its place in the flat graph's order */
    fp_lists members;  /* by scope */
    fp_planner *planner;
} recogniser;

static bool has_fused_calls(const fp_graph *graph)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        if (fp_is_fused_call(node))
            return true;
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            if (has_fused_calls(node->extra->bodies[i]))
                return true;
    }
    return false;
}

/* The rewrite may repeat a view that only leads to another view, and such a copy says nothing of
 * where the view belongs. So this marks the tensors that lead anywhere else. */
static void mark_real_uses(const recogniser *r)
{
    const fp_graph *graph = r->flat;

    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] != FP_NONE && (i > 0 || !fp_op_is(node->op, FP_TRAIT_VIEW)))
                r->is_used[node->inputs[i]] = true;
    }
    for (uint32_t s = 0; s < fp_scope_count(graph); s++) {
        const fp_graph_scope *scope = fp_scope_at(graph, s);

        for (uint32_t i = 0; scope->state == FP_SCOPE_OPEN && i < scope->outputs.count; i++)
            r->is_used[scope->outputs.items[i]] = true;
    }
}

/* The scope of the fusion that a canonical node belongs to, or FP_NONE. */
static uint32_t owning_fusion(const recogniser *r, uint32_t node)
{
    fp_ids originals = fp_list(r->canonical->originals, node);
    uint32_t first = FP_NONE;

    for (uint32_t i = 0; i < originals.count; i++) {
        const fp_node *original = &r->flat->nodes.items[originals.items[i]];

        if ((!fp_op_is(original->op, FP_TRAIT_VIEW) || r->is_used[original->outputs[0]]) &&
            (first == FP_NONE || r->turn_of[originals.items[i]] < r->turn_of[first]))
            first = originals.items[i];
    }

    uint32_t scope =
        r->flat->nodes.items[first == FP_NONE ? r->canonical->survivor[node] : first].scope;

    return fp_scope_at(r->flat, scope)->is_fusion ? scope : FP_NONE;
}

static fp_status find_members(recogniser *r)
{
    uint32_t count = r->canonical->model->graph->nodes.count;
    uint32_t *fusion_of = FP_NEW(r->arena, uint32_t, count);

    r->is_used = FP_NEW(r->arena, bool, r->flat->tensors.count);
    r->turn_of = FP_NEW(r->arena, uint32_t, r->flat->nodes.count);
    FP_TRY_ALLOC(fusion_of && r->is_used && r->turn_of);
    mark_real_uses(r);
    for (uint32_t turn = 0; turn < r->flat->nodes.count; turn++)
        r->turn_of[r->flat->order[turn]] = turn;
    for (uint32_t n = 0; n < count; n++)
        fusion_of[n] = owning_fusion(r, n);
    fp_arena_release(r->arena, r->turn_of, r->flat->nodes.count * sizeof *r->turn_of);
    FP_TRY(fp_lists_by_key(r->arena, (fp_ids){fusion_of, count}, fp_scope_count(r->flat),
                           &r->members));
    return fp_start_recognising(r->canonical, fusion_of, &r->planner);
}

/* `graph` is a struct copy of the scope's body. The recursion is bounded by FP_MAX_NESTING. */
static fp_status attach_groups(const recogniser *r, const fp_graph_scope *scope, fp_graph *graph)
{
    FP_TRY(FP_VEC_DETACH(r->arena, &graph->nodes));
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *flat = &r->flat->nodes.items[scope->first_node + n];

        if (!fp_inner_scope(r->flat, flat, 0))
            continue;

        fp_node_extra *extra =
            fp_arena_copy(r->arena, graph->nodes.items[n].extra, 1, sizeof *extra);
        fp_ids members = fp_list(r->members, flat->extra->scopes[0]);

        FP_TRY_ALLOC(extra);
        graph->nodes.items[n].extra = extra;
        if (members.count > 0)
            FP_TRY(fp_recognise(r->planner, members, flat->params, &fp_onnxruntime_backend,
                                &extra->fusion));
        for (uint32_t i = 0; !fp_is_fused_call(flat) && i < extra->body_count; i++) {
            extra->bodies[i] = fp_arena_copy(r->arena, extra->bodies[i], 1, sizeof(fp_graph));
            FP_TRY_ALLOC(extra->bodies[i]);
            FP_TRY(attach_groups(r, fp_inner_scope(r->flat, flat, i), extra->bodies[i]));
        }
    }
    return fp_arena_status(r->arena);
}

/* Each fork keeps its parent alive, so the caller holds the last one alone. */
static fp_status descend(fp_model **model, fp_model *fork)
{
    FP_TRY_ALLOC(fork);
    fp_model_release(*model);
    *model = fork;
    return FP_OK;
}

fp_status fp_recognise_calls(fp_model **model)
{
    const fp_model *given = *model;
    fp_graph graph = *given->graph;
    fp_canonical canonical;
    fp_model *flat = NULL;

    if (has_fused_calls(&graph))
        FP_TRY(fp_flatten(given, (fp_flatten_options){.inlines_fusions = true}, &flat));
    if (!flat)
        return FP_OK;
    FP_TRY(descend(model, flat));
    FP_TRY(fp_canonicalise(*model, &canonical));
    FP_TRY(descend(model, canonical.model));

    recogniser r = {&canonical, canonical.source, &(*model)->arena};

    FP_TRY(find_members(&r));
    FP_TRY(attach_groups(&r, fp_scope_at(r.flat, 0), &graph));
    FP_TRY(descend(model, fp_model_fork(*model)));
    *(*model)->graph = graph;
    (*model)->is_built = given->is_built;
    (*model)->node_ids = given->node_ids;
    return FP_OK;
}
