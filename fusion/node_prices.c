/* Annotates the canonical graph, pricing each distinct node once. */
#include "fusion/key.h"
#include "ir/nesting.h"
#include "ir/operand.h"

static fp_status describe_tensor(fp_pricing *pricing, uint32_t id, bool by_value)
{
    const fp_tensor *tensor = id == FP_NONE ? NULL : &pricing->graph->tensors.items[id];
    /* Equal constants were merged, so an id stands for a value. */
    uint64_t nature =
        !tensor ? 0 : (uint64_t)(by_value ? id : 0) << 16 | tensor->role << 8 | tensor->stage;

    FP_TRY(
        FP_PUSH(pricing->arena, &pricing->words, tensor ? (uintptr_t)fp_stored_type(tensor) : 0));
    return FP_PUSH(pricing->arena, &pricing->words, nature);
}

/* Quick to build, and good for this run alone: it holds addresses. */
static fp_status describe_node(fp_pricing *pricing, uint32_t id)
{
    const fp_node *node = &pricing->graph->nodes.items[id];
    uint64_t head[] = {(uint64_t)node->input_count << 32 | node->op, (uintptr_t)node->params,
                       fp_body_count(node) ? id : 0};

    pricing->words.count = 0;
    for (size_t i = 0; i < FP_COUNT_OF(head); i++)
        FP_TRY(FP_PUSH(pricing->arena, &pricing->words, head[i]));
    for (uint32_t i = 0; i < node->input_count; i++)
        FP_TRY(describe_tensor(pricing, node->inputs[i], i >= fp_ops[node->op].data_operands));
    for (uint32_t i = 0; i < node->output_count; i++)
        FP_TRY(describe_tensor(pricing, node->outputs[i], false));
    return FP_OK;
}

/* Masks and indices do not count: any kernel takes those. */
static uint32_t computing_dtypes(const fp_graph *graph, const fp_node *node)
{
    const fp_tensor *first = fp_input(graph, node, 0), *result = fp_output(graph, node, 0);
    uint32_t dtypes = result ? 1U << result->type->dtype : 0;

    if (first && fp_ops[node->op].data_operands > 0)
        dtypes |= 1U << first->type->dtype;
    return fp_op_is(node->op, FP_TRAIT_VIEW) ? 0 : dtypes & ~(1U << FP_DTYPE_BOOL);
}

static uint64_t row_length(fp_pricing *pricing, const fp_node *node)
{
    fp_expr length = FP_ONE;
    fp_axes axes;
    uint64_t value;

    if (!fp_op_is(node->op, FP_TRAIT_REDUCE | FP_TRAIT_ROWS) ||
        !fp_reduced_axes(pricing->x, pricing->graph, node, &axes))
        return 0;

    const fp_type *type = fp_pricer_type(pricing->pricer, fp_input(pricing->graph, node, 0)->type);

    for (int i = 0; i < type->rank; i++)
        if (axes >> i & 1)
            length = fp_mul(pricing->x, length, type->dims[i]);
    return fp_as_count(pricing->x, length, &value) ? value : 0;
}

static fp_status add_signature(fp_pricing *pricing, uint32_t id, fp_error *error)
{
    const fp_graph *graph = pricing->graph;
    const fp_node *node = &graph->nodes.items[id];
    fp_signature signature = {
        .dtypes = computing_dtypes(graph, node),
        .row = row_length(pricing, node),
        .is_open = fp_is_open(graph, node),
    };
    fp_cost cost = {FP_NOUGHT, FP_NOUGHT, FP_NOUGHT, .timed = true};

    if (!signature.is_open)
        FP_TRY(fp_node_cost(pricing->pricer, graph, id, &cost, error));
    signature.counted = cost.status == FP_COUNTED && cost.timed &&
                        fp_as_count(pricing->x, cost.flops, &signature.price.flops) &&
                        fp_as_count(pricing->x, cost.bytes_moved, &signature.price.bytes_moved) &&
                        fp_as_count(pricing->x, cost.overhead_ns, &signature.price.overhead_ns);
    signature.price.time_ps = cost.time_ps;
    signature.price.correction_ps = cost.correction_ps;
    signature.price.sources = cost.sources;
    if (!signature.counted) {
        signature.price = (fp_price){0};
        signature.why_uncounted = cost.reason ? cost.reason : "a size is not bound";
    }
    if (pricing->keys_must_last) {
        fp_memo_key digest;

        FP_TRY(fp_digest_node(pricing, node, &digest));
        FP_TRY(FP_PUSH(pricing->arena, &pricing->digests, digest));
    }
    return FP_PUSH(pricing->arena, &pricing->signatures, signature);
}

fp_workload fp_member_workload(const fp_pricing *pricing, uint32_t node)
{
    const fp_price *price = &fp_signature_of(pricing, node)->price;
    fp_workload work =
        fp_node_workload(pricing->pricer, pricing->graph, &pricing->graph->nodes.items[node]);

    work.flops = price->flops;
    work.bytes_moved = price->bytes_moved;
    work.overhead_ns = price->overhead_ns;
    return work;
}

static fp_status assign_signatures(fp_pricing *pricing, fp_arena *scratch, fp_error *error)
{
    fp_pool keys = {0};

    for (uint32_t n = 0; n < pricing->graph->nodes.count; n++) {
        FP_TRY(describe_node(pricing, n));
        pricing->signature_of[n] = fp_pool_intern(scratch, &keys, pricing->words.items,
                                                  pricing->words.count * sizeof(uint64_t));
        FP_TRY(fp_arena_status(scratch));
        if (pricing->signature_of[n] == pricing->signatures.count)
            FP_TRY(add_signature(pricing, n, error));
    }
    return fp_arena_status(pricing->arena);
}

fp_status fp_price_nodes(fp_pricing *pricing, fp_model *model, const fp_pricer_options *options,
                         fp_error *error)
{
    pricing->arena = &model->arena;
    pricing->x = model->exprs;
    pricing->graph = model->graph;
    pricing->target = options->target;
    pricing->pricer = fp_pricer_create(model, options);
    pricing->signature_of = fp_new_ids(pricing->arena, model->graph->nodes.count);
    FP_TRY(fp_arena_status(pricing->arena));

    fp_arena scratch = fp_arena_make(&pricing->arena->allocator);
    fp_status status = assign_signatures(pricing, &scratch, error);

    fp_arena_free(&scratch);
    return status;
}
