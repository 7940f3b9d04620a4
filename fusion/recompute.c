/* Selection packs disjoint groups, so a value with several readers is written to memory. Afterwards
 * each cheap one is tried the other way: every reader computes it, and none writes it. */
#include <math.h>
#include <string.h>

#include "fusion/generic/fit.h"

enum { MAX_COPIES = 24, MAX_READERS = 256, MAX_READER_NODES = 256, MAX_FLOPS_PER_ELEMENT = 2 };

/* A fusion or a lone node that reads the value, maybe through views. */
typedef struct {
    uint32_t root;
    uint32_t reads; /* a bit for each of the trial's nodes that leads to it */
    fp_candidate with_copies;
} reader;

typedef struct {
    fp_planner *planner;
    fp_arena *scratch;
    uint32_t *chosen_of, *last_copy_of;
    uint32_t *turn_of; /* by node: its place in the running order */

    /* The trial: the nodes that make the value, then its views. */
    uint32_t nodes[MAX_COPIES], count;
    uint32_t needs[MAX_COPIES]; /* by each, a bit for those that it takes */
    uint32_t uses[MAX_COPIES];
    FP_VEC(reader) readers;
    fp_id_vec members;
} recomputer;

static const fp_candidate *fusion_of(const recomputer *r, uint32_t node)
{
    return r->chosen_of[node] == FP_NONE ? NULL : &r->planner->candidates.items[r->chosen_of[node]];
}

static uint64_t time_of(const recomputer *r, uint32_t node)
{
    const fp_candidate *fusion = fusion_of(r, node);

    return fusion ? fusion->fused.time_ps
                  : fp_signature_of(&r->planner->pricing, node)->price.time_ps;
}

static bool is_cheap(const recomputer *r, uint32_t node)
{
    const fp_planner *planner = r->planner;
    const fp_node *n = &planner->graph->nodes.items[node];

    if (n->output_count != 1 || planner->flow.nodes[node].always_exits ||
        !fp_op_is(n->op, FP_TRAIT_MAP | FP_TRAIT_MOVE | FP_TRAIT_VIEW) ||
        fp_check_fusable(planner, node).reason != FP_ACCEPTED)
        return false;

    fp_workload work = fp_member_workload(&planner->pricing, node);

    return work.flops / MAX_FLOPS_PER_ELEMENT <= work.output_elements;
}

static bool may_take_copies(const recomputer *r, uint32_t node)
{
    const fp_candidate *fusion = fusion_of(r, node);

    return r->last_copy_of[node] == FP_NONE &&
           fp_check_fusable(r->planner, node).reason == FP_ACCEPTED &&
           (!fusion || (!fusion->pinned && fusion->member_count <= MAX_READER_NODES &&
                        (fp_is_generic(fusion) || fp_is_generated(fusion))));
}

static bool add_reader(recomputer *r, uint32_t node, uint32_t reads)
{
    uint32_t root = fusion_of(r, node) ? fusion_of(r, node)->members[0] : node, at = 0;

    while (at < r->readers.count && r->readers.items[at].root != root)
        at++;
    if (!may_take_copies(r, node) || at == MAX_READERS ||
        (at == r->readers.count && FP_PUSH(r->scratch, &r->readers, ((reader){root})) != FP_OK))
        return false;
    r->readers.items[at].reads |= reads;
    return true;
}

static bool is_in_trial(const recomputer *r, uint32_t node)
{
    return fp_find_id((fp_ids){r->nodes, r->count}, node) != FP_NONE;
}

/* The node, and all that leads to it within its fusion. False if they cannot be copied. */
static bool find_makers(recomputer *r, uint32_t node)
{
    r->nodes[0] = node;
    r->count = 1;
    for (uint32_t i = 0; i < r->count; i++) {
        fp_ids producers = fp_list(r->planner->flow.dag.producers, r->nodes[i]);

        for (uint32_t p = 0; p < producers.count; p++) {
            uint32_t producer = producers.items[p];

            if (r->last_copy_of[producer] != FP_NONE)
                return false;
            if (!fusion_of(r, node) || r->chosen_of[producer] != r->chosen_of[node] ||
                is_in_trial(r, producer))
                continue;
            if (r->count == MAX_COPIES)
                return false;
            r->nodes[r->count++] = producer;
        }
    }
    return true;
}

/* False if some reader cannot compute it. */
static bool find_readers(recomputer *r)
{
    uint32_t makers = r->count;

    r->readers.count = 0;
    for (uint32_t i = 0; i < makers; i++)
        r->needs[i] = (1U << makers) - 1;
    for (uint32_t i = 0; i < r->count; i++) {
        fp_ids consumers = fp_list(r->planner->flow.dag.consumers, r->nodes[i]);

        for (uint32_t c = 0; c < consumers.count; c++) {
            uint32_t node = consumers.items[c];
            bool is_view = !fusion_of(r, node) && fp_is_free(&r->planner->pricing, node);

            if (is_in_trial(r, node))
                continue;
            /* Any other reader of an inner value would compute the last one for nothing. */
            if (i > 0 && i < makers && r->chosen_of[node] != r->chosen_of[r->nodes[0]])
                return false;
            if (is_view ? r->count == MAX_COPIES : !add_reader(r, node, r->needs[i]))
                return false;
            if (is_view) {
                r->needs[r->count] = r->needs[i] | 1U << r->count;
                r->nodes[r->count++] = node;
            }
        }
    }
    return r->readers.count > 1;
}

/* A price counts each element once, but a kernel computes a broadcast one wherever it is read. */
static uint64_t time_of_repeats(const recomputer *r, const reader *to)
{
    const fp_pricing *pricing = &r->planner->pricing;
    fp_workload whole = {0};
    double flops = 0;

    for (uint32_t m = 0; m < to->with_copies.member_count; m++) {
        fp_workload part = fp_member_workload(pricing, to->with_copies.members[m]);

        fp_workload_join(&whole, &part);
    }
    for (uint32_t i = 0; i < r->count; i++) {
        uint64_t own =
            to->with_copies.proposal ? 0 : fp_member_workload(pricing, r->nodes[i]).output_elements;

        if ((to->reads >> i & 1) && !fp_is_free(pricing, r->nodes[i]))
            flops += (double)(whole.output_elements - own);
    }
    return (uint64_t)fmin(1e3 * flops / fp_target_flops_per_ns(pricing->target), 0x1p50);
}

/* Prices the reader with its copies, all as members. `time_ps` is UINT64_MAX if it cannot run. */
static fp_status try_reader(recomputer *r, reader *to, uint64_t *time_ps)
{
    const fp_candidate *old = fusion_of(r, to->root);
    fp_candidate alone = {FP_GENERIC_KIND, NULL, &to->root, 1, .spec = r->planner->generic};

    old = old ? old : &alone;

    uint32_t count = old->member_count + old->copy_count;
    uint32_t *members = fp_new_ids(r->scratch, count + r->count);

    FP_TRY_ALLOC(members);
    memcpy(members, old->members, count * sizeof *members);
    for (uint32_t i = 0; i < r->count; i++)
        if ((to->reads >> i & 1) && fp_find_id(fp_members(old), r->nodes[i]) == FP_NONE)
            members[count++] = r->nodes[i];
    to->with_copies = (fp_candidate){old->kind, old->proposal, members, count};
    FP_TRY(fp_assess(r->planner, old->spec, 0, &to->with_copies));
    *time_ps =
        to->with_copies.refusal.reason == FP_ACCEPTED && count - old->member_count <= UINT8_MAX
            ? to->with_copies.fused.time_ps + time_of_repeats(r, to)
            : UINT64_MAX;
    return FP_OK;
}

/* A node belongs to the first reader that computes it. */
static fp_status adopt(recomputer *r, const reader *to, uint32_t *unowned)
{
    fp_candidate made = to->with_copies;
    const fp_candidate *old = fusion_of(r, to->root);
    uint32_t own = old ? old->member_count : 1, id = r->planner->candidates.count;

    r->members.count = 0;
    for (int are_copies = 0; are_copies <= 1; are_copies++) {
        made.member_count = r->members.count;
        for (uint32_t m = 0; m < to->with_copies.member_count; m++) {
            uint32_t node = made.members[m], i = fp_find_id((fp_ids){r->nodes, r->count}, node);

            if (are_copies == (i == FP_NONE ? m >= own : !(*unowned >> i & 1)))
                FP_TRY(FP_PUSH(r->scratch, &r->members, node));
            if (i != FP_NONE)
                r->last_copy_of[node] = to->root;
        }
    }
    *unowned &= ~to->reads;
    made.is_regrouped = true;
    made.members = r->members.items;
    made.copy_count = (uint8_t)(r->members.count - made.member_count);
    for (uint32_t m = 0; m < made.member_count; m++)
        r->chosen_of[made.members[m]] = id;
    return fp_add_candidate(r->planner, made);
}

static fp_status adopt_in_order(recomputer *r)
{
    uint32_t unowned = UINT32_MAX;

    for (; r->readers.count > 0; r->readers.count--) {
        reader *first = r->readers.items, *last = &r->readers.items[r->readers.count - 1];

        for (reader *other = first; other <= last; other++)
            first = r->turn_of[other->root] < r->turn_of[first->root] ? other : first;
        FP_TRY(adopt(r, first, &unowned));
        *first = *last;
    }
    return FP_OK;
}

/* A value that has no uses is never written. */
static void swap_uses(recomputer *r)
{
    for (uint32_t i = 0; i < r->count; i++) {
        uint32_t *uses = &r->planner->flow.tensors[fp_result_of(r->planner, r->nodes[i])].uses;
        uint32_t held = r->uses[i];

        r->uses[i] = *uses;
        *uses = held;
    }
}

static uint32_t readers_in_its_fusion(const recomputer *r, uint32_t node)
{
    fp_ids consumers = fp_list(r->planner->flow.dag.consumers, node);
    uint32_t count = 0;

    for (uint32_t c = 0; fusion_of(r, node) && c < consumers.count; c++)
        count += r->chosen_of[consumers.items[c]] == r->chosen_of[node];
    return count;
}

/* A fusion that does nothing but make the value is dissolved. Any other is one of its readers. */
static fp_status try_value(recomputer *r, uint32_t node)
{
    const fp_candidate *maker = fusion_of(r, node);
    uint32_t within = readers_in_its_fusion(r, node);

    if (within == fp_list(r->planner->flow.dag.consumers, node).count || (maker && maker->pinned) ||
        !find_makers(r, node))
        return FP_OK;

    bool dissolves = !maker || maker->member_count == r->count;
    uint64_t now = dissolves ? time_of(r, node) : 0, instead = 0, time_ps;

    if ((dissolves ? now == 0 : within == 0) || !find_readers(r))
        return FP_OK;
    for (uint32_t i = 0; i < r->count; i++)
        if (!is_cheap(r, r->nodes[i]))
            return FP_OK;
    memset(r->uses, 0, sizeof r->uses);
    swap_uses(r);
    for (uint32_t i = 0; i < r->readers.count && instead != UINT64_MAX; i++) {
        FP_TRY(try_reader(r, &r->readers.items[i], &time_ps));
        now += time_of(r, r->readers.items[i].root);
        instead = __builtin_add_overflow(instead, time_ps, &instead) ? UINT64_MAX : instead;
    }
    if (instead < now)
        return adopt_in_order(r);
    swap_uses(r);
    return FP_OK;
}

fp_status fp_recompute(fp_planner *planner, const uint32_t *order, fp_arena *scratch,
                       uint32_t *chosen_of, uint32_t *last_copy_of)
{
    uint32_t count = planner->graph->nodes.count;
    recomputer r = {planner, scratch, .turn_of = fp_new_ids(scratch, count)};

    r.chosen_of = chosen_of;
    r.last_copy_of = last_copy_of;
    FP_TRY_ALLOC(r.turn_of);
    for (uint32_t turn = 0; turn < count; turn++)
        r.turn_of[order[turn]] = turn;
    for (uint32_t turn = count; turn-- > 0;)
        if (last_copy_of[order[turn]] == FP_NONE)
            FP_TRY(try_value(&r, order[turn]));
    return fp_arena_status(scratch);
}
