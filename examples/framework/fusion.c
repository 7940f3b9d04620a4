/* The framework's fusion pass: describe the device and the graph, plan, and apply the groups. */
#include <fuseplan.h>
#include <stdio.h>
#include <string.h>

#include "graph.h"

/* ---- The device ------------------------------------------------------------------------------ */

/* Only the kernels that are listed are planned. One is built in, and one is registered below. */
static const char target[] =
    "{\"format\": \"fuseplan.target\", \"version\": 1, \"name\": \"tiny\","
    " \"flops_per_ns\": 2, \"bytes_per_ns\": 4,"
    " \"kernels\": {\"matmul_bias_activation\": {}, \"gated_tanh\": {\"dtypes\": [\"f32\"]}}}";

static const char gated_tanh[] = "fuseplan 1\n"
                                 "input a: f32[rows, columns]\n"
                                 "input b: f32[rows, columns]\n"
                                 "input c\n"
                                 "gate = tanh(a)\n"
                                 "gated = mul(gate, b)\n"
                                 "y = add(gated, c)\n"
                                 "output y\n";

/* The built-in kind takes any activation, and our kernel has one. */
static const char *linear_cost(void *context, const fp_kernel_info *kernel, fp_estimate *estimate)
{
    (void)context;
    if (!strstr(kernel->params, "activation=relu"))
        return "the kernel ends in a relu";
    estimate->overhead_ns = 80;
    return NULL;
}

/* fuseplan counts a tanh as 10 operations. Ours takes 25, alone or fused. */
static const char *tanh_cost(void *context, const fp_kernel_info *kernel, fp_estimate *estimate)
{
    const int64_t *dims = kernel->results[0].dims;

    (void)context;
    estimate->flops += 15 * (uint64_t)(dims[0] * dims[1]);
    return NULL;
}

static fp_status describe_kernels(fp_registry *registry, fp_error *error)
{
    fp_status status = fp_registry_add_kind(registry, "gated_tanh", gated_tanh, NULL, NULL, error);

    if (status == FP_OK)
        status = fp_registry_bind_cost(registry, "tanh", "tiny", "f32", tanh_cost, NULL, error);
    if (status == FP_OK)
        status =
            fp_registry_bind_cost(registry, "fused_linear", "tiny", NULL, linear_cost, NULL, error);
    return status;
}

/* ---- The graph ------------------------------------------------------------------------------- */

/* Each node has one value, and a builder numbers values from 0, so the two share their ids. */
static fp_status describe_node(fp_builder *builder, const node *n, int id, fp_error *error)
{
    static const char *const ops[REMOVED + 1] = {
        [MATMUL] = "matmul", [ADD] = "add", [MUL] = "mul", [RELU] = "relu", [TANH] = "tanh"};
    fp_value operands[MAX_ARGUMENTS], result;
    char type[48];

    if (n->rows == ROWS_OF_BATCH)
        snprintf(type, sizeof type, "f32[batch, %d]", n->columns);
    else
        snprintf(type, sizeof type, "f32[%d, %d]", n->rows, n->columns);

    fp_value_spec value = {.size = sizeof value, .name = n->name, .type = type};

    if (n->argument_count == 0)
        value.kind = n->op == INPUT ? FP_VALUE_INPUT : FP_VALUE_WEIGHT;

    fp_status status = fp_builder_add_value(builder, &value, &result, error);

    if (status != FP_OK || n->argument_count == 0)
        return status;
    for (int i = 0; i < n->argument_count; i++)
        operands[i] = (fp_value)n->arguments[i];

    fp_op_spec op = {
        .size = sizeof op,
        .id = (uint64_t)id,
        .op = ops[n->op] ? ops[n->op] : "opaque",
        .operands = operands,
        .operand_count = (size_t)n->argument_count,
        .results = &result,
        .result_count = 1,
    };

    return fp_builder_add_op(builder, &op, error);
}

static fp_status describe_graph(const graph *g, fp_model **model, fp_error *error)
{
    fp_builder *builder;
    fp_status status = fp_builder_create(NULL, &builder, error);

    for (int id = 0; id < g->count && status == FP_OK; id++)
        status = describe_node(builder, &g->nodes[id], id, error);
    if (status == FP_OK)
        status = fp_builder_add_output(builder, (fp_value)g->count - 1, error);
    if (status == FP_OK)
        status = fp_builder_finish(builder, model, error);
    fp_builder_free(builder);
    return status;
}

/* ---- The plan -------------------------------------------------------------------------------- */

static bool is_member(const fp_fusion *fusion, int id)
{
    for (size_t i = 0; i < fusion->node_count; i++)
        if (fusion->nodes[i] == (uint64_t)id)
            return true;
    return false;
}

/* Both kernels have one result, so the node that made it becomes the kernel. The other members stay
 * until nothing reads them. */
static void apply_fusion(graph *g, const fp_fusion *fusion)
{
    node *last = &g->nodes[fusion->results[0]];

    printf("%s:", fusion->kind);
    for (size_t i = 0; i < fusion->node_count; i++)
        printf(" %s", g->nodes[fusion->nodes[i]].name);
    printf(" (%.0f ns, from %.0f)\n", fusion->fused_ns, fusion->parts_ns);

    if (strcmp(fusion->kind, "gated_tanh") == 0) {
        /* A kind of our own lists its operands as its pattern does. */
        for (int i = 0; i < MAX_ARGUMENTS; i++)
            last->arguments[i] = (int)fusion->operands[i];
        last->op = GATED_TANH;
    } else {
        const node *add = &g->nodes[last->arguments[0]];
        int side = is_member(fusion, add->arguments[0]) ? 0 : 1;
        const node *matmul = &g->nodes[add->arguments[side]];

        last->arguments[0] = matmul->arguments[0];
        last->arguments[1] = matmul->arguments[1];
        last->arguments[2] = add->arguments[1 - side];
        last->op = LINEAR_RELU;
    }
    last->argument_count = MAX_ARGUMENTS;
}

static fp_status apply_plan(graph *g, const fp_plan *plan, fp_error *error)
{
    fp_plan_summary summary = {.size = sizeof summary};
    fp_status status = fp_plan_get_summary(plan, &summary, error);

    for (size_t i = 0; i < summary.fusion_count && status == FP_OK; i++) {
        fp_fusion fusion = {.size = sizeof fusion};

        status = fp_plan_get_fusion(plan, i, &fusion, error);
        if (status == FP_OK)
            apply_fusion(g, &fusion);
    }
    remove_dead_nodes(g);
    if (status == FP_OK)
        printf("estimate: %.0f ns, from %.0f\n", summary.after.time_ns, summary.before.time_ns);
    return status;
}

bool fuse_graph(graph *g, int expected_batch)
{
    fp_registry *registry;
    fp_model *model = NULL;
    fp_plan *plan = NULL;
    fp_error error;
    fp_status status = fp_registry_create(NULL, &registry, &error);
    fp_dim_binding batch = {"batch", (uint64_t)expected_batch};
    fp_plan_options options = {
        .size = sizeof options,
        .target = target,
        .sizes = {.dims = &batch, .dim_count = 1},
        .registry = registry,
    };

    if (status == FP_OK)
        status = describe_kernels(registry, &error);
    if (status == FP_OK)
        status = describe_graph(g, &model, &error);
    if (status == FP_OK)
        status = fp_plan_create(model, &options, &plan, &error);
    if (status == FP_OK)
        status = apply_plan(g, plan, &error);
    if (status != FP_OK)
        fprintf(stderr, "cannot fuse: %s\n", error.message);
    fp_plan_free(plan);
    fp_model_free(model);
    fp_registry_free(registry);
    return status == FP_OK;
}
