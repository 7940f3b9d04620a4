/* Which results may be written over an operand, as an optimiser's are.
 *
 * Every back end runs the elementwise stores that take the same steps together, and loads an
 * element once for all of them. So a result may take an operand's place if only those read it, and
 * only where the result lies. A scatter may take the place of its base, which nothing reads. */
#include <string.h>

#include "kernel/kernel.h"

static bool is_changed(const fp_kernel *kernel, const fp_buffer *buffer)
{
    return buffer->role == FP_BUFFER_OPERAND &&
           kernel->group.graph->tensors.items[buffer->tensor].is_changed;
}

bool fp_may_overlap(const fp_kernel *kernel, uint32_t buffer)
{
    if (kernel->buffers.items[buffer].role != FP_BUFFER_RESULT)
        return is_changed(kernel, &kernel->buffers.items[buffer]);
    for (uint32_t id = 0; id < kernel->buffers.count; id++)
        if (is_changed(kernel, &kernel->buffers.items[id]))
            return true;
    return false;
}

uint32_t fp_base_buffer(const fp_kernel *kernel, uint32_t result)
{
    const fp_array *array = kernel->results[result];

    for (uint32_t id = 0; array->kind == FP_ARRAY_SCATTER && id < kernel->buffers.count; id++)
        if (kernel->buffers.items[id].role == FP_BUFFER_OPERAND &&
            kernel->buffers.items[id].tensor == array->parts[0]->tensor)
            return id;
    return FP_NONE;
}

/* Marks the values that follow from the operand. False if it is read elsewhere than at `at`. */
static bool follow_loads(const fp_kernel *kernel, uint32_t operand, const fp_affine *at,
                         bool *reads)
{
    for (uint32_t id = 0; id < kernel->values.count; id++) {
        const fp_loop_value *value = &kernel->values.items[id];

        reads[id] = value->form == FP_VALUE_LOAD && value->access.buffer == operand;
        if (reads[id] && value->access.at != at)
            return false;
        for (int i = 0; i < 3 && value->operands[i] != FP_NONE; i++)
            reads[id] |= reads[value->operands[i]];
        if (reads[id] && value->form == FP_VALUE_INDEX)
            return false;
    }
    return true;
}

static bool may_overwrite(const fp_kernel *kernel, const fp_store *own, uint32_t operand,
                          bool *reads)
{
    const fp_buffer *buffers = kernel->buffers.items;

    if (!is_changed(kernel, &buffers[operand]) ||
        buffers[operand].dtype != buffers[own->access.buffer].dtype ||
        !follow_loads(kernel, operand, own->access.at, reads) || !reads[own->value])
        return false;
    for (uint32_t i = 0; i < kernel->stores.count; i++) {
        const fp_store *store = &kernel->stores.items[i];
        const fp_loop_value *value = &kernel->values.items[store->value];
        bool is_alike = store->outer.count == 0 && value->level == 0 && value->wave == 0 &&
                        memcmp(&store->inner, &own->inner, sizeof own->inner) == 0;

        if ((store != own && store->access.buffer == own->access.buffer) ||
            (reads[store->value] && !is_alike))
            return false;
    }
    return true;
}

fp_status fp_find_overwritable(const fp_kernel *kernel, uint64_t *by_result)
{
    bool *reads = FP_NEW(kernel->arena, bool, kernel->values.count);
    bool has_matmul = false; /* Its loads are a back end's. */

    FP_TRY_ALLOC(reads);
    for (uint32_t id = 0; id < kernel->arrays.count; id++)
        has_matmul |= kernel->arrays.items[id]->kind == FP_ARRAY_MATMUL;
    for (uint32_t i = 0; i < kernel->stores.count; i++) {
        const fp_store *store = &kernel->stores.items[i];

        for (uint32_t id = 0, place = 0; id < kernel->buffers.count && place < 64; id++) {
            if (store->access.buffer < kernel->group.results.count &&
                (id == fp_base_buffer(kernel, store->access.buffer) ||
                 (!has_matmul && may_overwrite(kernel, store, id, reads))))
                by_result[store->access.buffer] |= 1ULL << place;
            place += kernel->buffers.items[id].role == FP_BUFFER_OPERAND;
        }
    }
    return FP_OK;
}
