#include "ir/topology.h"

#include <igraph.h>
#include <pthread.h>

/* The layout refers to GLPK, which a static link would then need as well. Weak, it is left out of
 * one that does not ask for it. */
#pragma weak igraph_layout_sugiyama

enum { LAYOUT_ROUNDS = 24 };

static pthread_mutex_t igraph_lock = PTHREAD_MUTEX_INITIALIZER;

/* `numbers` is a vector to work in. */
typedef igraph_error_t query(const igraph_t *graph, igraph_vector_int_t *numbers, void *answer);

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

static igraph_error_t query_order(const igraph_t *graph, igraph_vector_int_t *numbers, void *order)
{
    igraph_error_t result = igraph_topological_sorting(graph, numbers, IGRAPH_OUT);

    for (int64_t v = 0; result == IGRAPH_SUCCESS && v < igraph_vcount(graph); v++)
        ((uint32_t *)order)[v] = (uint32_t)VECTOR(*numbers)[v];
    return result;
}

typedef struct {
    igraph_connectedness_t kind;
    uint32_t *component;
} components;

static igraph_error_t query_components(const igraph_t *graph, igraph_vector_int_t *numbers,
                                       void *answer)
{
    const components *c = answer;
    igraph_error_t result = igraph_connected_components(graph, numbers, NULL, NULL, c->kind);

    if (result == IGRAPH_SUCCESS)
        copy_renumbered(numbers, (uint32_t)igraph_vcount(graph), c->component);
    return result;
}

typedef struct {
    const uint32_t *layers;
    double *x;
} layout;

static igraph_error_t query_layout(const igraph_t *graph, igraph_vector_int_t *layers, void *answer)
{
    const layout *l = answer;
    int64_t count = igraph_vcount(graph);
    igraph_matrix_t points;
    igraph_error_t result = igraph_vector_int_resize(layers, count);

    if (result == IGRAPH_SUCCESS)
        result = igraph_matrix_init(&points, 0, 0);
    if (result != IGRAPH_SUCCESS)
        return result;
    for (int64_t v = 0; v < count; v++)
        VECTOR(*layers)[v] = l->layers[v];
#if IGRAPH_VERSION_MAJOR == 0
    result = igraph_layout_sugiyama(graph, &points, NULL, NULL, layers, 1, 1, LAYOUT_ROUNDS, NULL);
#else
    result = igraph_layout_sugiyama(graph, &points, NULL, layers, 1, 1, LAYOUT_ROUNDS, NULL);
#endif
    for (int64_t v = 0; result == IGRAPH_SUCCESS && v < count; v++)
        l->x[v] = MATRIX(points, v, 0);
    igraph_matrix_destroy(&points);
    return result;
}

static igraph_error_t build_and_ask(fp_digraph digraph, query *ask, void *answer)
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
        result = ask(&graph, &numbers, answer);
        igraph_destroy(&graph);
    }
    igraph_vector_int_destroy(&numbers);
    return result;
}

static fp_status ask_igraph(fp_digraph digraph, query *ask, void *answer)
{
    pthread_mutex_lock(&igraph_lock);

    /* By default an error aborts and a warning prints. */
    igraph_error_handler_t *on_error = igraph_set_error_handler(igraph_error_handler_ignore);
    igraph_warning_handler_t *on_warning =
        igraph_set_warning_handler(igraph_warning_handler_ignore);
    igraph_error_t result = build_and_ask(digraph, ask, answer);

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
    components answer = {kind == FP_STRONGLY_CONNECTED ? IGRAPH_STRONG : IGRAPH_WEAK};

    answer.component = component;
    FP_TRY(ask_igraph(graph, query_components, &answer));
    *component_count = 0;
    for (uint32_t v = 0; v < graph.vertex_count; v++)
        *component_count += component[v] == *component_count;
    return FP_OK;
}

/* igraph 0.10 now and then puts two vertices of a layer closer than it was told to. */
static void keep_apart(double *x, uint32_t count)
{
    for (uint32_t v = 1; v < count; v++) {
        for (uint32_t other = 0; other < v;) {
            bool collides = x[v] > x[other] - 1 && x[v] < x[other] + 1;

            x[v] = collides ? x[other] + 1 : x[v];
            other = collides ? 0 : other + 1;
        }
    }
}

fp_status fp_arrange_layers(fp_digraph graph, const uint32_t *layers, double *x)
{
    bool is_column = true;

    for (uint32_t v = 0; v < graph.vertex_count; v++) {
        x[v] = v > 0 && layers[v] == layers[v - 1] ? x[v - 1] + 1 : 0;
        is_column &= x[v] == 0;
    }
    if (is_column || !igraph_layout_sugiyama)
        return FP_OK;
    FP_TRY(ask_igraph(graph, query_layout, &(layout){layers, x}));
    for (uint32_t first = 0, end = 0; first < graph.vertex_count; first = end) {
        while (end < graph.vertex_count && layers[end] == layers[first])
            end++;
        keep_apart(x + first, end - first);
    }
    return FP_OK;
}
