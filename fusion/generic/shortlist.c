#include "fusion/generic/shortlist.h"

/* In bytes. A candidate's cost includes what selection spends on it. */
enum {
    GRANT = 32 << 20,
    ALLOWANCE_PER_NODE = 160,
    CANDIDATE_COST = sizeof(fp_candidate) + sizeof(fp_offer) + 16,
    PROPOSAL_COST = sizeof(fp_proposal) + sizeof(fp_fused_node),
};

fp_status fp_shortlist_open(fp_shortlist *shortlist, fp_planner *planner)
{
    *shortlist = (fp_shortlist){
        .planner = planner,
        .prices = FP_NEW(planner->arena, uint64_t, planner->graph->nodes.count),
        .credit = GRANT,
    };
    return shortlist->prices ? FP_OK : FP_ERR_NOMEM;
}

void fp_shortlist_close(fp_shortlist *shortlist)
{
    fp_arena *arena = shortlist->planner->arena;

    fp_arena_release(arena, shortlist->prices,
                     shortlist->planner->graph->nodes.count * sizeof *shortlist->prices);
    FP_VEC_RELEASE(arena, &shortlist->members);
}

static uint64_t gain_of(const fp_shortlist *shortlist, const fp_candidate *candidate)
{
    uint64_t paid = candidate->fused.time_ps;

    if (candidate->refusal.reason != FP_ACCEPTED)
        return 0;
    for (uint32_t m = 1; m < candidate->member_count; m++)
        if (__builtin_add_overflow(paid, shortlist->prices[candidate->members[m]], &paid))
            return 0;

    uint64_t parts = fp_parts_time(shortlist->planner, fp_members(candidate));

    return parts > paid ? parts - paid : 0;
}

static fp_applicant *find_cycle(const fp_shortlist *shortlist)
{
    for (uint32_t i = 0; i < shortlist->applicants.count; i++)
        if (shortlist->applicants.items[i].candidate.refusal.reason == FP_REJECT_CYCLE)
            return &shortlist->applicants.items[i];
    return NULL;
}

fp_status fp_shortlist_add(fp_shortlist *shortlist, fp_candidate candidate, bool essential)
{
    /* The parts of a group mostly share its cycle, so the largest at a root speaks for all. */
    fp_applicant *cycle =
        candidate.refusal.reason == FP_REJECT_CYCLE ? find_cycle(shortlist) : NULL;

    if (cycle && cycle->candidate.member_count >= candidate.member_count)
        return FP_OK;

    fp_arena *arena = shortlist->planner->arena;
    fp_applicant applicant = {candidate, shortlist->members.count, gain_of(shortlist, &candidate),
                              essential};

    for (uint32_t m = 0; m < candidate.member_count; m++)
        FP_TRY(FP_PUSH(arena, &shortlist->members, candidate.members[m]));
    if (!cycle)
        return FP_PUSH(arena, &shortlist->applicants, applicant);
    *cycle = applicant;
    return FP_OK;
}

static uint64_t cost_of(const fp_candidate *candidate)
{
    return CANDIDATE_COST + (candidate->proposal ? PROPOSAL_COST : 0) +
           candidate->member_count * sizeof *candidate->members;
}

static void charge(fp_shortlist *shortlist, const fp_candidate *candidate)
{
    uint64_t cost = cost_of(candidate);

    shortlist->credit -= cost < shortlist->credit ? cost : shortlist->credit;
}

static bool raises_price(fp_shortlist *shortlist, const fp_candidate *candidate, uint32_t root,
                         uint64_t gain)
{
    if (!candidate->single_exit || gain <= shortlist->prices[root])
        return false;
    shortlist->prices[root] = gain;
    return true;
}

/* Sets the root's price, and keeps the applicant that sets it, if one does. */
static void price_root(fp_shortlist *shortlist, uint32_t root)
{
    const fp_planner *planner = shortlist->planner;
    fp_applicant *best = NULL;

    for (uint32_t i = planner->first_named[root]; i < planner->first_named[root + 1]; i++) {
        const fp_candidate *named = &planner->candidates.items[i];

        charge(shortlist, named);
        raises_price(shortlist, named, root, gain_of(shortlist, named));
    }
    for (uint32_t i = 0; i < shortlist->applicants.count; i++) {
        fp_applicant *applicant = &shortlist->applicants.items[i];

        if (raises_price(shortlist, &applicant->candidate, root, applicant->gain))
            best = applicant;
    }
    if (best)
        best->kept = true;
}

static bool is_more_promising(const fp_applicant *a, const fp_applicant *b)
{
    if (a->gain != b->gain)
        return a->gain > b->gain;
    return a->candidate.refusal.reason == FP_ACCEPTED && b->candidate.refusal.reason != FP_ACCEPTED;
}

/* The most promising applicant that is not kept yet, or NULL. */
static fp_applicant *next_in_line(const fp_shortlist *shortlist)
{
    fp_applicant *next = NULL;

    for (uint32_t i = 0; i < shortlist->applicants.count; i++) {
        fp_applicant *applicant = &shortlist->applicants.items[i];

        if (!applicant->kept && (!next || is_more_promising(applicant, next)))
            next = applicant;
    }
    return next;
}

/* Returns whether it covers them all. */
static bool spend_credit(fp_shortlist *shortlist)
{
    fp_applicant *applicants = shortlist->applicants.items, *next;
    uint64_t wanted = 0;

    for (uint32_t i = 0; i < shortlist->applicants.count; i++) {
        if (applicants[i].kept)
            charge(shortlist, &applicants[i].candidate);
        else
            wanted += cost_of(&applicants[i].candidate);
    }
    if (wanted <= shortlist->credit) {
        shortlist->credit -= wanted;
        return true;
    }
    while ((next = next_in_line(shortlist)) && cost_of(&next->candidate) <= shortlist->credit) {
        next->kept = true;
        charge(shortlist, &next->candidate);
    }
    return false;
}

fp_status fp_shortlist_settle(fp_shortlist *shortlist, uint32_t root, bool *dropped)
{
    shortlist->credit += ALLOWANCE_PER_NODE;
    price_root(shortlist, root);
    *dropped = !spend_credit(shortlist);
    for (uint32_t i = 0; i < shortlist->applicants.count; i++) {
        fp_applicant *applicant = &shortlist->applicants.items[i];

        shortlist->is_short = *dropped;
        applicant->candidate.members = shortlist->members.items + applicant->first_member;
        if (applicant->kept || !*dropped)
            FP_TRY(fp_add_candidate(shortlist->planner, applicant->candidate));
    }
    shortlist->applicants.count = shortlist->members.count = 0;
    return FP_OK;
}
