#include "kernel/builder.h"

static void define(fp_speller *s, uint32_t tensor, const fp_array *array)
{
    if (fp_pool_intern(s->b->arena, &s->tensors, &tensor, sizeof tensor) == FP_NONE ||
        FP_PUSH(s->b->arena, &s->arrays, array) != FP_OK)
        fp_no_array(s->b, "out of memory");
}

const fp_array *fp_constant(fp_arrays *b, fp_lanes lanes, double number)
{
    if (lanes == FP_LANES_REAL)
        return fp_real(b, number);
    if (lanes == FP_LANES_TRUTH)
        return FP_MAP2(b, NE, fp_real(b, number), fp_real(b, 0));
    if (!(number > -0x1p63 && number < 0x1p63))
        return fp_no_array(b, "a constant in it does not fit its dtype");
    return fp_whole(b, fp_int(b->x, (int64_t)number));
}

const fp_array *fp_scaled(fp_arrays *b, const fp_array *x, double factor)
{
    return factor == 1 ? x : FP_MAP2(b, MUL, x, fp_real(b, factor));
}

const fp_array *fp_shifted(fp_arrays *b, const fp_array *x, double addend)
{
    return FP_MAP2(b, ADD, x, fp_real(b, addend));
}

const fp_array *fp_inverse(fp_arrays *b, const fp_array *x)
{
    return FP_MAP2(b, DIV, fp_real(b, 1), x);
}

/* A single constant number goes into the code. NULL for any other tensor. */
static const fp_array *as_number(fp_speller *s, const fp_tensor *tensor)
{
    const fp_values *values = tensor->values;
    fp_arrays *b = s->b;
    fp_lanes lanes;

    if ((tensor->stage != FP_STAGE_CONSTANT && tensor->role != FP_ROLE_LITERAL) || !values ||
        values->count != 1 || tensor->is_replaceable || !fp_lanes_of(tensor->type->dtype, &lanes))
        return NULL;
    if (lanes == FP_LANES_REAL && values->reals)
        return fp_real(b, values->reals[0]);
    if (!values->ints || !fp_is_known(values->ints[0]))
        return NULL;

    const fp_array *whole = fp_whole(b, values->ints[0]);

    if (lanes == FP_LANES_TRUTH)
        return FP_MAP2(b, NE, whole, fp_whole(b, FP_NOUGHT));
    return lanes == FP_LANES_REAL ? FP_MAP1(b, TO_REAL, whole) : whole;
}

static const fp_array *array_of(fp_speller *s, uint32_t id)
{
    const fp_tensor *tensor = &s->group->graph->tensors.items[id];
    uint32_t known = fp_pool_find(&s->tensors, &id, sizeof id);

    if (known < s->arrays.count)
        return s->arrays.items[known];

    const fp_array *array = as_number(s, tensor);
    fp_extents shape = fp_extents_of(tensor->type);

    if (array)
        array = fp_stretch(s->b, array, &shape);
    else if (tensor->role == FP_ROLE_LITERAL)
        array = fp_no_array(s->b, "it computes with a list of literals");
    else
        array = fp_operand_array(s->b, id, fp_stored_type(tensor));
    define(s, id, array);
    return array;
}

const fp_array *fp_optional_array(fp_speller *s, uint32_t slot)
{
    return fp_operand_tensor(s, slot) ? array_of(s, s->node->inputs[slot]) : NULL;
}

const fp_array *fp_array_at(fp_speller *s, uint32_t slot)
{
    const fp_array *array = fp_optional_array(s, slot);

    return array ? array : fp_no_array(s->b, "it lacks an operand");
}

const fp_array *fp_stretched(fp_speller *s, uint32_t slot)
{
    return fp_stretch(s->b, fp_array_at(s, slot), &s->shape);
}

const fp_array *fp_along_axis(fp_speller *s, const fp_array *vector, int axis, int rank)
{
    fp_extents shape = {rank};

    for (int i = 0; i < rank; i++)
        shape.dims[i] = i == axis ? fp_extents_product(s->b->x, &vector->shape, ~0U) : FP_ONE;
    return fp_reshape(s->b, vector, &shape);
}

fp_expr fp_size_at(const fp_speller *s, uint32_t slot, uint32_t index)
{
    const fp_tensor *tensor = fp_operand_tensor(s, slot);
    const fp_values *values = tensor && tensor->role != FP_ROLE_OVERRIDABLE ? tensor->values : NULL;

    return values && values->ints && index < values->count ? values->ints[index] : FP_UNKNOWN;
}

void fp_spell_result(fp_speller *s, uint32_t slot, const fp_array *array)
{
    const fp_tensor *result = fp_output(s->group->graph, s->node, slot);
    fp_lanes lanes;

    if (!result)
        return;

    fp_extents shape = fp_extents_of(result->type);

    if (result->is_hinted)
        array = fp_no_array(s->b, "only an annotation gives the size of its result");
    if (!fp_lanes_of(result->type->dtype, &lanes) || lanes != array->lanes)
        array = fp_no_array(s->b, "kernels take tensors of f32, i64, i32 and bool");
    define(s, s->node->outputs[slot], fp_reshape(s->b, array, &shape));
}

static void spell_node(fp_speller *s)
{
    static const fp_array *(*const rules[])(fp_speller *) = {
        fp_spell_elementwise, fp_spell_activation, fp_spell_move,      fp_spell_rows,
        fp_spell_loss,        fp_spell_product,    fp_spell_attention,
    };
    const fp_tensor *first = fp_output(s->group->graph, s->node, 0);
    const fp_array *result = NULL;

    s->shape = fp_extents_of(first ? first->type : &fp_unknown_type);
    if (fp_op_is(s->node->op, FP_TRAIT_UNMODELLED))
        first = NULL;
    for (size_t i = 0; i < FP_COUNT_OF(rules) && first && !result; i++)
        result = rules[i](s);
    /* What the runtime makes of a row with a NaN depends on where in memory that lies. */
    if (result && s->group->is_onnx &&
        (s->node->op == FP_OP_REDUCE_MAX || s->node->op == FP_OP_REDUCE_MIN))
        result = FP_MAP1(s->b, UNLESS_NAN, result);
    fp_spell_result(s, 0, result ? result : fp_no_array(s->b, "kernels lack this op"));
    for (uint32_t slot = 0; slot < s->node->output_count; slot++)
        if (s->node->outputs[slot] != FP_NONE &&
            fp_pool_find(&s->tensors, &s->node->outputs[slot], sizeof(uint32_t)) == FP_NONE)
            fp_no_array(s->b, "kernels lack one of this op's results");
}

static bool is_dense_with_rows(const fp_group *group, const fp_array **results, uint32_t i)
{
    return results[i]->has_rows && results[i]->shape.rank > 0 &&
           !fp_stored_type(&group->graph->tensors.items[group->results.items[i]])->has_strides;
}

/* Of the shapes with the same rows as `own` that dense results have, the one with the most axes. */
static const fp_extents *finest_shape(fp_exprs *x, const fp_group *group, const fp_array **results,
                                      const fp_extents *own)
{
    const fp_extents *finest = own;

    for (uint32_t i = 0; i < group->results.count; i++) {
        const fp_extents *other = &results[i]->shape;

        if (is_dense_with_rows(group, results, i) && other->rank > finest->rank &&
            other->dims[other->rank - 1] == own->dims[own->rank - 1] &&
            fp_extents_product(x, other, ~0U) == fp_extents_product(x, own, ~0U))
            finest = other;
    }
    return finest;
}

/* Two results share their rows only if they count them alike. A dense one can take any shape, so
 * a product and its activation on other batch axes are not each worked out from the start. */
static void count_rows_alike(fp_arrays *b, const fp_group *group, const fp_array **results)
{
    for (uint32_t i = 0; i < group->results.count; i++) {
        if (!is_dense_with_rows(group, results, i))
            continue;

        const fp_extents *finest = finest_shape(b->x, group, results, &results[i]->shape);

        if (finest != &results[i]->shape)
            results[i] = fp_reshape(b, results[i], finest);
    }
}

void fp_spell_group(fp_arrays *b, const fp_group *group, const fp_array **results,
                    uint32_t *culprit)
{
    fp_speller s = {b, group};

    for (uint32_t m = 0; m < group->members.count && !b->obstacle; m++) {
        *culprit = group->members.items[m];
        s.node = &group->graph->nodes.items[*culprit];
        spell_node(&s);
    }
    for (uint32_t i = 0; i < group->results.count && !b->obstacle; i++)
        results[i] = array_of(&s, group->results.items[i]);
    if (!b->obstacle)
        count_rows_alike(b, group, results);
}
