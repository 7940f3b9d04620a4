/* The work of a kernel that convolves, in operations on single elements. What waits for memory
 * counts as the operations that would fit in that time. */
#include "backends/cpu/convolutions.h"

enum {
    NARROWEST = 8,     /* channels that an instruction takes */
    FEWEST_PIXELS = 4, /* to read a weight from the cache takes as long as to apply it to so many */
    STORE = 4,
    MULTIPLY_ADD = 2,
    TAP = 3,   /* one in a window of several, with its share of the loads and the borders */
    SWEEP = 8, /* of an element that an earlier step has left in memory */
    /* Of an operand or a result: here, and in the runtime if it has a layout of its own too. */
    LAYOUT_CHANGES = 48,
};

static fp_expr operations_of(const fp_kernel *kernel, const fp_convolution *c, fp_subst *sizes)
{
    fp_exprs *x = kernel->x;
    const fp_array *array = c->array, *swept = c->method == FP_POOLED ? array->parts[0] : array;
    fp_expr filters = fp_substitute(x, sizes, array->shape.dims[FP_CHANNEL_AXIS]);
    fp_expr pixels =
        fp_substitute(x, sizes, fp_extents_product(x, &swept->shape, ~(1U << FP_CHANNEL_AXIS)));
    int64_t each = c->method == FP_DENSE ? STORE : SWEEP;

    for (uint32_t i = 0; i < c->by_pixel.count && c->method != FP_POOLED; i++) {
        const fp_loop_value *value = &kernel->values.items[c->by_pixel.items[i].value];
        bool computes = c->by_pixel.items[i].kind == FP_DEFINE && value->form == FP_VALUE_MAP;

        each += computes ? fp_vector_cost(value->how) : 1;
    }

    fp_expr all = fp_scale(x, each, pixels);

    if (c->weights != FP_NONE) {
        fp_expr channels = fp_substitute(x, sizes, array->parts[1]->shape.dims[1]);
        fp_expr depth =
            fp_substitute(x, sizes, fp_extents_product(x, &array->parts[1]->shape, ~1U));

        all = fp_add(x, all,
                     fp_mul(x, fp_scale(x, depth == channels ? MULTIPLY_ADD : TAP, depth),
                            fp_max(x, pixels, FP_SMALL(FEWEST_PIXELS))));
    }
    filters = fp_max(x, filters, FP_SMALL(2 * NARROWEST));
    all = fp_mul(x, all, fp_scale(x, NARROWEST, fp_ceildiv(x, filters, FP_SMALL(NARROWEST))));
    return c->source ? fp_add(x, all, operations_of(kernel, c->source, sizes)) : all;
}

fp_expr fp_chain_operations(const fp_kernel *kernel, fp_subst *sizes)
{
    const fp_cpu_schedule *schedule = kernel->schedule;
    fp_exprs *x = kernel->x;
    fp_expr all = FP_NOUGHT;

    for (uint32_t i = 0; i < schedule->convolutions.count; i++)
        all = fp_add(x, all, operations_of(kernel, &schedule->convolutions.items[i], sizes));
    for (uint32_t id = 0; id < kernel->buffers.count; id++) {
        uint32_t tensor = kernel->buffers.items[id].tensor;
        const fp_tensor *given =
            tensor == FP_NONE ? NULL : &kernel->group.graph->tensors.items[tensor];

        if (given && given->stage == FP_STAGE_DATA)
            all = fp_add(
                x, all,
                fp_scale(x, LAYOUT_CHANGES, fp_substitute(x, sizes, fp_elements(x, given->type))));
    }
    return all;
}
