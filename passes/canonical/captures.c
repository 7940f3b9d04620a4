/* What the bodies of a flat graph read from the graphs around them. */
#include "passes/canonical/draft.h"

static uint32_t capture_at(const fp_graph_scope *scope, uint32_t index)
{
    return scope->tensor_ids[scope->body->captures.items[index].tensor];
}

static uint32_t outer_value(const fp_draft *draft, uint32_t capture)
{
    return fp_draft_resolve(draft, fp_captured(draft->source, capture));
}

static bool is_data(const fp_draft *draft, uint32_t tensor)
{
    return draft->source->tensors.items[tensor].stage == FP_STAGE_DATA;
}

fp_status fp_merge_captures(fp_draft *draft, const fp_graph_scope *scope)
{
    fp_pool values = {0};
    fp_id_vec firsts = {0};

    for (uint32_t i = 0; i < scope->body->captures.count; i++) {
        uint32_t capture = capture_at(scope, i), value = outer_value(draft, capture);

        if (!is_data(draft, capture))
            continue;

        uint32_t seen = fp_pool_intern(draft->scratch, &values, &value, sizeof value);

        if (seen < firsts.count)
            draft->same_as[capture] = firsts.items[seen];
        else
            FP_TRY(FP_PUSH(draft->scratch, &firsts, capture));
    }
    return fp_arena_status(draft->scratch);
}

typedef struct {
    const fp_draft *draft;
    bool *is_needed; /* by tensor */
    bool *runs;      /* by node */
    fp_id_vec stack;
} search;

static fp_status need(search *s, uint32_t tensor)
{
    if (tensor == FP_NONE || s->is_needed[tensor])
        return FP_OK;
    s->is_needed[tensor] = true;
    return FP_PUSH(s->draft->scratch, &s->stack, tensor);
}

/* A size that it captures may be read by nodes that were folded. */
static fp_status need_body(search *s, const fp_graph_scope *scope)
{
    for (uint32_t i = 0; i < scope->outputs.count; i++)
        FP_TRY(need(s, fp_draft_resolve(s->draft, scope->outputs.items[i])));
    for (uint32_t i = 0; i < scope->body->captures.count; i++)
        if (!is_data(s->draft, capture_at(scope, i)))
            FP_TRY(need(s, capture_at(scope, i)));
    return FP_OK;
}

static fp_status need_inputs(search *s, const fp_node *node)
{
    const fp_graph *source = s->draft->source;
    uint32_t count = fp_is_wholly_open(source, node) ? node->operand_count : node->input_count;

    for (uint32_t i = 0; i < count; i++)
        FP_TRY(need(s, node->inputs[i]));
    for (uint32_t i = 0; i < fp_body_count(node); i++)
        if (fp_body_is(source, node, i, FP_SCOPE_OPEN))
            FP_TRY(need_body(s, fp_inner_scope(source, node, i)));
    return FP_OK;
}

static fp_status find_needed(search *s)
{
    const fp_graph *graph = s->draft->graph;

    for (uint32_t i = 0; i < graph->outputs.count; i++)
        FP_TRY(need(s, graph->outputs.items[i]));
    while (s->stack.count > 0) {
        uint32_t tensor = s->stack.items[--s->stack.count];
        uint32_t producer = graph->tensors.items[tensor].producer;

        FP_TRY(need(s, outer_value(s->draft, tensor)));
        if (producer != FP_NONE && !s->runs[producer]) {
            s->runs[producer] = true;
            FP_TRY(need_inputs(s, &graph->nodes.items[producer]));
        }
    }
    return FP_OK;
}

static fp_status hollow_out(const search *s, fp_node *node)
{
    fp_arena *arena = &s->draft->model->arena;
    fp_node_extra *extra = fp_arena_copy(arena, node->extra, 1, sizeof *extra);
    fp_id_vec inputs = {(uint32_t *)node->inputs, node->operand_count};

    FP_TRY_ALLOC(extra);
    FP_TRY(FP_VEC_DETACH(arena, &inputs));
    for (uint32_t b = 0; b < extra->body_count; b++) {
        const fp_graph_scope *scope = fp_inner_scope(s->draft->source, node, b);

        extra->bodies[b] = FP_NEW(arena, fp_graph, 1);
        FP_TRY_ALLOC(extra->bodies[b]);
        extra->bodies[b]->trips = scope->body->trips;
        for (uint32_t i = 0; i < scope->body->captures.count; i++)
            if (s->is_needed[capture_at(scope, i)])
                FP_TRY(FP_PUSH(arena, &inputs, outer_value(s->draft, capture_at(scope, i))));
    }
    node->extra = extra;
    node->inputs = inputs.items;
    node->input_count = inputs.count;
    return FP_OK;
}

fp_status fp_trim_owners(fp_draft *draft)
{
    fp_graph *graph = draft->graph;
    search s = {draft, FP_NEW(draft->scratch, bool, graph->tensors.count),
                FP_NEW(draft->scratch, bool, graph->nodes.count)};

    FP_TRY_ALLOC(s.is_needed && s.runs);
    FP_TRY(find_needed(&s));
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        if (s.runs[n] && fp_is_wholly_open(graph, &graph->nodes.items[n]))
            FP_TRY(hollow_out(&s, &graph->nodes.items[n]));
    return FP_OK;
}
