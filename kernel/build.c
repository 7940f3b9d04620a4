#include "kernel/builder.h"

static void define(fp_op_builder *b, uint32_t tensor, const fp_array *array)
{
    if (fp_pool_intern(b->k->arena, &b->tensors, &tensor, sizeof tensor) == FP_NONE ||
        FP_PUSH(b->k->arena, &b->arrays, array) != FP_OK)
        fp_no_array(b->k, "out of memory");
}

const fp_array *fp_constant(fp_kernel *k, fp_dtype dtype, double number)
{
    if (dtype == FP_DTYPE_BOOL)
        return FP_MAP2(k, NE, fp_f32(k, number), fp_f32(k, 0));
    if (fp_dtype_is_float(dtype))
        return fp_f32(k, number);
    if (!(number > -0x1p63 && number < 0x1p63))
        return fp_no_array(k, "a constant in it does not fit its dtype");
    return fp_cast(k, fp_i64(k, fp_int(k->x, (int64_t)number)), dtype);
}

fp_dtype fp_working_dtype(fp_kernel *k, fp_dtype stored)
{
    if (!fp_is_among(stored, 1U << FP_DTYPE_F32 | FP_HALVES | FP_INTEGERS | FP_BOOLS))
        fp_obstruct(k, "kernels take tensors of f32, f16, bf16, i64, i32 and bool");
    return fp_is_among(stored, FP_HALVES) ? FP_DTYPE_F32 : stored;
}

const fp_array *fp_scaled(fp_kernel *k, const fp_array *x, double factor)
{
    return factor == 1 ? x : FP_MAP2(k, MUL, x, fp_f32(k, factor));
}

const fp_array *fp_shifted(fp_kernel *k, const fp_array *x, double addend)
{
    return FP_MAP2(k, ADD, x, fp_f32(k, addend));
}

const fp_array *fp_inverse(fp_kernel *k, const fp_array *x)
{
    return FP_MAP2(k, DIV, fp_f32(k, 1), x);
}

/* A single constant number goes into the code. NULL for any other tensor. */
static const fp_array *as_number(fp_op_builder *b, const fp_tensor *tensor)
{
    const fp_values *values = tensor->values;
    fp_kernel *k = b->k;

    if (fp_is_among(tensor->type->dtype, FP_BYTES))
        return NULL;

    fp_dtype dtype = fp_working_dtype(k, tensor->type->dtype);

    if ((tensor->stage != FP_STAGE_CONSTANT && tensor->role != FP_ROLE_LITERAL) || !values ||
        values->count != 1 || tensor->is_replaceable)
        return NULL;
    if (dtype == FP_DTYPE_F32 && values->reals)
        return fp_f32(k, values->reals[0]);
    if (!values->ints || !fp_is_known(values->ints[0]))
        return NULL;

    const fp_array *integer = fp_i64(k, values->ints[0]);

    return dtype == FP_DTYPE_BOOL ? FP_MAP2(k, NE, integer, fp_i64(k, FP_NOUGHT))
                                  : fp_cast(k, integer, dtype);
}

static const fp_array *array_of(fp_op_builder *b, uint32_t id)
{
    const fp_tensor *tensor = &b->graph->tensors.items[id];
    uint32_t known = fp_pool_find(&b->tensors, &id, sizeof id);

    if (known < b->arrays.count)
        return b->arrays.items[known];

    const fp_array *array = as_number(b, tensor);
    fp_extents shape = fp_extents_of(tensor->type);

    if (array)
        array = fp_expand(b->k, array, &shape);
    else if (tensor->role == FP_ROLE_LITERAL)
        array = fp_no_array(b->k, "it computes with a list of literals");
    else
        array = fp_operand_array(b->k, id, fp_stored_type(tensor));
    define(b, id, array);
    return array;
}

const fp_array *fp_stored_array(fp_op_builder *b, uint32_t slot)
{
    return fp_operand_tensor(b, slot) ? array_of(b, b->node->inputs[slot]) : NULL;
}

const fp_array *fp_optional_array(fp_op_builder *b, uint32_t slot)
{
    const fp_array *array = fp_stored_array(b, slot);

    if (array && array->kind == FP_ARRAY_SCATTER)
        return fp_no_array(b->k, "it reads an input that it has written into");
    return array ? fp_cast(b->k, array, fp_working_dtype(b->k, array->dtype)) : NULL;
}

const fp_array *fp_array_at(fp_op_builder *b, uint32_t slot)
{
    const fp_array *array = fp_optional_array(b, slot);

    return array ? array : fp_no_array(b->k, "it lacks an operand");
}

const fp_array *fp_expanded(fp_op_builder *b, uint32_t slot)
{
    return fp_expand(b->k, fp_array_at(b, slot), &b->shape);
}

const fp_array *fp_along_axis(fp_op_builder *b, const fp_array *vector, int axis, int rank)
{
    fp_extents shape = {rank};

    for (int i = 0; i < rank; i++)
        shape.dims[i] = i == axis ? fp_extents_product(b->k->x, &vector->shape, ~0U) : FP_ONE;
    return fp_reshape(b->k, vector, &shape);
}

fp_expr fp_size_at(const fp_op_builder *b, uint32_t slot, uint32_t index)
{
    const fp_tensor *tensor = fp_operand_tensor(b, slot);
    const fp_values *values = tensor && tensor->role != FP_ROLE_OVERRIDABLE ? tensor->values : NULL;

    return values && values->ints && index < values->count ? values->ints[index] : FP_UNKNOWN;
}

void fp_define_result(fp_op_builder *b, uint32_t slot, const fp_array *array)
{
    const fp_tensor *result = fp_output(b->graph, b->node, slot);

    if (!result)
        return;

    fp_extents shape = fp_extents_of(result->type);

    if (result->is_hinted)
        array = fp_no_array(b->k, "only an annotation gives the size of its result");
    if (array->kind != FP_ARRAY_SCATTER && array->dtype != result->type->dtype &&
        array->dtype != fp_working_dtype(b->k, result->type->dtype))
        array = fp_no_array(b->k, "kernels lack one of its ops in that dtype");
    array = fp_cast(b->k, fp_reshape(b->k, array, &shape), result->type->dtype);
    define(b, b->node->outputs[slot], array);
}

static void build_node(fp_op_builder *b)
{
    static fp_op_rule *const rules[] = {
        fp_build_elementwise, fp_build_activation, fp_build_move,      fp_build_rows,
        fp_build_loss,        fp_build_matmul,     fp_build_attention,
    };
    const fp_tensor *first = fp_output(b->graph, b->node, 0);
    const fp_array *result = NULL;

    b->shape = fp_extents_of(first ? first->type : &fp_unknown_type);
    if (fp_op_is(b->node->op, FP_TRAIT_UNMODELLED))
        first = NULL;
    if (first && b->numerics->rule)
        result = b->numerics->rule(b);
    for (size_t i = 0; i < FP_COUNT_OF(rules) && first && !result; i++)
        result = rules[i](b);
    fp_define_result(b, 0, result ? result : fp_no_array(b->k, "kernels lack this op"));
    for (uint32_t slot = 0; slot < b->node->output_count; slot++)
        if (b->node->outputs[slot] != FP_NONE &&
            fp_pool_find(&b->tensors, &b->node->outputs[slot], sizeof(uint32_t)) == FP_NONE)
            fp_no_array(b->k, "kernels lack one of this op's results");
}

static bool is_dense_with_rows(const fp_kernel *k, uint32_t i)
{
    const fp_tensor *result = &k->group.graph->tensors.items[k->group.results.items[i]];

    return k->results[i]->has_rows && k->results[i]->kind != FP_ARRAY_SCATTER &&
           k->results[i]->shape.rank > 0 && !fp_stored_type(result)->has_strides;
}

/* Of the shapes with the same rows as `own` that dense results have, the one with the most axes. */
static const fp_extents *finest_shape(const fp_kernel *k, const fp_extents *own)
{
    const fp_extents *finest = own;

    for (uint32_t i = 0; i < k->group.results.count; i++) {
        const fp_extents *other = &k->results[i]->shape;

        if (is_dense_with_rows(k, i) && other->rank > finest->rank &&
            other->dims[other->rank - 1] == own->dims[own->rank - 1] &&
            fp_extents_product(k->x, other, ~0U) == fp_extents_product(k->x, own, ~0U))
            finest = other;
    }
    return finest;
}

/* Two results share their rows only if they count them alike. A dense one can take any shape, so
 * a matmul and its activation on other batch axes are not each worked out from the start. */
static void count_rows_alike(fp_kernel *k)
{
    for (uint32_t i = 0; i < k->group.results.count; i++) {
        const fp_extents *own = &k->results[i]->shape;
        const fp_extents *finest = is_dense_with_rows(k, i) ? finest_shape(k, own) : own;

        if (finest != own)
            k->results[i] = fp_reshape(k, k->results[i], finest);
    }
}

void fp_build_kernel(fp_kernel *kernel, const fp_numerics *numerics)
{
    const fp_group *group = &kernel->group;
    fp_op_builder b = {kernel, group->graph, numerics};

    kernel->node = FP_NONE;
    if (group->members.count > FP_MAX_KERNEL_NODES || group->results.count > FP_MAX_KERNEL_RESULTS)
        fp_obstruct(kernel, "it has too many nodes or results for one kernel");
    for (uint32_t m = 0; m < group->members.count && !kernel->obstacle; m++) {
        kernel->node = group->members.items[m];
        b.node = &group->graph->nodes.items[kernel->node];
        build_node(&b);
    }
    if (kernel->obstacle)
        return;
    kernel->node = FP_NONE;
    for (uint32_t i = 0; i < group->results.count; i++)
        kernel->results[i] = array_of(&b, group->results.items[i]);
    count_rows_alike(kernel);
}
