/* The user's pins and bans. */
#include <string.h>

#include "fusion/pattern.h"
#include "fusion/patterns/recurrence.h"
#include "fusion/state.h"
#include "ir/lookup.h"

/* Bodies often repeat names, and a ban is for each node that has the name. */
static uint32_t next_namesake(const fp_graph *graph, const char *word, uint32_t after)
{
    for (uint32_t n = after + 1; graph->nesting && n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];
        bool has_name = strcmp(node->name, word) == 0;

        for (uint32_t slot = 0; slot < node->output_count; slot++)
            has_name |=
                fp_output(graph, node, slot) && !strcmp(fp_output(graph, node, slot)->name, word);
        if (has_name && node->scope != graph->nodes.items[after].scope)
            return n;
    }
    return FP_NONE;
}

static bool is_banned_kind(const fp_plan_settings *settings, const char *kind)
{
    for (uint32_t i = 0; i < settings->bans.count; i++)
        if (fp_same_word(settings->bans.items[i], strlen(settings->bans.items[i]), kind))
            return true;
    return false;
}

fp_status fp_find_bodies_to_close(fp_model *flat, const fp_plan_settings *settings,
                                  const bool **closes)
{
    const fp_graph *graph = flat->graph;
    bool *marks = FP_NEW(&flat->arena, bool, graph->nodes.count), any = false;

    FP_TRY_ALLOC(marks);
    for (uint32_t s = 1; s < fp_scope_count(graph); s++) {
        uint32_t owner = fp_scope_at(graph, s)->owner;
        const char *kind = fp_scan_kind_of(flat, &graph->nodes.items[owner]);

        marks[owner] =
            kind && fp_target_spec(settings->target, kind) && !is_banned_kind(settings, kind);
        any |= marks[owner];
    }
    for (uint32_t i = 0; i < settings->bans.count; i++) {
        const char *word = settings->bans.items[i];
        uint32_t n = fp_is_kind(word) ? FP_NONE : fp_find_node(graph, word, strlen(word));

        for (; n != FP_NONE; n = next_namesake(graph, word, n))
            if (fp_body_is(graph, &graph->nodes.items[n], 0, FP_SCOPE_INLINED))
                any = marks[n] = true;
    }
    *closes = any ? marks : NULL;
    return FP_OK;
}

static void ban_nodes(fp_planner *planner, fp_node_range originals)
{
    for (uint32_t n = originals.first; n < originals.end; n++)
        if (planner->canonical.node_of[n] != FP_NONE)
            planner->banned[planner->canonical.node_of[n]] = true;
}

static fp_status read_ban(fp_planner *planner, const char *word, fp_error *error)
{
    const fp_graph *source = planner->canonical.source;
    fp_suggestion suggestion = fp_suggest_for(word, strlen(word));

    fp_suggest(&suggestion, "recompute");
    if (fp_same_word(word, strlen(word), "recompute")) {
        planner->recomputes = false;
        return FP_OK;
    }
    if (fp_is_kind(word) || fp_is_custom_kind(planner, word, &suggestion))
        return FP_PUSH(planner->arena, &planner->banned_kinds, word);

    uint32_t original = fp_find_node(source, word, strlen(word));

    if (original == FP_NONE) {
        fp_suggest_kinds(&suggestion);
        fp_suggest_nodes(&suggestion, source);
        return fp_fail(error, FP_ERR_ARGUMENT, "cannot ban '%s': it is no fused kind and no node%s",
                       word, fp_did_you_mean(&suggestion, "; docs/fusions.md lists the kinds"));
    }
    if (!planner->banned)
        planner->banned = FP_NEW(planner->arena, bool, planner->graph->nodes.count);
    FP_TRY_ALLOC(planner->banned);
    for (; original != FP_NONE; original = next_namesake(source, word, original)) {
        ban_nodes(planner, (fp_node_range){original, original + 1});
        ban_nodes(planner, fp_nodes_within(source, &source->nodes.items[original]));
    }
    return FP_OK;
}

/* Adds to `count` those that were not in the pin yet. */
static fp_status pin_nodes(fp_planner *planner, uint32_t number, fp_node_range originals,
                           uint32_t *count, fp_error *error)
{
    for (uint32_t original = originals.first; original < originals.end; original++) {
        /* A node that vanished costs nothing, in any fusion or none. */
        uint32_t node = planner->canonical.node_of[original];

        if (node == FP_NONE || planner->pin_of[node] == number)
            continue;
        if (planner->pin_of[node] != FP_NONE)
            return fp_fail(error, FP_ERR_ILLEGAL_FUSION,
                           "'%s' is in two pins, but a node is computed once; make them one pin",
                           fp_node_title(planner->canonical.source, original));
        planner->pin_of[node] = number;
        ++*count;
    }
    return FP_OK;
}

static fp_status read_pin(fp_planner *planner, uint32_t number, const char *list, fp_error *error)
{
    const fp_graph *source = planner->canonical.source;
    uint32_t count = 0;

    for (const char *word = list; *word; word += *word == ',') {
        size_t length = strcspn(word, ",");
        size_t indent = strspn(word, " ");
        uint32_t original;

        FP_TRY(fp_resolve_node(source, word + indent, length - indent, &original, error));
        word += length;
        FP_TRY(pin_nodes(planner, number,
                         planner->canonical.fate[original] == FP_FATE_INLINED
                             ? fp_nodes_within(source, &source->nodes.items[original])
                             : (fp_node_range){original, original + 1},
                         &count, error));
    }
    if (count < 2)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "cannot pin '%s': a fusion needs two nodes that run, as in --pin A,B", list);
    return FP_OK;
}

fp_status fp_read_constraints(fp_planner *planner, const fp_plan_settings *settings,
                              fp_error *error)
{
    uint32_t count = planner->graph->nodes.count;

    for (uint32_t i = 0; i < settings->bans.count; i++) {
        const char *word = settings->bans.items[i];

        word = fp_arena_string(planner->arena, word, strlen(word));
        FP_TRY_ALLOC(word);
        FP_TRY(read_ban(planner, word, error));
    }
    planner->pin_count = settings->pins.count;
    if (planner->pin_count == 0)
        return FP_OK;
    planner->pin_of = fp_new_ids(planner->arena, count);
    FP_TRY_ALLOC(planner->pin_of);
    for (uint32_t i = 0; i < planner->pin_count; i++)
        FP_TRY(read_pin(planner, i, settings->pins.items[i], error));
    return fp_lists_by_key(planner->arena, (fp_ids){planner->pin_of, count}, planner->pin_count,
                           &planner->pins);
}

static fp_status refuse_pin(fp_planner *planner, const fp_candidate *pin, fp_error *error)
{
    fp_text names = {.arena = planner->arena}, cause = {.arena = planner->arena};

    fp_describe_nodes(planner, fp_members(pin), &names);
    fp_describe_refusal(planner, pin->refusal, &cause);
    return fp_fail(error, FP_ERR_ILLEGAL_FUSION, "cannot pin %.200s (%s): %s",
                   fp_text_string(&names), fp_reason_name(pin->refusal.reason),
                   fp_text_string(&cause));
}

fp_status fp_apply_pins(fp_planner *planner, fp_error *error)
{
    for (uint32_t i = 0; i < planner->pin_count; i++) {
        fp_ids nodes = fp_list(planner->pins, i);
        uint32_t *members = fp_new_ids(planner->arena, nodes.count);
        fp_candidate pin;

        FP_TRY_ALLOC(members);
        for (uint32_t m = 0; m < nodes.count; m++)
            members[m] = nodes.items[nodes.count - 1 - m];
        FP_TRY(fp_assess_set(planner, (fp_ids){members, nodes.count}, &pin));
        if (pin.refusal.reason != FP_ACCEPTED && pin.refusal.reason != FP_REJECT_NO_GAIN)
            return refuse_pin(planner, &pin, error);
        pin.pinned = true;
        pin.refusal = FP_ACCEPT;
        for (uint32_t m = 0; m < pin.member_count; m++)
            planner->pin_of[pin.members[m]] = i;
        if (!pin.proposal)
            FP_TRY(fp_add_candidate(planner, pin));
        /* A named candidate is pinned where it stands. */
        for (uint32_t c = planner->first_named[members[0]];
             pin.proposal && c < planner->first_named[members[0] + 1]; c++)
            if (planner->candidates.items[c].proposal == pin.proposal)
                planner->candidates.items[c] = pin;
    }
    return FP_OK;
}
