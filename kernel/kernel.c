#include "kernel/kernel.h"

#include <string.h>

bool fp_obstruct(fp_kernel *kernel, const char *obstacle)
{
    if (!kernel->obstacle)
        kernel->obstacle = obstacle;
    return false;
}

bool fp_has_room(fp_kernel *kernel, fp_status status)
{
    return status == FP_OK || fp_obstruct(kernel, "out of memory");
}

const fp_array *fp_first_array_of(const fp_kernel *kernel, uint32_t dtypes)
{
    for (uint32_t id = 0; id < kernel->arrays.count; id++)
        if (fp_is_among(kernel->arrays.items[id]->dtype, dtypes))
            return kernel->arrays.items[id];
    return NULL;
}

bool fp_is_gathered(const fp_kernel *kernel, const fp_affine *position)
{
    for (uint32_t i = 0; i < position->count; i++)
        if (kernel->variables.items[position->strides[i].variable].role == FP_VARIABLE_GATHERED)
            return true;
    return false;
}

uint32_t fp_add_buffer(fp_kernel *kernel, fp_buffer buffer)
{
    if (!fp_has_room(kernel, FP_PUSH(kernel->arena, &kernel->buffers, buffer)))
        return FP_NONE;
    return kernel->buffers.count - 1;
}

fp_status fp_list_operands(const fp_kernel *kernel, fp_arena *arena, fp_id_vec *tensors)
{
    for (uint32_t id = 0; id < kernel->buffers.count; id++)
        if (kernel->buffers.items[id].role == FP_BUFFER_OPERAND)
            FP_TRY(FP_PUSH(arena, tensors, kernel->buffers.items[id].tensor));
    return FP_OK;
}

void fp_rewrite_arrays(fp_kernel *kernel, fp_array_rule *rule, void *context)
{
    uint32_t count = kernel->arrays.count;
    const fp_array **made = FP_NEW(kernel->arena, const fp_array *, count);

    for (uint32_t id = 0; id < count; id++) {
        const fp_array *array = kernel->arrays.items[id];
        fp_array anew = *array;

        if (!fp_has_room(kernel, fp_arena_status(kernel->arena)) || kernel->obstacle)
            return;
        for (int i = 0; i < 3 && anew.parts[i]; i++)
            anew.parts[i] = made[anew.parts[i]->id];
        if (memcmp(anew.parts, array->parts, sizeof anew.parts) != 0)
            array = anew.kind == FP_ARRAY_RESHAPE ? fp_reshape(kernel, anew.parts[0], &anew.shape)
                                                  : fp_add_array(kernel, anew);
        made[id] = rule(kernel, array, context);
    }
    for (uint32_t i = 0; i < kernel->group.results.count && !kernel->obstacle; i++)
        kernel->results[i] = made[kernel->results[i]->id];
}
