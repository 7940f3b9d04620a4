#include "backends/cpu/schedule.h"
#include "backends/onnxruntime/parts.h"

static void mark_type(const fp_exprs *x, const fp_tensor *tensor, bool *needed)
{
    for (int axis = 0; tensor && axis < tensor->type->rank; axis++)
        fp_mark_symbols(x, tensor->type->dims[axis], needed);
}

static void mark_position(const fp_exprs *x, const fp_affine *position, bool *needed)
{
    if (position)
        fp_mark_symbols(x, position->first, needed);
    for (uint32_t i = 0; position && i < position->count; i++)
        fp_mark_symbols(x, position->strides[i].step, needed);
}

/* Every other size in a kernel is made from these. */
static void mark_needed(const fp_kernel *k, bool *needed)
{
    const fp_exprs *x = k->x;

    for (uint32_t i = 0; i < k->buffers.count; i++) {
        const fp_buffer *buffer = &k->buffers.items[i];

        if (buffer->tensor == FP_NONE)
            fp_mark_symbols(x, buffer->elements, needed);
        else
            mark_type(x, &k->group.graph->tensors.items[buffer->tensor], needed);
    }
    for (uint32_t i = 0; i < k->variables.count; i++)
        fp_mark_symbols(x, k->variables.items[i].extent, needed);
    for (uint32_t i = 0; i < k->values.count; i++)
        mark_position(x, k->values.items[i].access.at, needed);
    for (uint32_t i = 0; i < k->stores.count; i++)
        mark_position(x, k->stores.items[i].access.at, needed);
    for (uint32_t i = 0; i < k->conditions.count; i++)
        fp_mark_symbols(x, k->conditions.items[i], needed);
    if (fp_schedule_of(k)->thin)
        mark_needed(fp_schedule_of(k)->thin, needed);
}

/* Of a size that is a multiple of one symbol, plus a number. */
static bool solve(fp_exprs *x, fp_expr size, fp_symbol_source *source)
{
    if (!fp_is_known(size) || !fp_as_int(x, fp_constant_term(x, size), &source->offset))
        return false;
    source->symbol = fp_sub(x, size, fp_constant_term(x, size));
    source->factor = 1;

    fp_expr_step step = fp_last_step(x, source->symbol);

    if (step.op == FP_STEP_MUL && fp_as_int(x, step.b, &source->factor))
        source->symbol = step.a;
    return source->factor > 0 && fp_as_symbol(x, source->symbol) != FP_NONE;
}

static void read_from(const fp_kernel *k, uint32_t tensor, bool *needed, fp_symbol_sources *sources)
{
    const fp_type *type = k->group.graph->tensors.items[tensor].type;
    fp_exprs *x = k->x;

    for (int axis = 0; type->container == FP_TENSOR && !type->optional && axis < type->rank;
         axis++) {
        fp_symbol_source source = {.tensor = tensor, .axis = axis};

        if (!solve(x, type->dims[axis], &source) || !needed[fp_as_symbol(x, source.symbol)])
            continue;
        needed[fp_as_symbol(x, source.symbol)] = false;
        (void)FP_PUSH(k->arena, sources, source);
    }
}

static bool lacks_any(const bool *needed, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (needed[i])
            return true;
    return false;
}

/* With `size` unknown, those that the kernel needs. */
static bool find_sources(const fp_kernel *kernel, fp_expr size, fp_symbol_sources *sources)
{
    const fp_id_vec *inputs = &kernel->group.graph->inputs;
    uint32_t count = fp_symbol_count(kernel->x);
    bool *needed = FP_NEW(kernel->arena, bool, count);

    if (!needed)
        return false;
    if (fp_is_known(size))
        fp_mark_symbols(kernel->x, size, needed);
    else
        mark_needed(kernel, needed);
    for (uint32_t i = 0; i < sources->count; i++)
        needed[fp_as_symbol(kernel->x, sources->items[i].symbol)] = false;
    for (uint32_t i = 0; i < kernel->buffers.count; i++)
        if (kernel->buffers.items[i].role == FP_BUFFER_OPERAND)
            read_from(kernel, kernel->buffers.items[i].tensor, needed, sources);
    for (uint32_t i = 0; i < inputs->count && lacks_any(needed, count); i++)
        read_from(kernel, inputs->items[i], needed, sources);
    return !lacks_any(needed, count);
}

bool fp_find_symbols(const fp_kernel *kernel, fp_symbol_sources *sources)
{
    return find_sources(kernel, FP_UNKNOWN, sources);
}

bool fp_find_symbols_of(const fp_kernel *kernel, fp_expr size, fp_symbol_sources *sources)
{
    int64_t number;

    return fp_is_known(size) &&
           (fp_as_int(kernel->x, size, &number) || find_sources(kernel, size, sources));
}
