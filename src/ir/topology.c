#include "ir/topology.h"

#include <igraph.h>
#include <pthread.h>

static pthread_mutex_t igraph_lock = PTHREAD_MUTEX_INITIALIZER;

/* Fills `answer` with one number for each vertex. */
typedef igraph_error_t query(const igraph_t *graph, igraph_vector_int_t *answer);

static igraph_error_t query_order(const igraph_t *graph, igraph_vector_int_t *answer)
{
    return igraph_topological_sorting(graph, answer, IGRAPH_OUT);
}

static igraph_error_t query_weak(const igraph_t *graph, igraph_vector_int_t *answer)
{
    return igraph_connected_components(graph, answer, NULL, NULL, IGRAPH_WEAK);
}

static igraph_error_t query_strong(const igraph_t *graph, igraph_vector_int_t *answer)
{
    return igraph_connected_components(graph, answer, NULL, NULL, IGRAPH_STRONG);
}

/* Numbers the groups of `labels` by their lowest vertices, using `labels` as the table. */
static void copy_renumbered(igraph_vector_int_t *labels, uint32_t count, uint32_t *out)
{
    uint32_t next = 0;

    for (uint32_t v = 0; v < count; v++)
        out[v] = (uint32_t)VECTOR(*labels)[v];
    igraph_vector_int_fill(labels, -1);
    for (uint32_t v = 0; v < count; v++) {
        if (VECTOR(*labels)[out[v]] < 0)
            VECTOR(*labels)[out[v]] = next++;
        out[v] = (uint32_t)VECTOR(*labels)[out[v]];
    }
}

static igraph_error_t build_and_ask(fp_digraph digraph, query *ask, uint32_t *out)
{
    igraph_vector_int_t numbers;
    igraph_t graph;
    igraph_error_t result = igraph_vector_int_init(&numbers, 2 * (int64_t)digraph.edge_count);

    if (result != IGRAPH_SUCCESS)
        return result;
    for (size_t i = 0; i < digraph.edge_count; i++) {
        VECTOR(numbers)[2 * i] = digraph.edges[i].from;
        VECTOR(numbers)[2 * i + 1] = digraph.edges[i].to;
    }
    result = igraph_create(&graph, &numbers, digraph.vertex_count, IGRAPH_DIRECTED);
    if (result == IGRAPH_SUCCESS) {
        result = ask(&graph, &numbers);
        igraph_destroy(&graph);
    }
    if (result == IGRAPH_SUCCESS && ask != query_order)
        copy_renumbered(&numbers, digraph.vertex_count, out);
    else if (result == IGRAPH_SUCCESS)
        for (uint32_t v = 0; v < digraph.vertex_count; v++)
            out[v] = (uint32_t)VECTOR(numbers)[v];
    igraph_vector_int_destroy(&numbers);
    return result;
}

static fp_status ask_igraph(fp_digraph digraph, query *ask, uint32_t *out)
{
    pthread_mutex_lock(&igraph_lock);

    /* By default an error aborts and a warning prints. */
    igraph_error_handler_t *on_error = igraph_set_error_handler(igraph_error_handler_ignore);
    igraph_warning_handler_t *on_warning =
        igraph_set_warning_handler(igraph_warning_handler_ignore);
    igraph_error_t result = build_and_ask(digraph, ask, out);

    igraph_set_warning_handler(on_warning);
    igraph_set_error_handler(on_error);
    pthread_mutex_unlock(&igraph_lock);
    if (result == IGRAPH_SUCCESS)
        return FP_OK;
    return result == IGRAPH_EINVAL ? FP_ERR_INVALID_GRAPH : FP_ERR_NOMEM;
}

fp_status fp_topological_order(fp_digraph graph, uint32_t *order)
{
    /* igraph's sort finds every cycle but a vertex that feeds itself. */
    for (size_t i = 0; i < graph.edge_count; i++)
        if (graph.edges[i].from == graph.edges[i].to)
            return FP_ERR_INVALID_GRAPH;
    return ask_igraph(graph, query_order, order);
}

fp_status fp_components(fp_digraph graph, fp_connectedness kind, uint32_t *component,
                        uint32_t *component_count)
{
    FP_TRY(ask_igraph(graph, kind == FP_STRONGLY_CONNECTED ? query_strong : query_weak, component));
    *component_count = 0;
    for (uint32_t v = 0; v < graph.vertex_count; v++)
        *component_count += component[v] == *component_count;
    return FP_OK;
}
