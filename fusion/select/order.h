/* An order in which to eliminate the vertices of a graph so that few are linked at once: always
 * one whose peers, which then become each other's, have the fewest strangers among them.
 *
 * Functions give FP_ERR_LIMIT when the graph is too far from a tree of cliques; it is then void. */
#ifndef FP_FUSION_SELECT_ORDER_H
#define FP_FUSION_SELECT_ORDER_H

#include "base/vec.h"
#include "fusion/select/recycler.h"

enum { FP_MAX_PEERS = 127 };

typedef struct {
    uint32_t *peers;
    uint32_t peer_count;
    uint32_t doubtful;       /* at most this many peers are repeats or gone; only hubs have any */
    uint32_t previous, next; /* in its queue */
    uint32_t stamp;
    uint32_t last_clique; /* the latest that had it */
    uint16_t cliques;     /* bit i: the clique i before that one had it too */
    uint8_t size_class;
    uint8_t acquainted; /* at least this many of its peers are each other's */
    uint8_t queue;      /* valid unless it has too many peers or is not free */
} fp_order_vertex;

/* Its memory serves one graph after another. Start from (fp_order){.blocks = recycler}. */
typedef struct {
    fp_recycler *blocks;
    FP_VEC(fp_order_vertex) vertices;
    uint32_t queues[FP_MAX_PEERS + 1]; /* by cost, the latest arrival first */
    uint32_t free_count;               /* the vertices from here on are never queued */
    uint32_t stamp, clique_count;
    size_t peer_total, peer_limit;
} fp_order;

/* Starts a graph. Only the first `free_count` vertices are suggested; cliques may name others. */
fp_status fp_order_begin(fp_order *order, uint32_t free_count);
/* Makes the vertices each other's peers. Fastest when larger cliques come first. */
fp_status fp_order_add_clique(fp_order *order, fp_ids clique);
/* Call once, after the last clique. */
void fp_order_seal(fp_order *order);

fp_status fp_order_suggest(const fp_order *order, uint32_t *vertex);
fp_status fp_order_eliminate(fp_order *order, uint32_t id);

#endif
