/* Attention for a few queries takes as long as reading the cache does, but has too few rows to fill
 * a GPU. Its schedule shares the keys among blocks, and is runtime/attention.cuh. More queries
 * need tensor cores, and are left to the vendor's library. */
#include <math.h>

#include "backends/cuda/schedule.h"

enum { BATCH, HEADS, POSITIONS, ELEMENTS, RANK };
enum {
    WIDEST_HEAD = 256,  /* 8 elements for each thread of a warp */
    LARGEST_BUNDLE = 4, /* of queries, whose sums a thread's registers hold */
};

const fp_node *fp_attention_node(const fp_kernel *kernel)
{
    const fp_group *group = &kernel->group;

    for (uint32_t m = 0; m < group->members.count; m++)
        if (group->graph->nodes.items[group->members.items[m]].op == FP_OP_FLASH_ATTN)
            return &group->graph->nodes.items[group->members.items[m]];
    return NULL;
}

static uint32_t buffer_of(fp_kernel *k, fp_buffer_role role, uint32_t tensor)
{
    for (uint32_t id = 0; id < k->buffers.count; id++)
        if (k->buffers.items[id].tensor == tensor)
            return id;
    return fp_add_buffer(
        k, (fp_buffer){role, k->group.graph->tensors.items[tensor].type->dtype, tensor});
}

/* Sees a tensor in that shape, to which it may be broadcast. */
static fp_cuda_heads as_heads(fp_kernel *k, fp_buffer_role role, uint32_t tensor,
                              const fp_expr shape[RANK])
{
    const fp_type *type = fp_stored_type(&k->group.graph->tensors.items[tensor]);
    fp_cuda_heads heads = {buffer_of(k, role, tensor)};
    fp_expr dense = FP_ONE;

    if (k->group.graph->tensors.items[tensor].role == FP_ROLE_LITERAL || type->rank > RANK)
        fp_obstruct(k, "one of its attention's operands is no tensor of up to 4 axes");
    for (int axis = RANK, own = type->rank; axis-- > 0;) {
        fp_expr size = own-- > 0 ? type->dims[own] : FP_ONE;

        if (size != FP_ONE && size != shape[axis])
            fp_obstruct(k, "its attention's operands are not proven to fit");
        heads.strides[axis] = size == FP_ONE      ? FP_NOUGHT
                              : type->has_strides ? type->strides[own]
                                                  : dense;
        dense = fp_mul(k->x, dense, size);
    }
    return heads;
}

static void find_operands(fp_kernel *k, const fp_node *node, fp_cuda_attention *a)
{
    const fp_expr *out = fp_output(k->group.graph, node, 0)->type->dims;
    fp_expr width = fp_int(k->x, a->width);
    const fp_expr shapes[][RANK] = {
        [FP_HEADS_QUERY] = {out[BATCH], out[HEADS], out[POSITIONS], width},
        [FP_HEADS_KEY] = {out[BATCH], a->heads, a->length, width},
        [FP_HEADS_VALUE] = {out[BATCH], a->heads, a->length, out[ELEMENTS]},
        [FP_HEADS_MASK] = {out[BATCH], out[HEADS], out[POSITIONS], a->length},
    };

    a->tensors[FP_HEADS_RESULT] = as_heads(k, FP_BUFFER_RESULT, node->outputs[0], out);
    for (uint32_t slot = 0; slot <= FP_HEADS_MASK; slot++)
        a->tensors[slot] = fp_input(k->group.graph, node, slot)
                               ? as_heads(k, FP_BUFFER_OPERAND, node->inputs[slot], shapes[slot])
                               : (fp_cuda_heads){FP_NONE};
    for (int i = 0; i < FP_HEADS_COUNT; i++)
        if (i != FP_HEADS_MASK && a->tensors[i].strides[ELEMENTS] != FP_ONE)
            fp_obstruct(k, "the elements of its attention's heads are not neighbours");
}

/* False unless it suits this schedule. */
static bool find_sizes(const fp_kernel *k, const fp_node *node, fp_cuda_attention *a)
{
    const fp_attention_params *params = node->params;
    const fp_expr *out = fp_output(k->group.graph, node, 0)->type->dims;
    const fp_expr *keys = fp_input(k->group.graph, node, FP_HEADS_KEY)->type->dims;

    a->batch = out[BATCH];
    a->heads = keys[HEADS];
    a->length = keys[POSITIONS];
    a->zero_if_masked = params->zero_if_masked;
    if (params->is_causal ||
        !fp_as_int(k->x, fp_exact_div(k->x, out[HEADS], a->heads), &a->copies) ||
        !fp_as_int(k->x, out[POSITIONS], &a->queries) ||
        !fp_as_int(k->x, keys[ELEMENTS], &a->width) ||
        !fp_as_int(k->x, out[ELEMENTS], &a->value_width) || a->copies > INT16_MAX ||
        a->queries > FP_CUDA_THIN_ROWS || a->width > WIDEST_HEAD || a->value_width > WIDEST_HEAD)
        return false;

    int64_t all = a->copies * a->queries;

    a->bundles = (all + LARGEST_BUNDLE - 1) / LARGEST_BUNDLE;
    a->bundle = (all + a->bundles - 1) / a->bundles;
    a->scale = params->scale != 0 ? params->scale : 1 / sqrt((double)a->width);
    return true;
}

void fp_schedule_attention(fp_kernel *kernel)
{
    fp_cuda_schedule *schedule = kernel->schedule;
    const fp_node *node = fp_attention_node(kernel);
    fp_cuda_nest nest = {.outline = {FP_SCHEDULE_ATTENTION, .partner = FP_NONE}};

    if (kernel->group.members.count > 1 || kernel->group.results.count != 1)
        fp_obstruct(kernel, "on a GPU, attention is a kernel of its own");
    else if (!find_sizes(kernel, node, &schedule->attention))
        fp_obstruct(kernel, "kernels for a GPU attend with a fixed number of queries, up to 16, "
                            "over heads of a fixed width, up to 256, and not causally");
    else if (fp_has_room(kernel, FP_PUSH(kernel->arena, &schedule->nests, nest)))
        find_operands(kernel, node, &schedule->attention);
}
