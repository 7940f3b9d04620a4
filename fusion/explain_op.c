/* Sorts the nodes of one op type by what became of them. */
#include <stdlib.h>

#include "fusion/explain.h"
#include "ir/lookup.h"

typedef struct {
    fp_survey survey;
    fp_arena *arena;
    fp_pool keys; /* numbered as the outcomes */
    fp_text key;
    fp_outcomes *outcomes;
} sorter;

static void spell_key(const fp_explanation *explanation, fp_text *key)
{
    const fp_standing *standing = explanation->nodes;
    const fp_candidate *nearest = &explanation->alternatives[0].candidate;

    fp_text_clear(key);
    fp_text_format(key, "%d %d", (int)standing->fate, standing->why_uncounted != NULL);
    if (standing->fusion)
        fp_text_format(key, " in %s", standing->fusion->kind);
    else if (explanation->alternative_count > 0)
        fp_text_format(key, " %d %s", (int)nearest->refusal.reason, nearest->kind);
}

static fp_status add_node(sorter *s, uint32_t node)
{
    fp_arena scratch = fp_arena_make(&s->arena->allocator);
    fp_explanation explanation;
    fp_status status = fp_survey_explain(&s->survey, node, &scratch, &explanation);

    if (status == FP_OK)
        spell_key(&explanation, &s->key);
    fp_arena_free(&scratch);
    FP_TRY(status);

    uint32_t id = fp_pool_intern(s->arena, &s->keys, fp_text_string(&s->key), s->key.length);
    fp_standing standing = explanation.nodes[0];

    FP_TRY(fp_arena_status(s->arena));
    if (id == s->outcomes->count)
        FP_TRY(FP_PUSH(s->arena, s->outcomes, ((fp_outcome){.costliest.nodes = {standing}})));

    fp_outcome *outcome = &s->outcomes->items[id];

    if (standing.price.time_ps > outcome->costliest.nodes[0].price.time_ps)
        outcome->costliest.nodes[0] = standing;
    /* Equal nodes that were merged run once. */
    if (s->survey.plan->canonical.node_of[node] != FP_NONE &&
        s->survey.plan->canonical.survivor[s->survey.plan->canonical.node_of[node]] == node)
        outcome->time_ps += standing.price.time_ps;
    return FP_PUSH(s->arena, &outcome->nodes, node);
}

static int costliest_first(const void *a, const void *b)
{
    const fp_outcome *first = a, *second = b;

    if (first->time_ps != second->time_ps)
        return first->time_ps < second->time_ps ? 1 : -1;
    return first->nodes.items[0] > second->nodes.items[0] ? 1 : -1;
}

fp_status fp_explain_op(const fp_fusion_plan *plan, const char *type, fp_arena *arena,
                        fp_outcomes *outcomes)
{
    const fp_graph *source = plan->canonical.source;
    sorter s = {.arena = arena, .key = {arena}, .outcomes = outcomes};

    *outcomes = (fp_outcomes){0};
    FP_TRY(fp_survey_open(&s.survey, plan, arena));
    for (uint32_t n = 0; n < source->nodes.count; n++)
        if (fp_is_of_type(&source->nodes.items[n], type))
            FP_TRY(add_node(&s, n));
    if (outcomes->count > 1)
        qsort(outcomes->items, outcomes->count, sizeof *outcomes->items, costliest_first);
    for (uint32_t i = 0; i < outcomes->count; i++) {
        fp_explanation *costliest = &outcomes->items[i].costliest;

        FP_TRY(fp_survey_explain(&s.survey, costliest->nodes[0].node, arena, costliest));
    }
    return FP_OK;
}
