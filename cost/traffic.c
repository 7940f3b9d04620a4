#include "cost/traffic.h"

#include "cost/families/attention.h"
#include "cost/view.h"
#include "ir/operand.h"

/* Positions pick rows of the tables: one each, or a run from a single offset. */
static fp_expr rope_table_elements(fp_exprs *x, const fp_node_view *n, uint32_t slot)
{
    const fp_type *positions = fp_view_input(n, 3);
    fp_expr rows = positions->rank <= 1 ? fp_input_dim(n, 0, -2) : fp_elements(x, positions);

    return fp_mul(x, rows, fp_input_dim(n, slot, -1));
}

static fp_expr filled_cache_elements(fp_exprs *x, const fp_node_view *n, uint32_t slot)
{
    const fp_type *cache = fp_view_input(n, slot);
    fp_expr heads = fp_dims_product(x, cache, 0, cache->rank - 2);

    return fp_mul(x, fp_mul(x, heads, fp_filled_length(x, n)), fp_dim(cache, -1));
}

/* The codes, the scales and the zero points each have a row for an index. */
static fp_expr quantised_rows_read(fp_exprs *x, const fp_node_view *n, uint32_t slot)
{
    const fp_type *table = fp_view_input(n, slot);
    int axis =
        fp_resolve_axis(((const fp_quantized_gather_params *)n->params)->gather_axis, table->rank);

    if (axis < 0)
        return FP_UNKNOWN;

    fp_expr row = fp_mul(x, fp_dims_product(x, table, 0, axis),
                         fp_dims_product(x, table, axis + 1, table->rank));

    return fp_mul(x, row, fp_input_elements(x, n, 1));
}

static fp_expr elements_read(fp_exprs *x, const fp_node_view *n, uint32_t slot)
{
    fp_expr all = fp_input_elements(x, n, slot);

    switch (n->op) {
    case FP_OP_SLICE:
        return fp_per_result(x, n, 1);
    case FP_OP_WRITE_SLICE:
    case FP_OP_INDEX_COPY:
        return slot == 0 ? FP_NOUGHT : all;
    case FP_OP_INDEX_SELECT:
    case FP_OP_GATHER:
    case FP_OP_GATHER_ND:
        return slot == 0 ? fp_min(x, all, fp_per_result(x, n, 1)) : all;
    case FP_OP_QUANTIZED_GATHER:
        return slot == 1 ? all : fp_min(x, all, quantised_rows_read(x, n, slot));
    case FP_OP_NLL_LOSS:
        return slot == 0 ? fp_input_elements(x, n, 1) : all;
    case FP_OP_ROPE:
        return (slot == 1 || slot == 2) && fp_view_has(n, 3)
                   ? fp_min(x, all, rope_table_elements(x, n, slot))
                   : all;
    case FP_OP_FLASH_DECODING:
        return slot == 0 ? all : filled_cache_elements(x, n, slot);
    default:
        return all;
    }
}

fp_expr fp_operand_traffic(fp_exprs *x, const fp_node_view *n, uint32_t slot)
{
    if (!fp_view_has(n, slot) || n->inputs[slot].is_literal || slot >= fp_ops[n->op].data_operands)
        return FP_NOUGHT;
    return fp_bytes_of(x, n->inputs[slot].type->dtype, elements_read(x, n, slot));
}

static fp_expr result_traffic(fp_exprs *x, const fp_node_view *n, uint32_t slot)
{
    const fp_type *type = n->outputs[slot].type;

    if (!type)
        return FP_NOUGHT;
    if (n->op == FP_OP_WRITE_SLICE)
        return fp_bytes_of(x, type->dtype, fp_input_elements(x, n, 1));
    if (n->op == FP_OP_INDEX_COPY)
        return fp_bytes_of(x, type->dtype, fp_input_elements(x, n, 2));
    return fp_type_bytes(x, type);
}

fp_expr fp_traffic(fp_exprs *x, const fp_node_view *n)
{
    fp_expr bytes = FP_NOUGHT;

    for (uint32_t slot = 0; slot < n->input_count; slot++)
        bytes = fp_add(x, bytes, fp_operand_traffic(x, n, slot));
    for (uint32_t slot = 0; slot < n->output_count; slot++)
        bytes = fp_add(x, bytes, result_traffic(x, n, slot));
    return bytes;
}
