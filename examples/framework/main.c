/* Fuses a gated block, and checks that it computes what it did. With fuseplan installed:
 *
 *     cc fusion.c graph.c main.c $(pkg-config --cflags --libs fuseplan) -lm && ./a.out
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "graph.h"

enum { WIDTH = 16, HIDDEN = 64 };

static int add_linear(graph *g, const char *const names[4], int x, int columns)
{
    int weight = add_source(g, WEIGHT, names[0], g->nodes[x].columns, columns);
    int bias = add_source(g, WEIGHT, names[1], 1, columns);

    return add_binary(g, ADD, names[3], bias, add_binary(g, MATMUL, names[2], x, weight));
}

static void build_block(graph *g)
{
    int x = add_source(g, INPUT, "x", ROWS_OF_BATCH, WIDTH);
    int up = add_linear(g, (const char *[]){"w1", "b1", "up", "up_bias"}, x, HIDDEN);
    int hidden = add_unary(g, RELU, "hidden", up);
    int down = add_linear(g, (const char *[]){"w2", "b2", "down", "down_bias"}, hidden, WIDTH);
    int gate = add_unary(g, TANH, "gate", down);

    add_binary(g, ADD, "y", x, add_binary(g, MUL, "gated", x, gate));
}

static bool compare(const graph *original, const graph *fused, int batch)
{
    int before, after;
    float *expected = run_graph(original, batch, &before), *found = run_graph(fused, batch, &after);
    bool same = expected && found;

    for (int i = 0; same && i < batch * WIDTH; i++)
        same = fabsf(expected[i] - found[i]) <= 1e-6F;
    printf("batch %d: %d kernels, from %d; the output %s\n", batch, after, before,
           same ? "is the same" : "DIFFERS");
    free(expected);
    free(found);
    return same;
}

int main(void)
{
    graph original = {.count = 0};

    build_block(&original);

    graph fused = original;

    /* The plan is priced at one size, and legal at all. */
    bool passed =
        fuse_graph(&fused, 8) && compare(&original, &fused, 8) && compare(&original, &fused, 3);

    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
