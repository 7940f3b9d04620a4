/* A tiny tensor framework: a list of operations on f32 matrices, and an interpreter for it. It
 * knows nothing of fuseplan; fusion.c is the whole integration. */
#ifndef GRAPH_H
#define GRAPH_H

#include <stdbool.h>

enum { MAX_NODES = 32, MAX_ARGUMENTS = 3, ROWS_OF_BATCH = 0 };

typedef enum {
    INPUT,
    WEIGHT,
    MATMUL,
    ADD,
    MUL,
    RELU,
    TANH,
    /* The fused kernels. */
    LINEAR_RELU, /* relu(x @ w + b) */
    GATED_TANH,  /* tanh(a) * b + c */
    REMOVED,
} operation;

typedef struct {
    operation op;
    const char *name;
    int rows, columns;                            /* `rows` may be ROWS_OF_BATCH */
    int arguments[MAX_ARGUMENTS], argument_count; /* earlier nodes */
} node;

/* The last node is the output. */
typedef struct {
    node nodes[MAX_NODES];
    int count;
} graph;

/* These return the new node. An elementwise operation repeats an argument that has one row. */
int add_source(graph *g, operation op, const char *name, int rows, int columns);
int add_unary(graph *g, operation op, const char *name, int argument);
int add_binary(graph *g, operation op, const char *name, int left, int right);

void remove_dead_nodes(graph *g);

/* Runs the graph on made-up inputs and weights. The caller frees the output, which is NULL when out
 * of memory. */
float *run_graph(const graph *g, int batch, int *kernels_launched);

/* The compiler pass. On failure it says why and leaves a graph that still runs. */
bool fuse_graph(graph *g, int expected_batch);

#endif
