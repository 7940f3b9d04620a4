#include "fusion/select/order.h"

#include <string.h>

/* The links that elimination may add, which keeps time and memory linear. */
enum { FILL_PER_VERTEX = 2, FILL_ALLOWANCE = 4096 };

fp_status fp_order_begin(fp_order *order, uint32_t vertex_count)
{
    fp_index *index = &order->index;

    /* Clearing a large index for each of many small graphs would be quadratic. */
    if (index->capacity > 16 * (size_t)vertex_count + 1024) {
        fp_arena_release(order->arena, index->slots, index->capacity * sizeof *index->slots);
        *index = (fp_index){0};
    } else if (index->count) {
        memset(index->slots, 0, index->capacity * sizeof *index->slots);
        index->count = 0;
    }
    order->links.count = 0;
    FP_TRY(FP_RESERVE(order->arena, &order->vertices, vertex_count));
    order->vertices.count = vertex_count;
    for (uint32_t v = 0; v < vertex_count; v++)
        order->vertices.items[v] = (fp_order_vertex){.first_link = FP_NONE, .last_peer = FP_NONE};
    return FP_OK;
}

fp_status fp_order_link(fp_order *order, uint32_t a, uint32_t b)
{
    if (order->vertices.items[a].last_peer == b)
        return FP_OK;
    order->vertices.items[a].last_peer = b;

    fp_link link = {.ends = {a < b ? a : b, a < b ? b : a}};
    fp_probe probe = {.hash = fp_hash(link.ends, sizeof link.ends)};

    for (uint32_t id; (id = fp_index_next(&order->index, &probe)) != FP_NONE;)
        if (memcmp(order->links.items[id].ends, link.ends, sizeof link.ends) == 0)
            return FP_OK;
    for (int side = 0; side < 2; side++) {
        fp_order_vertex *end = &order->vertices.items[link.ends[side]];

        link.next[side] = end->first_link;
        end->first_link = order->links.count;
        end->degree++;
    }
    FP_TRY(fp_index_add(order->arena, &order->index, probe.hash, order->links.count));
    return FP_PUSH(order->arena, &order->links, link);
}

static fp_status enqueue(fp_order *order, uint32_t vertex)
{
    uint32_t degree = order->vertices.items[vertex].degree;

    if (degree > FP_ORDER_MAX_DEGREE)
        return FP_OK;
    return FP_PUSH(order->arena, &order->by_degree[degree], vertex);
}

/* Among equals the latest comes first, so elimination works along a path instead of all over it. */
static uint32_t dequeue(fp_order *order)
{
    for (uint32_t degree = 0; degree <= FP_ORDER_MAX_DEGREE; degree++)
        for (fp_id_vec *stack = &order->by_degree[degree]; stack->count;) {
            uint32_t vertex = stack->items[--stack->count];

            if (order->vertices.items[vertex].degree == degree)
                return vertex;
        }
    return FP_NONE;
}

static fp_status eliminate(fp_order *order, uint32_t vertex)
{
    fp_order_vertex *vertices = order->vertices.items;
    uint32_t peers[FP_ORDER_MAX_DEGREE], count = 0;

    for (uint32_t id = vertices[vertex].first_link; id != FP_NONE;) {
        const fp_link *link = &order->links.items[id];
        int side = link->ends[1] == vertex;

        if (vertices[link->ends[!side]].degree != FP_NONE)
            peers[count++] = link->ends[!side];
        id = link->next[side];
    }
    vertices[vertex].degree = FP_NONE;
    fp_sort_ids(peers, count);
    for (uint32_t i = count; i-- > 0;) {
        for (uint32_t j = 0; j < i; j++)
            FP_TRY(fp_order_link(order, peers[j], peers[i]));
        vertices[peers[i]].degree--;
        FP_TRY(enqueue(order, peers[i]));
    }
    return FP_OK;
}

fp_status fp_order_finish(fp_order *order, fp_id_vec *sequence)
{
    uint32_t vertex_count = order->vertices.count;
    size_t link_limit =
        order->links.count + (size_t)vertex_count * FILL_PER_VERTEX + FILL_ALLOWANCE;

    for (uint32_t degree = 0; degree <= FP_ORDER_MAX_DEGREE; degree++)
        order->by_degree[degree].count = 0;
    for (uint32_t vertex = vertex_count; vertex-- > 0;)
        FP_TRY(enqueue(order, vertex));
    for (sequence->count = 0; sequence->count < vertex_count;) {
        uint32_t vertex = dequeue(order);

        if (vertex == FP_NONE || order->links.count > link_limit)
            return FP_ERR_LIMIT;
        FP_TRY(FP_PUSH(order->arena, sequence, vertex));
        FP_TRY(eliminate(order, vertex));
    }
    return FP_OK;
}
