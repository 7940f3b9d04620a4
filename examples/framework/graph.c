#include "graph.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

static int append(graph *g, node n)
{
    assert(g->count < MAX_NODES);
    g->nodes[g->count] = n;
    return g->count++;
}

int add_source(graph *g, operation op, const char *name, int rows, int columns)
{
    return append(g, (node){op, name, rows, columns, {0}, 0});
}

int add_unary(graph *g, operation op, const char *name, int argument)
{
    const node *x = &g->nodes[argument];

    return append(g, (node){op, name, x->rows, x->columns, {argument}, 1});
}

int add_binary(graph *g, operation op, const char *name, int left, int right)
{
    int rows =
        g->nodes[left].rows == 1 && op != MATMUL ? g->nodes[right].rows : g->nodes[left].rows;

    return append(g, (node){op, name, rows, g->nodes[right].columns, {left, right}, 2});
}

void remove_dead_nodes(graph *g)
{
    bool is_read[MAX_NODES] = {false};

    for (int id = g->count - 1; id >= 0; id--) {
        node *n = &g->nodes[id];

        if (!is_read[id] && id < g->count - 1)
            *n = (node){REMOVED, n->name, n->rows, n->columns, {0}, 0};
        for (int i = 0; i < n->argument_count; i++)
            is_read[n->arguments[i]] = true;
    }
}

typedef struct {
    const graph *g;
    float *values[MAX_NODES];
} machine;

static float argument(const machine *m, const node *n, int slot, int row, int column)
{
    const node *source = &m->g->nodes[n->arguments[slot]];
    const float *value = m->values[n->arguments[slot]];

    assert(value);
    return value[(source->rows == 1 ? 0 : row) * source->columns + column];
}

static float product(const machine *m, const node *n, int row, int column)
{
    float sum = 0;

    for (int k = 0; k < m->g->nodes[n->arguments[0]].columns; k++)
        sum += argument(m, n, 0, row, k) * argument(m, n, 1, k, column);
    return sum;
}

static float element(const machine *m, int id, int r, int c)
{
    const node *n = &m->g->nodes[id];

    switch (n->op) {
    case MATMUL:
        return product(m, n, r, c);
    case ADD:
        return argument(m, n, 0, r, c) + argument(m, n, 1, r, c);
    case MUL:
        return argument(m, n, 0, r, c) * argument(m, n, 1, r, c);
    case RELU:
        return fmaxf(argument(m, n, 0, r, c), 0);
    case TANH:
        return tanhf(argument(m, n, 0, r, c));
    case LINEAR_RELU:
        return fmaxf(product(m, n, r, c) + argument(m, n, 2, r, c), 0);
    case GATED_TANH:
        return tanhf(argument(m, n, 0, r, c)) * argument(m, n, 1, r, c) + argument(m, n, 2, r, c);
    default:
        return sinf((float)(id * 131 + r * 17 + c * c)) / 4;
    }
}

float *run_graph(const graph *g, int batch, int *kernels_launched)
{
    machine m = {g, {NULL}};

    *kernels_launched = 0;
    for (int id = 0; id < g->count; id++) {
        const node *n = &g->nodes[id];
        int rows = n->rows == ROWS_OF_BATCH ? batch : n->rows;

        if (n->op == REMOVED)
            continue;

        float *value = malloc(sizeof(float) * rows * n->columns);

        if (!value)
            break;
        for (int i = 0; i < rows * n->columns; i++)
            value[i] = element(&m, id, i / n->columns, i % n->columns);
        m.values[id] = value;
        *kernels_launched += n->argument_count > 0;
    }
    for (int id = 0; id < g->count - 1; id++)
        free(m.values[id]);
    return m.values[g->count - 1];
}
