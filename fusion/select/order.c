#include "fusion/select/order.h"

enum {
    /* A longer list is a hub's. Tidying it at every change would be quadratic. */
    SHORT_LIST = 2 * FP_MAX_PEERS + 2,
    /* How far elimination may swell the lists, which keeps memory linear. */
    FILL_PER_VERTEX = 4,
    FILL_ALLOWANCE = 1 << 16,
    CLIQUES_REMEMBERED = 16,
};

#define GONE UINT32_MAX /* the stamp of an eliminated vertex */

fp_status fp_order_begin(fp_order *order, uint32_t free_count)
{
    order->vertices.count = order->stamp = order->clique_count = 0;
    order->free_count = free_count;
    memset(order->queues, 0xFF, sizeof order->queues);
    return FP_EXTEND(order->blocks->arena, &order->vertices, free_count);
}

static fp_status make_room(fp_order *order, fp_order_vertex *vertex, size_t count)
{
    uint8_t size_class = fp_size_class(count * sizeof *vertex->peers);

    if (size_class <= vertex->size_class)
        return FP_OK;

    uint32_t *peers = fp_take_block(order->blocks, size_class);

    FP_TRY_ALLOC(peers);
    if (vertex->peers) {
        memcpy(peers, vertex->peers, vertex->peer_count * sizeof *peers);
        fp_return_block(order->blocks, vertex->peers, vertex->size_class);
    }
    vertex->peers = peers;
    vertex->size_class = size_class;
    return FP_OK;
}

/* Moves to `kept` the ids that are neither stamped nor gone, and stamps them. */
static uint32_t keep_fresh(fp_order *order, fp_ids ids, uint32_t *kept)
{
    fp_order_vertex *vertices = order->vertices.items;
    uint32_t count = 0, stamp = order->stamp;

    for (uint32_t i = 0; i < ids.count; i++)
        if (vertices[ids.items[i]].stamp < stamp) {
            vertices[ids.items[i]].stamp = stamp;
            kept[count++] = ids.items[i];
        }
    return count;
}

/* Gives the vertex the peers of a clique that it is in, and drops those that are gone. */
static fp_status meet(fp_order *order, uint32_t id, fp_ids clique)
{
    fp_order_vertex *vertex = &order->vertices.items[id];
    uint32_t fresh[FP_MAX_PEERS];

    order->peer_total -= vertex->peer_count;
    if (clique.count > vertex->acquainted)
        vertex->acquainted = (uint8_t)(clique.count - 1);
    vertex->doubtful += clique.count + 1;
    if (vertex->peer_count <= SHORT_LIST || vertex->doubtful >= vertex->peer_count / 2) {
        if (++order->stamp == GONE)
            return FP_ERR_LIMIT;
        vertex->stamp = order->stamp;
        vertex->doubtful = 0;
        vertex->peer_count =
            keep_fresh(order, (fp_ids){vertex->peers, vertex->peer_count}, vertex->peers);
        clique = (fp_ids){fresh, keep_fresh(order, clique, fresh)};
    }
    if (clique.count) {
        FP_TRY(make_room(order, vertex, (size_t)vertex->peer_count + clique.count));
        memcpy(vertex->peers + vertex->peer_count, clique.items, clique.count * sizeof *fresh);
        vertex->peer_count += clique.count;
    }
    order->peer_total += vertex->peer_count;
    return FP_OK;
}

/* Bit i: the clique i before the latest has the vertex. */
static uint16_t recent_cliques(const fp_order *order, const fp_order_vertex *vertex)
{
    uint32_t age = order->clique_count - vertex->last_clique;

    return age < CLIQUES_REMEMBERED ? (uint16_t)(vertex->cliques << age) : 0;
}

fp_status fp_order_add_clique(fp_order *order, fp_ids clique)
{
    uint16_t containing = UINT16_MAX;

    if (clique.count > FP_MAX_PEERS)
        return FP_ERR_LIMIT;
    for (uint32_t i = 0; i < clique.count; i++) {
        FP_TRY(FP_EXTEND(order->blocks->arena, &order->vertices, clique.items[i] + 1));
        containing &= recent_cliques(order, &order->vertices.items[clique.items[i]]);
    }
    if (containing) /* Most offers lie within one that came just before. */
        return FP_OK;
    order->clique_count++;
    for (uint32_t i = 0; i < clique.count; i++) {
        fp_order_vertex *vertex = &order->vertices.items[clique.items[i]];

        vertex->cliques = recent_cliques(order, vertex) | 1;
        vertex->last_clique = order->clique_count;
        FP_TRY(meet(order, clique.items[i], clique));
    }
    return FP_OK;
}

static bool is_queued(const fp_order *order, uint32_t id)
{
    return id < order->free_count && order->vertices.items[id].peer_count <= FP_MAX_PEERS;
}

/* The square root of about twice the pairs of peers that are strangers. Counting peers alone would
 * take a mask that a few layers share before the layers, whose tables would then multiply. */
static uint8_t cost_of(const fp_order_vertex *vertex)
{
    uint32_t pairs =
        vertex->peer_count * vertex->peer_count - vertex->acquainted * vertex->acquainted;
    uint32_t root = 0;

    for (uint32_t bit = 64; bit; bit /= 2)
        root += (root + bit) * (root + bit) <= pairs ? bit : 0;
    return (uint8_t)root;
}

static void enqueue(fp_order *order, uint32_t id)
{
    fp_order_vertex *vertex = &order->vertices.items[id];

    if (!is_queued(order, id))
        return;
    vertex->queue = cost_of(vertex);
    vertex->previous = FP_NONE;
    vertex->next = order->queues[vertex->queue];
    if (vertex->next != FP_NONE)
        order->vertices.items[vertex->next].previous = id;
    order->queues[vertex->queue] = id;
}

static void dequeue(fp_order *order, uint32_t id)
{
    const fp_order_vertex *vertex = &order->vertices.items[id];

    if (!is_queued(order, id))
        return;
    if (vertex->previous == FP_NONE)
        order->queues[vertex->queue] = vertex->next;
    else
        order->vertices.items[vertex->previous].next = vertex->next;
    if (vertex->next != FP_NONE)
        order->vertices.items[vertex->next].previous = vertex->previous;
}

void fp_order_seal(fp_order *order)
{
    order->peer_limit =
        order->peer_total + (size_t)order->vertices.count * FILL_PER_VERTEX + FILL_ALLOWANCE;
    for (uint32_t id = order->free_count; id-- > 0;)
        enqueue(order, id);
}

fp_status fp_order_suggest(const fp_order *order, uint32_t *vertex)
{
    for (uint32_t cost = 0; cost <= FP_MAX_PEERS; cost++)
        if ((*vertex = order->queues[cost]) != FP_NONE)
            return FP_OK;
    return FP_ERR_LIMIT;
}

fp_status fp_order_eliminate(fp_order *order, uint32_t id)
{
    fp_order_vertex *vertex = &order->vertices.items[id];

    if (vertex->peer_count > FP_MAX_PEERS || order->peer_total > order->peer_limit)
        return FP_ERR_LIMIT;
    dequeue(order, id);
    vertex->stamp = GONE;
    if (!vertex->peers)
        return FP_OK;
    /* The order of a clique's members must not break ties. */
    fp_sort_ids(vertex->peers, vertex->peer_count);
    for (uint32_t i = vertex->peer_count; i-- > 0;) {
        fp_order_vertex *peer = &order->vertices.items[vertex->peers[i]];

        dequeue(order, vertex->peers[i]);
        peer->acquainted -= peer->acquainted > 0;
        FP_TRY(meet(order, vertex->peers[i], (fp_ids){vertex->peers, vertex->peer_count}));
        enqueue(order, vertex->peers[i]);
    }
    order->peer_total -= vertex->peer_count;
    fp_return_block(order->blocks, vertex->peers, vertex->size_class);
    return FP_OK;
}
