#include "cost/workload.h"

#include "base/vec.h"
#include "cost/families/attention.h"
#include "cost/families/work.h"
#include "ir/operand.h"

const char *fp_work_class_name(fp_work_class work_class)
{
    static const char *const names[FP_WORK_CLASS_COUNT] = {
        [FP_WORK_MAP] = "map",       [FP_WORK_REDUCE] = "reduce", [FP_WORK_ROWS] = "rows",
        [FP_WORK_MATMUL] = "matmul", [FP_WORK_CONV] = "conv",     [FP_WORK_ATTENTION] = "attention",
    };

    return names[work_class];
}

static uint64_t number(const fp_exprs *x, fp_expr size)
{
    uint64_t value;

    return fp_as_count(x, size, &value) ? value : 0;
}

static uint64_t quotient(uint64_t whole, uint64_t part)
{
    return part ? whole / part : 0;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* ---- Rows ------------------------------------------------------------------------------------ */

static void set_rows(fp_workload *work, fp_work_class work_class, uint64_t rows)
{
    work->work_class = work_class;
    work->rows = rows;
    work->row_length = quotient(work->input_elements, rows);
}

/* Rows that run along `axis`, and with `to_end` along every later axis too. */
static void set_rows_along(fp_exprs *x, const fp_node_view *n, int64_t axis, bool to_end,
                           fp_workload *work)
{
    const fp_type *type = fp_view_input(n, 0);
    int first = fp_resolve_axis(axis, type->rank);

    if (first < 0)
        return;

    uint64_t inner = to_end ? 1 : number(x, fp_dims_product(x, type, first + 1, type->rank));

    set_rows(work, FP_WORK_ROWS, number(x, fp_dims_product(x, type, 0, first)) * inner);
    work->strided |= inner > 1;
}

static void describe_softmax(fp_exprs *x, const fp_node_view *n, fp_workload *work)
{
    const fp_softmax_params *params = n->params;

    set_rows_along(x, n, params->axis, params->flatten, work);
}

static void describe_group_norm(fp_exprs *x, const fp_node_view *n, fp_workload *work)
{
    fp_expr groups = fp_int(x, ((const fp_group_norm_params *)n->params)->num_groups);

    set_rows(work, FP_WORK_ROWS, number(x, fp_mul(x, fp_input_dim(n, 0, 0), groups)));
}

/* ---- Products -------------------------------------------------------------------------------- */

static void describe_matmul(fp_exprs *x, const fp_node_view *n, fp_workload *work)
{
    const fp_matmul_params *params = n->params;
    const fp_type *left = fp_view_input(n, 0), *right = fp_second_factor(n);
    const fp_type *result = fp_view_result(n);
    bool has_epilogue = n->op == FP_OP_FUSED_LINEAR;

    work->work_class = FP_WORK_MATMUL;
    work->k = number(x, fp_dim(left, params->trans_a && left->rank > 1 ? -2 : -1));
    work->n = right->rank > 1 ? number(x, fp_dim(result, -1)) : 1;
    /* With one right operand for all, the batch is just more rows. */
    work->batch = right->rank > 2 ? number(x, fp_dims_product(x, right, 0, right->rank - 2)) : 1;
    work->m = quotient(quotient(work->output_elements, work->n), work->batch);
    work->bias = has_epilogue && (fp_view_has(n, 2) || fp_view_has(n, 3));
    work->activation = params->activation != FP_OP_OPAQUE;
}

static void describe_quantised_matmul(fp_exprs *x, const fp_node_view *n, fp_workload *work)
{
    enum { INT8_ACCURACY = 4 };

    work->work_class = FP_WORK_MATMUL;
    work->batch = 1;
    work->k = number(x, fp_input_dim(n, 0, -1));
    work->n = number(x, fp_dim(fp_view_result(n), -1));
    work->m = quotient(work->output_elements, work->n);
    if (((const fp_qmatmul_params *)n->params)->accuracy_level == INT8_ACCURACY)
        work->dtype = FP_DTYPE_I8;
}

static void describe_conv(fp_exprs *x, const fp_node_view *n, fp_workload *work)
{
    const fp_window_params *params = n->params;
    const fp_type *weights = fp_second_factor(n);
    /* A transposed convolution is the same product, from the side of its input. */
    uint64_t elements =
        n->op == FP_OP_CONV_TRANSPOSE ? work->input_elements : work->output_elements;
    uint64_t filters = number(x, fp_dim(weights, 0));
    bool is_integer = n->op == FP_OP_CONV_INTEGER || n->op == FP_OP_QLINEAR_CONV;

    if (weights->rank < 2)
        return;
    work->work_class = FP_WORK_CONV;
    work->batch = params->group > 0 ? (uint64_t)params->group : 0;
    work->m = quotient(elements, filters);
    work->n = quotient(filters, work->batch);
    work->k = number(x, fp_dims_product(x, weights, 1, weights->rank));
    work->window = number(x, fp_dims_product(x, weights, 2, weights->rank));
    /* A scale is folded into the weights, and a mean into the bias. */
    for (uint32_t slot = FP_CONV_BIAS; slot <= FP_CONV_MEAN; slot++)
        work->bias |= !is_integer && slot != FP_CONV_SCALE && fp_view_has(n, slot);
    work->activation = params->activation != FP_OP_OPAQUE;
}

static void describe_attention(fp_exprs *x, const fp_node_view *n, fp_workload *work)
{
    fp_attention_work sizes = fp_attention_work_of(x, n);

    work->work_class = FP_WORK_ATTENTION;
    work->m = number(x, fp_input_dim(n, 0, fp_view_input(n, 0)->rank > 4 ? 1 : -2));
    work->batch = quotient(number(x, sizes.queries), work->m);
    work->n = number(x, sizes.keys);
    work->k = number(x, sizes.widths) / 2;
}

/* ---- One node -------------------------------------------------------------------------------- */

/* The trailing axes that a transpose leaves in place. */
static uint64_t transposed_run(fp_exprs *x, const fp_node_view *n)
{
    fp_ints perm = ((const fp_transpose_params *)n->params)->perm;
    int first = (int)perm.count;

    while (first > 0 && perm.items[first - 1] == first - 1)
        first--;
    return number(x, fp_dims_product(x, fp_view_result(n), first, (int)perm.count));
}

/* The trailing axes along which an operand is either all there or all stretched. */
static uint64_t operand_run(const fp_exprs *x, const fp_type *operand, const fp_type *result)
{
    uint64_t run = 1;
    bool was_there = false;

    for (int back = 1; back <= result->rank; back++) {
        uint64_t size = number(x, fp_dim(result, -back));
        bool is_there = back <= operand->rank && number(x, fp_dim(operand, -back)) == size;

        if (size > 1 && run > 1 && is_there != was_there)
            break;
        was_there = size > 1 ? is_there : was_there;
        run *= size;
    }
    return run;
}

/* Others take a scalar as a parameter, which is not stretched. */
static bool broadcasts_scalars(fp_op op)
{
    return op != FP_OP_CLAMP && op != FP_OP_QUANTIZE && op != FP_OP_DEQUANTIZE;
}

static void describe_operands(fp_exprs *x, const fp_node_view *n, fp_workload *work)
{
    const fp_type *result = fp_view_result(n);
    bool is_map = fp_op_is(n->op, FP_TRAIT_MAP);

    for (uint32_t slot = 0; slot < n->input_count && slot < fp_ops[n->op].data_operands; slot++) {
        const fp_type *operand = fp_view_input(n, slot);
        uint64_t elements = is_map ? number(x, fp_input_elements(x, n, slot)) : 0, run = 0;
        bool is_stretched = elements < work->output_elements;

        if (is_stretched && elements > 1)
            run = operand_run(x, operand, result);
        /* ONNX Runtime applies a scalar to a column one element at a time. */
        else if (is_stretched && elements == 1 && broadcasts_scalars(n->op) &&
                 number(x, fp_dim(result, -1)) == 1)
            run = 1;
        if (run > 0 && (work->run == 0 || run < work->run))
            work->run = run;
        work->broadcast |= is_stretched && elements > 1;
        work->strided |= operand->has_strides;
    }
    work->appends = n->op == FP_OP_CONCAT && n->input_count > 0 && n->inputs[0].is_input;
    if (n->op == FP_OP_TRANSPOSE)
        work->run = transposed_run(x, n);
}

static void describe_class(fp_exprs *x, const fp_node_view *n, fp_workload *work)
{
    switch (n->op) {
    case FP_OP_SOFTMAX:
    case FP_OP_LOG_SOFTMAX:
    case FP_OP_SOFTMAX_BACKWARD:
    case FP_OP_LOG_SOFTMAX_BACKWARD:
        describe_softmax(x, n, work);
        break;
    case FP_OP_LAYER_NORM:
    case FP_OP_RMS_NORM:
    case FP_OP_ADD_LAYER_NORM:
    case FP_OP_ADD_RMS_NORM:
    case FP_OP_LAYER_NORM_BACKWARD:
    case FP_OP_RMS_NORM_BACKWARD:
        set_rows_along(x, n, ((const fp_norm_params *)n->params)->axis, true, work);
        break;
    case FP_OP_INSTANCE_NORM:
        set_rows_along(x, n, 2, true, work);
        break;
    case FP_OP_GROUP_NORM:
        describe_group_norm(x, n, work);
        break;
    case FP_OP_SOFTMAX_CROSS_ENTROPY:
        set_rows_along(x, n, 1, false, work);
        break;
    case FP_OP_NLL_LOSS:
        /* It reduces one value for each label. */
        set_rows(work, FP_WORK_REDUCE, work->output_elements);
        work->row_length = quotient(number(x, fp_input_elements(x, n, 1)), work->rows);
        break;
    case FP_OP_GLOBAL_AVERAGE_POOL:
    case FP_OP_GLOBAL_MAX_POOL:
    case FP_OP_QLINEAR_GLOBAL_POOL:
    case FP_OP_REDUCE_SUM_TO:
    case FP_OP_REDUCE_MAX_TO:
    case FP_OP_ARG_MAX:
    case FP_OP_ARG_MIN:
        set_rows(work, FP_WORK_REDUCE, work->output_elements);
        break;
    case FP_OP_MATMUL:
    case FP_OP_FUSED_LINEAR:
    case FP_OP_MATMUL_INTEGER:
    case FP_OP_QLINEAR_MATMUL:
    case FP_OP_QLINEAR_GEMM:
    case FP_OP_SCALED_MATMUL:
        describe_matmul(x, n, work);
        break;
    case FP_OP_QMATMUL:
    case FP_OP_NF4_MATMUL:
        describe_quantised_matmul(x, n, work);
        break;
    case FP_OP_CONV:
    case FP_OP_CONV_INTEGER:
    case FP_OP_QLINEAR_CONV:
    case FP_OP_CONV_TRANSPOSE:
        describe_conv(x, n, work);
        break;
    case FP_OP_FLASH_ATTN:
    case FP_OP_FLASH_ATTN_BACKWARD_Q:
    case FP_OP_FLASH_ATTN_BACKWARD_K:
    case FP_OP_FLASH_ATTN_BACKWARD_V:
    case FP_OP_FLASH_DECODING:
    case FP_OP_PAGED_ATTN:
    case FP_OP_MULTI_HEAD_ATTENTION:
    case FP_OP_GROUP_QUERY_ATTENTION:
        describe_attention(x, n, work);
        break;
    default:
        if (fp_op_is(n->op, FP_TRAIT_REDUCE))
            set_rows(work, FP_WORK_REDUCE, work->output_elements);
    }
}

/* A softmax needs a maximum and a sum, and a layer norm a mean and a variance. */
static uint32_t count_reductions(const fp_workload *work)
{
    bool by_root_mean_square = work->op == FP_OP_RMS_NORM || work->op == FP_OP_ADD_RMS_NORM;

    if (work->work_class == FP_WORK_ROWS)
        return by_root_mean_square ? 1 : 2;
    return work->work_class == FP_WORK_REDUCE;
}

fp_workload fp_workload_of(fp_exprs *x, const fp_node_view *view)
{
    fp_dtype first = fp_view_input(view, 0)->dtype;
    bool reads_numbers =
        fp_ops[view->op].data_operands > 0 && first != FP_DTYPE_BOOL && first != FP_DTYPE_UNKNOWN;
    fp_workload work = {
        .kind = fp_ops[view->op].name,
        .op = view->op,
        .dtype = reads_numbers ? first : fp_view_result(view)->dtype,
        .input_elements = number(x, fp_input_elements(x, view, 0)),
        .output_elements = number(x, fp_elements(x, fp_view_result(view))),
    };

    describe_operands(x, view, &work);
    describe_class(x, view, &work);
    work.reductions = count_reductions(&work);
    return work;
}

bool fp_workload_count(const fp_exprs *x, fp_workload *work, const fp_formula *formula)
{
    work->overhead_ns = formula->overhead_ns;
    return fp_as_count(x, formula->flops, &work->flops) &&
           fp_as_count(x, formula->bytes_moved, &work->bytes_moved);
}

/* ---- Groups ---------------------------------------------------------------------------------- */

/* Whether the member's sizes rather than the group's describe the two together. Ties are broken all
 * the way, so that the order of the members cannot matter. */
static bool leads(const fp_workload *member, const fp_workload *group)
{
    const uint64_t ranks[][2] = {
        {member->work_class, group->work_class},
        {member->row_length, group->row_length},
        {member->rows, group->rows},
        {member->k, group->k},
        {member->m, group->m},
        {member->n, group->n},
        {fp_dtype_is_float(member->dtype), fp_dtype_is_float(group->dtype)},
        {member->dtype, group->dtype},
    };

    for (size_t i = 0; i < FP_COUNT_OF(ranks); i++)
        if (ranks[i][0] != ranks[i][1])
            return ranks[i][0] > ranks[i][1];
    return false;
}

void fp_workload_join(fp_workload *group, const fp_workload *member)
{
    fp_workload joined = leads(member, group) ? *member : *group;

    /* Products of one left operand run as one wider product. */
    if (member->work_class == FP_WORK_MATMUL && group->work_class == FP_WORK_MATMUL &&
        member->m == group->m && member->k == group->k)
        joined.n = group->n + member->n;
    joined.kind = group->kind;
    joined.op = FP_OP_OPAQUE;
    joined.input_elements = larger(group->input_elements, member->input_elements);
    joined.output_elements = larger(group->output_elements, member->output_elements);
    joined.run = larger(group->run, member->run);
    joined.reductions = group->reductions + member->reductions;
    joined.broadcast = group->broadcast || member->broadcast;
    joined.appends = group->appends || member->appends;
    joined.strided = group->strided || member->strided || member->op == FP_OP_TRANSPOSE;
    joined.bias = group->bias || member->bias || member->op == FP_OP_ADD;
    joined.activation =
        group->activation || member->activation || fp_op_is(member->op, FP_TRAIT_ACTIVATION);
    *group = joined;
}
