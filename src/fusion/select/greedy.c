#include "fusion/select/methods.h"

#include "fusion/select/prices.h"
#include "fusion/select/tangles.h"

/* A root, standing for the first of its offers that has not been ruled out. */
typedef struct {
    uint64_t key;
    uint32_t root;
    uint32_t at; /* in `ranked` */
} contender;

typedef struct {
    fp_market *market;
    fp_pack_method method;
    uint32_t *ranked; /* each root's offers, best first */
    contender *heap;
    uint32_t count;
} contest;

static bool saves_more(fp_market *market, const fp_offer *a, const fp_offer *b)
{
    (void)market;
    return a->saving > b->saving;
}

static bool is_larger(fp_market *market, const fp_offer *a, const fp_offer *b)
{
    (void)market;
    return a->member_count > b->member_count;
}

static bool beats(const contender *a, const contender *b)
{
    return a->key != b->key ? a->key > b->key : a->root < b->root;
}

static void sift_down(contest *c, size_t at)
{
    contender moving = c->heap[at];

    for (size_t child; (child = 2 * at + 1) < c->count; at = child) {
        child += child + 1 < c->count && beats(&c->heap[child + 1], &c->heap[child]);
        if (!beats(&c->heap[child], &moving))
            break;
        c->heap[at] = c->heap[child];
    }
    c->heap[at] = moving;
}

/* Moves on to an offer that passes the filter; false if the root has none left. */
static bool advance(const contest *c, contender *entry, fp_offer_filter filter)
{
    const fp_market *market = c->market;

    if (fp_is_marked(market, entry->root))
        return false;
    for (; entry->at < market->rooted.first[entry->root + 1]; entry->at++) {
        const fp_offer *offer = &market->offers[c->ranked[entry->at]];

        if (fp_admits(market, filter, offer)) {
            entry->key = c->method == FP_PACK_LARGEST ? offer->member_count : offer->saving;
            return true;
        }
    }
    return false;
}

static void fill(contest *c, fp_offer_filter filter, uint32_t *picks)
{
    fp_market *market = c->market;

    fp_mark_plan(market, picks);
    for (uint32_t root = 0; root < market->dag.node_count; root++) {
        c->heap[c->count] = (contender){.root = root, .at = market->rooted.first[root]};
        c->count += advance(c, &c->heap[c->count], filter);
    }
    for (uint32_t at = c->count / 2; at-- > 0;)
        sift_down(c, at);
    while (c->count) {
        contender *top = &c->heap[0];
        uint32_t id = c->ranked[top->at];

        if (fp_fits(market, &market->offers[id])) {
            picks[top->root] = id;
            fp_mark_members(market, &market->offers[id]);
        }
        if (!advance(c, top, filter))
            *top = c->heap[--c->count];
        sift_down(c, 0);
    }
}

fp_status fp_pack_greedily(fp_market *market, fp_pack_method method, uint32_t *picks)
{
    fp_tangles tangles = {.market = market};
    contest c = {
        .market = market,
        .method = method,
        .ranked = fp_arena_copy(market->arena, market->rooted.items, market->offer_count,
                                sizeof(uint32_t)),
        .heap = FP_NEW(market->arena, contender, market->dag.node_count),
    };

    FP_TRY_ALLOC(c.ranked && c.heap);
    FP_TRY(fp_sort_by_root(market, c.ranked, method == FP_PACK_LARGEST ? is_larger : saves_more));
    fill(&c, FP_FITTING_OFFER, picks);
    FP_TRY(fp_find_tangles(&tangles, picks));
    if (tangles.count) {
        FP_TRY(fp_untangle(&tangles, picks));
        fill(&c, FP_FITTING_SINGLE_EXIT_OFFER, picks);
    }
    return FP_OK;
}
