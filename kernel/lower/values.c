/* Interns the positions, variables and values of a kernel. */
#include <string.h>

#include "kernel/lower/lowering.h"

enum { MAX_VALUES = 4096 };

const fp_affine *fp_intern_position(fp_lowering *l, const fp_affine *position)
{
    static const fp_affine stand_in = {FP_NOUGHT};
    uint32_t id = fp_pool_intern(l->kernel->arena, &l->positions, position, sizeof *position);

    if (id != FP_NONE && fp_is_known(position->first))
        return l->positions.blobs.items[id].bytes;
    fp_obstruct(l->kernel, "its positions are too involved");
    return &stand_in;
}

const fp_affine *fp_origin(fp_lowering *l)
{
    return fp_intern_position(l, &(fp_affine){FP_NOUGHT});
}

uint32_t fp_variable_id(fp_lowering *l, fp_variable variable)
{
    fp_kernel *k = l->kernel;

    for (uint32_t id = 0; id < k->variables.count; id++)
        if (memcmp(&k->variables.items[id], &variable, sizeof variable) == 0)
            return id;
    if (k->variables.count == FP_MAX_VARIABLES || !fp_is_known(variable.extent))
        fp_obstruct(k, "it needs too many different loops");
    if (k->obstacle || !fp_has_room(k, FP_PUSH(k->arena, &k->variables, variable)))
        return FP_NONE;
    return k->variables.count - 1;
}

fp_variables fp_position_uses(const fp_lowering *l, const fp_affine *position)
{
    fp_variables uses = 0;

    for (uint32_t i = 0; i < position->count; i++) {
        const fp_variable *variable = &l->kernel->variables.items[position->strides[i].variable];

        uses |= variable->role == FP_VARIABLE_GATHERED
                    ? l->kernel->values.items[variable->place].uses
                    : fp_only_variable(position->strides[i].variable);
    }
    return uses;
}

fp_loop_value fp_blank_value(fp_value_form form, fp_dtype dtype)
{
    return (fp_loop_value){.operands = {FP_NONE, FP_NONE, FP_NONE}, .form = form, .dtype = dtype};
}

static void inherit(fp_loop_value *value, const fp_loop_value *operand)
{
    value->uses |= operand->uses;
    value->level = operand->level > value->level ? operand->level : value->level;
    value->wave = operand->wave > value->wave ? operand->wave : value->wave;
}

static fp_loop_value completed(const fp_lowering *l, fp_loop_value value)
{
    const fp_kernel *k = l->kernel;
    const fp_affine *at = value.access.at;

    if (value.form == FP_VALUE_LOAD)
        value.wave = k->buffers.items[value.access.buffer].wave;
    if (at)
        value.uses = fp_position_uses(l, at);
    for (uint32_t i = 0; at && i < at->count; i++)
        if (k->variables.items[at->strides[i].variable].role == FP_VARIABLE_GATHERED)
            inherit(&value, &k->values.items[k->variables.items[at->strides[i].variable].place]);
    for (int i = 0; i < 3 && value.operands[i] != FP_NONE; i++)
        inherit(&value, &k->values.items[value.operands[i]]);
    for (uint32_t i = 0; value.row && i < value.row->count; i++)
        value.uses &= ~fp_only_variable(value.row->items[i].variable);
    value.level += value.form == FP_VALUE_REDUCE;
    return value;
}

uint32_t fp_add_value(fp_lowering *l, const fp_loop_value *value)
{
    fp_kernel *k = l->kernel;
    uint64_t key[] = {
        (uintptr_t)value->access.at,
        (uintptr_t)value->row,
        0,
        (uint64_t)value->operands[0] << 32 | value->operands[1],
        (uint64_t)value->operands[2] << 32 | value->access.buffer,
        (uint64_t)value->extent << 32 | value->form << 16 | value->how << 8 | value->dtype,
    };

    memcpy(&key[2], &value->number, sizeof value->number);
    if (k->values.count == MAX_VALUES)
        fp_obstruct(k, "it would be too long a kernel");
    if (k->obstacle)
        return FP_NONE;

    uint32_t id = fp_pool_intern(k->arena, &l->values, key, sizeof key);

    if (id == k->values.count) {
        fp_loop_value added = completed(l, *value);

        (void)FP_PUSH(k->arena, &k->values, added);
    }
    return fp_has_room(k, fp_arena_status(k->arena)) ? id : FP_NONE;
}

uint32_t fp_add_load(fp_lowering *l, uint32_t buffer, const fp_affine *at)
{
    if (l->kernel->obstacle)
        return FP_NONE;

    fp_loop_value load = fp_blank_value(FP_VALUE_LOAD, l->kernel->buffers.items[buffer].dtype);

    load.access = (fp_access){at, buffer};
    return fp_add_value(l, &load);
}

const fp_affine *fp_address(fp_lowering *l, const fp_extents *shape, const fp_expr *strides,
                            const fp_index_tuple *index)
{
    fp_affine address = {FP_NOUGHT};
    fp_expr dense = FP_ONE;

    for (int axis = shape->rank; axis-- > 0;) {
        fp_affine_add(l->x, &address, index->at[axis], strides ? strides[axis] : dense);
        dense = fp_mul(l->x, dense, shape->dims[axis]);
    }
    return fp_intern_position(l, &address);
}
