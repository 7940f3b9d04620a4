/* Turns the matches of every pattern into candidates, and the best near misses into refusals. */
#include <string.h>

#include "fusion/custom/kind.h"
#include "fusion/matcher.h"

typedef struct {
    fp_candidate candidate; /* member_count is 0 while there is none */
    uint32_t members[FP_MAX_MATCH_NODES];
    bool flawed; /* its rules did not quite fit, so its guard never ran */
} near_miss;

typedef struct {
    fp_matcher matcher; /* first, so that on_match can get back here */
    near_miss miss;     /* at this root */
    uint32_t largest;   /* the most members of a match at this root */
} search;

static const char *kind_of(const fp_matcher *matcher)
{
    static const char placeholder[] = "activation";
    const char *name = matcher->match.kind ? matcher->match.kind : matcher->indexed->pattern->name;
    const char *slot = matcher->activation == FP_OP_OPAQUE ? NULL : strstr(name, placeholder);
    char kind[96];

    if (!slot)
        return name;

    size_t stem = (size_t)(slot - name), length = strlen(fp_ops[matcher->activation].name);

    if (stem + length > sizeof kind)
        return name;
    memcpy(kind, name, stem);
    memcpy(kind + stem, fp_ops[matcher->activation].name, length);

    const char *interned = fp_intern_string(matcher->match.model, kind, stem + length);

    return interned ? interned : name;
}

static bool is_too_small(const fp_matcher *matcher, fp_ids members)
{
    return members.count < (matcher->indexed->pattern->matches_one_node ? 1 : 2);
}

static void note_miss(search *s, fp_ids members, fp_refusal refusal, bool flawed)
{
    near_miss *miss = &s->miss;
    uint32_t best = miss->candidate.member_count;

    if (is_too_small(&s->matcher, members) || members.count < best ||
        (members.count == best && (flawed || !miss->flawed)))
        return;
    memcpy(miss->members, members.items, members.count * sizeof *members.items);
    miss->flawed = flawed;
    miss->candidate = (fp_candidate){
        .kind = kind_of(&s->matcher),
        .members = miss->members,
        .member_count = members.count,
        .refusal = refusal,
    };
}

/* Of the match whose boundary is the flow's. */
static fp_refusal check_boundary(const fp_match *m, uint32_t result)
{
    const fp_id_vec *outputs = &m->flow->boundary.outputs;

    for (uint32_t i = 0; i < outputs->count; i++)
        if (outputs->items[i] != result &&
            fp_find_id((fp_ids){m->kept, m->counts.kept}, outputs->items[i]) == FP_NONE)
            return FP_REFUSE(ESCAPES, outputs->items[i],
                             "is needed outside, and this kernel does not write it");
    /* A second node reads only what the first makes, and a constant. */
    for (uint32_t i = 0; m->sketch_count > 0 && i < m->sketches->operand_count; i++) {
        uint32_t operand = m->sketches->operands[i];

        if (operand != FP_NONE && fp_is_member(m->flow, m->graph->tensors.items[operand].producer))
            return FP_REFUSE(OPERAND, operand, "is both an operand and an inner value");
    }
    return FP_ACCEPT;
}

static bool is_listed(const fp_planner *planner, uint32_t root, const char *kind, fp_ids members)
{
    for (uint32_t i = planner->first_named[root]; i < planner->candidates.count; i++) {
        const fp_candidate *other = &planner->candidates.items[i];
        bool same = other->member_count == members.count && strcmp(other->kind, kind) == 0;

        for (uint32_t m = 0; same && m < members.count; m++)
            same = fp_is_member(&planner->flow, other->members[m]);
        if (same)
            return true;
    }
    return false;
}

static fp_fused_node fuse_sketch(fp_model *model, const fp_sketch *sketch, const fp_node *root)
{
    const fp_type *types[FP_MAX_FUSED_OPERANDS + 1];
    uint32_t count = sketch->operand_count;
    bool retyped = sketch->result_type != NULL;

    for (uint32_t i = 0; i < count; i++) {
        types[i] = sketch->types[i];
        retyped |= types[i] != NULL;
    }
    types[count] = sketch->result_type;
    return (fp_fused_node){
        .node = {.name = root->name,
                 .label = fp_ops[sketch->op].name,
                 .params = fp_intern_params(model, sketch->op, &sketch->params),
                 .inputs = fp_arena_copy(&model->arena, sketch->operands, count, sizeof(uint32_t)),
                 .outputs = root->outputs + sketch->result_slot,
                 .operand_count = count,
                 .input_count = count,
                 .output_count = 1,
                 .op = (uint16_t)sketch->op},
        .types = retyped ? fp_arena_copy(&model->arena, types, count + 1, sizeof *types) : NULL,
    };
}

static fp_status make_proposal(const fp_matcher *matcher, const fp_proposal **made)
{
    const fp_match *m = &matcher->match;
    const fp_node *root = &m->graph->nodes.items[matcher->root];
    fp_arena *arena = &m->model->arena;
    fp_fused_node nodes[FP_COUNT_OF(m->sketches)];

    for (uint32_t i = 0; i < m->sketch_count; i++)
        nodes[i] = fuse_sketch(m->model, &m->sketches[i], root);

    fp_proposal proposal = {
        .custom = m->custom,
        .nodes = fp_arena_copy(arena, nodes, m->sketch_count, sizeof *nodes),
        .node_count = m->sketch_count,
        .absorbed = {fp_arena_copy(arena, m->absorbed, m->counts.absorbed, sizeof(uint32_t)),
                     m->counts.absorbed},
        .kernel = matcher->indexed->pattern->name,
    };

    *made = fp_arena_copy(arena, &proposal, 1, sizeof proposal);
    return fp_arena_status(arena);
}

/* A near miss says nothing new once it lies within a larger match, or a larger miss of its kind. */
static void drop_misses_inside(fp_planner *planner, const fp_candidate *outer)
{
    for (uint32_t m = 1; m < outer->member_count; m++) {
        uint32_t root = outer->members[m];

        for (uint32_t i = planner->first_named[root]; i < planner->first_named[root + 1]; i++) {
            fp_candidate *inner = &planner->candidates.items[i];
            bool inside =
                !inner->proposal && (outer->proposal || strcmp(outer->kind, inner->kind) == 0);

            for (uint32_t k = 0; inside && k < inner->member_count; k++)
                inside = fp_find_id(fp_members(outer), inner->members[k]) != FP_NONE;
            if (inside)
                inner->refusal = FP_IGNORE;
        }
    }
}

static fp_status add_named(fp_planner *planner, fp_candidate candidate)
{
    drop_misses_inside(planner, &candidate);
    return fp_add_candidate(planner, candidate);
}

static fp_status complete_variant(search *s)
{
    fp_matcher *matcher = &s->matcher;
    fp_planner *planner = matcher->planner;
    fp_match *m = &matcher->match;
    fp_refusal refusal = matcher->indexed->pattern->guard(m);
    fp_ids members = {m->members, m->counts.members};

    if (refusal.reason == FP_UNRELATED || m->overflowed || is_too_small(matcher, members))
        return FP_OK;
    for (uint32_t i = 0; i < members.count; i++)
        if (members.items[i] > matcher->root)
            return FP_OK;
    if (refusal.reason == FP_ACCEPTED) {
        FP_TRY(fp_find_boundary(&planner->flow, members));
        refusal = check_boundary(m, fp_result_of(planner, matcher->root));
    }
    if (refusal.reason == FP_ACCEPTED)
        FP_TRY(fp_check_convex(&planner->flow, FP_CONVEXITY_STEPS, &refusal));
    if (refusal.reason != FP_ACCEPTED) {
        note_miss(s, members, refusal, false);
        return FP_OK;
    }

    fp_candidate candidate = {kind_of(matcher), NULL, members.items, members.count};

    if (is_listed(planner, matcher->root, candidate.kind, members))
        return FP_OK;
    if (members.count > s->largest)
        s->largest = members.count;
    FP_TRY(make_proposal(matcher, &candidate.proposal));
    if (candidate.proposal->node_count == 1)
        fp_index_fusion(&matcher->index, matcher->root, candidate.proposal->nodes->node.op);
    FP_TRY(fp_assess(planner, matcher->indexed->spec, 0, &candidate));
    return add_named(planner, candidate);
}

static fp_status on_match(fp_matcher *matcher)
{
    search *s = (search *)matcher;
    fp_match *m = &matcher->match;
    fp_match_counts counts = m->counts;
    uint8_t variants = matcher->indexed->pattern->variants;

    m->kind = NULL;
    if (matcher->flaw.reason != FP_ACCEPTED) {
        note_miss(s, (fp_ids){m->members, counts.members}, matcher->flaw, true);
        return FP_OK;
    }
    for (m->variant = 0; m->variant == 0 || m->variant < variants; m->variant++) {
        m->kind = NULL;
        m->pattern = matcher->indexed->pattern;
        m->custom = NULL;
        m->sketch_count = 0;
        FP_TRY(complete_variant(s));
        m->counts = counts;
    }
    return FP_OK;
}

static fp_status search_root(search *s, uint32_t root)
{
    fp_planner *planner = s->matcher.planner;
    const fp_pattern_index *index = &s->matcher.index;

    s->matcher.root = root;
    s->miss.candidate.member_count = s->largest = 0;
    for (size_t p = 0; p < index->pattern_count; p++) {
        if (!(index->starts_at[p] & index->ops_at[root]))
            continue;
        /* A pattern sees the fusions of earlier patterns here, not its own. */
        planner->first_named[root + 1] = planner->candidates.count;
        s->matcher.indexed = &index->patterns[p];
        FP_TRY(fp_run_matcher(&s->matcher));
    }
    if (s->miss.candidate.member_count > s->largest)
        FP_TRY(add_named(planner, s->miss.candidate));
    planner->first_named[root + 1] = planner->candidates.count;
    return FP_OK;
}

static void remove_dropped_misses(fp_planner *planner)
{
    uint32_t kept = 0, next = 0;

    for (uint32_t root = 0; root < planner->graph->nodes.count; root++) {
        for (; next < planner->first_named[root + 1]; next++)
            if (planner->candidates.items[next].refusal.reason != FP_UNRELATED)
                planner->candidates.items[kept++] = planner->candidates.items[next];
        planner->first_named[root + 1] = kept;
    }
    planner->candidates.count = kept;
}

fp_status fp_match_patterns(fp_planner *planner)
{
    search *s = FP_NEW(planner->arena, search, 1);

    planner->first_named =
        FP_NEW(planner->arena, uint32_t, (size_t)planner->graph->nodes.count + 1);
    FP_TRY_ALLOC(s);
    FP_TRY_ALLOC(planner->first_named);
    s->matcher.planner = planner;
    s->matcher.match = (fp_match){planner->canonical.model, planner->x, planner->graph,
                                  &planner->flow, planner->canonical.source};
    s->matcher.on_match = on_match;
    for (size_t role = 0; role < FP_MAX_ROLES; role++)
        s->matcher.match.values[role] = FP_NONE;
    FP_TRY(fp_index_patterns(&s->matcher.index, planner));
    for (uint32_t root = 0; root < planner->graph->nodes.count; root++)
        FP_TRY(search_root(s, root));
    remove_dropped_misses(planner);
    fp_arena_release(planner->arena, s->matcher.index.ops_at,
                     planner->graph->nodes.count * sizeof(fp_op_set));
    return fp_arena_status(planner->arena);
}
