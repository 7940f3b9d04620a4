/* Writes down what the launcher has to know of a schedule. */
#include "backends/cuda/schedule.h"

enum {
    MOST_ACCUMULATORS = 64, /* of a thread */
    FEW_ELEMENTS = 1 << 17,
};

/* The recursion follows one expression, whose depth is limited. */
static uint32_t size_id(fp_kernel *k, fp_expr size)
{
    fp_cuda_schedule *schedule = k->schedule;
    uint32_t id = fp_find_id(FP_IDS(schedule->sizes), size);
    fp_size_step step = {FP_SIZE_CONSTANT};

    if (id != FP_NONE)
        return id;
    if (!fp_is_known(size))
        fp_obstruct(k, "its sizes are too involved");
    if (k->obstacle)
        return 0;
    if (!fp_as_int(k->x, size, &step.number)) {
        fp_expr_step last = fp_last_step(k->x, size);

        if (last.op != FP_STEP_LEAF) {
            step = (fp_size_step){FP_SIZE_COMPUTED, (int)last.op, size_id(k, last.a)};
            step.b = size_id(k, last.b);
        } else if (fp_as_symbol(k->x, size) != FP_NONE) {
            step = (fp_size_step){FP_SIZE_SYMBOL, .number = schedule->symbols.count};
            (void)FP_PUSH(k->arena, &schedule->symbols, size);
        } else {
            fp_obstruct(k, "its sizes are too involved");
        }
    }
    if (schedule->sizes.count >= FP_CUDA_MAX_SIZES)
        fp_obstruct(k, "its sizes are too involved");
    (void)FP_PUSH(k->arena, &schedule->sizes, size);
    (void)FP_PUSH(k->arena, &schedule->recipe.sizes, step);
    return fp_has_room(k, fp_arena_status(k->arena)) ? schedule->sizes.count - 1 : 0;
}

static fp_expr span_of(const fp_kernel *k, const fp_buffer *buffer)
{
    if (buffer->role == FP_BUFFER_SHARED)
        return buffer->elements;

    const fp_type *type = fp_stored_type(&k->group.graph->tensors.items[buffer->tensor]);
    fp_expr span = FP_ONE;

    if (!type->has_strides)
        return fp_elements(k->x, type);
    for (int axis = 0; axis < type->rank; axis++)
        span = fp_add(k->x, span,
                      fp_mul(k->x, fp_sub(k->x, type->dims[axis], FP_ONE), type->strides[axis]));
    return span;
}

static void outline_buffers(fp_kernel *k)
{
    static const fp_buffer_role order[] = {FP_BUFFER_RESULT, FP_BUFFER_OPERAND, FP_BUFFER_SHARED};
    fp_cuda_schedule *schedule = k->schedule;
    fp_cuda_recipe *recipe = &schedule->recipe;

    if (!fp_has_room(k, FP_EXTEND(k->arena, &schedule->slots, k->buffers.count)))
        return;
    for (size_t role = 0; role < FP_COUNT_OF(order); role++) {
        recipe->given_buffers = recipe->buffers.count;
        for (uint32_t id = 0; id < k->buffers.count; id++) {
            const fp_buffer *buffer = &k->buffers.items[id];

            if (buffer->role != order[role])
                continue;

            fp_buffer_outline outline = {size_id(k, span_of(k, buffer)),
                                         fp_dtype_bits(buffer->dtype) / 8, FP_NONE};

            schedule->slots.items[id] = recipe->buffers.count;
            (void)FP_PUSH(k->arena, &recipe->buffers, outline);
        }
    }
    for (uint32_t id = 0; id < k->group.results.count && id < recipe->buffers.count; id++)
        if (fp_base_buffer(k, id) != FP_NONE)
            recipe->buffers.items[id].base = schedule->slots.items[fp_base_buffer(k, id)];
}

static void need_multiple(fp_kernel *k, uint32_t nest, uint32_t buffer, fp_expr size)
{
    fp_cuda_schedule *schedule = k->schedule;
    fp_cuda_recipe *recipe = &schedule->recipe;
    fp_alignment need = {nest, schedule->slots.items[buffer], size_id(k, size)};

    for (uint32_t i = 0; i < recipe->alignments.count; i++) {
        const fp_alignment *known = &recipe->alignments.items[i];

        if (known->nest == nest && known->buffer == need.buffer && known->size == need.size)
            return;
    }
    (void)FP_PUSH(k->arena, &recipe->alignments, need);
}

static bool is_merged_away(const fp_space *space, uint32_t variable)
{
    for (uint32_t i = 0; i < space->merged.count; i++)
        if (space->merged.items[i].variable == variable)
            return false;
    return space->variables & fp_only_variable(variable);
}

/* Lanes along that loop: its extent has to suit them, and so has each access that is contiguous. */
static void outline_lanes(fp_kernel *k, uint32_t id, const fp_space *space, fp_loop lanes)
{
    fp_cuda_schedule *schedule = k->schedule;
    const fp_cuda_nest *nest = &schedule->nests.items[id];
    fp_alignment run = {id, FP_NONE, size_id(k, lanes.extent)};

    (void)FP_PUSH(k->arena, &schedule->recipe.runs, run);
    for (uint32_t i = 0; i < nest->values.count + nest->stores.count; i++) {
        const fp_access *access = fp_nest_access(k, nest, i);

        if (!access || !fp_has_adjacent_lanes(k, access->at, lanes.variable) ||
            (i < nest->values.count &&
             k->values.items[nest->values.items[i]].form != FP_VALUE_LOAD))
            continue;
        need_multiple(k, id, access->buffer, access->at->first);
        for (uint32_t s = 0; s < access->at->count; s++) {
            fp_stride stride = access->at->strides[s];

            if (stride.variable != lanes.variable && !is_merged_away(space, stride.variable))
                need_multiple(k, id, access->buffer, stride.step);
        }
    }
}

/* The device is given every size that is no constant, so those in its code have to be among them.
 */
static void outline_space(fp_kernel *k, uint32_t id, const fp_space *space)
{
    const fp_cuda_nest *nest = &fp_cuda_schedule_of(k)->nests.items[id];
    const fp_loops *loops = &space->merged;

    size_id(k, fp_loops_product(k->x, loops, loops->count));
    for (uint32_t i = 0; i < loops->count; i++) {
        bool is_height = nest->outline.kind == FP_SCHEDULE_TILE && i + 2 == loops->count;

        size_id(k, loops->items[i].extent);
        if (is_height ||
            loops->items[i].variable == fp_lane_variable(nest, space == &nest->rows ? NULL : space))
            outline_lanes(k, id, space, loops->items[i]);
    }
}

static void outline_values(fp_kernel *k, fp_cuda_nest *nest)
{
    fp_nest_outline *outline = &nest->outline;

    outline->most_lanes = 4;
    for (uint32_t i = 0; i < nest->values.count + nest->stores.count; i++) {
        const fp_access *access = fp_nest_access(k, nest, i);

        for (uint32_t s = 0; access && s <= access->at->count; s++)
            size_id(k, s == 0 ? access->at->first : access->at->strides[s - 1].step);
    }
    for (uint32_t i = 0; i < nest->values.count; i++) {
        const fp_loop_value *value = &k->values.items[nest->values.items[i]];

        if (fp_is_among(value->dtype, FP_HALVES))
            outline->most_lanes = 8;
        if (value->form == FP_VALUE_INDEX)
            size_id(k, value->extent);
        if (value->form == FP_VALUE_REDUCE && fp_dtype_bits(value->dtype) / 8 > outline->cell_bytes)
            outline->cell_bytes = fp_dtype_bits(value->dtype) / 8;
        outline->reductions += value->form == FP_VALUE_REDUCE;
    }
    while (outline->kind == FP_SCHEDULE_COLUMNS && outline->most_lanes > 1 &&
           outline->most_lanes * outline->reductions > MOST_ACCUMULATORS)
        outline->most_lanes /= 2;
}

static void outline_nest(fp_kernel *k, uint32_t id)
{
    fp_cuda_nest *nest = &fp_cuda_schedule_of(k)->nests.items[id];
    fp_nest_outline *outline = &nest->outline;
    fp_expr length = FP_NOUGHT;

    outline_values(k, nest);
    outline_space(k, id, &nest->rows);
    for (uint32_t i = 0; i < nest->spaces.count; i++) {
        const fp_loops *loops = &nest->spaces.items[i].merged;

        outline_space(k, id, &nest->spaces.items[i]);
        length = fp_max(k->x, length, fp_loops_product(k->x, loops, loops->count));
        if (loops->count == 0)
            outline->most_lanes = 1;
    }
    outline->length = size_id(k, length);
    outline->rows = size_id(k, fp_loops_product(k->x, &nest->rows.merged, nest->rows.merged.count));
    outline->phases = 2 * (nest->stage_count - 1);
    if (nest->sweeps.count > 0)
        outline->phases +=
            nest->sweeps.items[nest->sweeps.count - 1].stage + 1 == nest->stage_count;
    if (outline->kind == FP_SCHEDULE_TILE) {
        const fp_loops *loops = &nest->spaces.items[0].merged;

        outline->rows = size_id(k, fp_loops_product(k->x, loops, loops->count - 2));
        outline->height = size_id(k, loops->items[loops->count - 2].extent);
        outline->width = size_id(k, loops->items[loops->count - 1].extent);
    }
}

static void outline_attention(fp_kernel *k)
{
    fp_cuda_schedule *schedule = k->schedule;
    const fp_cuda_attention *a = &schedule->attention;
    fp_nest_outline *outline = &schedule->nests.items[0].outline;
    const int64_t widths[] = {a->width, a->value_width};

    outline->rows = size_id(k, fp_scale(k->x, a->bundles, fp_mul(k->x, a->batch, a->heads)));
    outline->length = size_id(k, a->length);
    outline->width = size_id(k, fp_int(k->x, widths[a->value_width > a->width]));
    outline->height = size_id(k, fp_int(k->x, a->bundle * (a->value_width + 2)));
    outline->phases = 2;
    outline->most_lanes = 4;
    size_id(k, a->heads);
    for (size_t i = 0; i < FP_COUNT_OF(widths); i++) {
        fp_alignment run = {0, FP_NONE, size_id(k, fp_int(k->x, widths[i]))};

        (void)FP_PUSH(k->arena, &schedule->recipe.runs, run);
    }
    for (const fp_cuda_heads *t = a->tensors; t < a->tensors + FP_HEADS_COUNT; t++) {
        bool has_lanes = t != &a->tensors[FP_HEADS_MASK];

        for (size_t axis = 0; t->buffer != FP_NONE && axis < FP_COUNT_OF(t->strides); axis++) {
            size_id(k, t->strides[axis]);
            if (has_lanes && axis + 1 < FP_COUNT_OF(t->strides))
                need_multiple(k, 0, t->buffer, t->strides[axis]);
        }
        if (has_lanes && fp_is_among(k->buffers.items[t->buffer].dtype, FP_HALVES))
            outline->most_lanes = 8;
    }
    schedule->recipe.starts_early = true;
}

/* Such as the norm between two thin products, which the second should not have to wait for. */
static bool has_few_short_rows(const fp_kernel *k, const fp_nest_outline *outline)
{
    const fp_expr *sizes = fp_cuda_schedule_of(k)->sizes.items;
    int64_t rows, length;

    return outline->kind == FP_SCHEDULE_ROWS && fp_as_int(k->x, sizes[outline->rows], &rows) &&
           fp_as_int(k->x, sizes[outline->length], &length) && rows <= FP_CUDA_THIN_ROWS &&
           length <= FEW_ELEMENTS / rows;
}

void fp_make_recipe(fp_kernel *kernel)
{
    fp_cuda_schedule *schedule = kernel->schedule;
    fp_cuda_recipe *recipe = &schedule->recipe;

    outline_buffers(kernel);
    for (uint32_t i = 0; i < kernel->conditions.count; i++) {
        uint32_t condition = size_id(kernel, kernel->conditions.items[i]);

        (void)FP_PUSH(kernel->arena, &recipe->conditions, condition);
    }
    for (uint32_t id = 0; id < schedule->nests.count && !kernel->obstacle; id++) {
        if (schedule->nests.items[id].outline.kind == FP_SCHEDULE_ATTENTION)
            outline_attention(kernel);
        else
            outline_nest(kernel, id);
        (void)FP_PUSH(kernel->arena, &recipe->nests, schedule->nests.items[id].outline);
        recipe->wave_count = schedule->nests.items[id].outline.wave + 1;
    }
    recipe->symbol_count = schedule->symbols.count;
    if (fp_has_room(kernel, fp_arena_status(kernel->arena)) && !kernel->obstacle &&
        recipe->nests.count == 1)
        recipe->starts_early |= has_few_short_rows(kernel, recipe->nests.items);
}
