/* Prints a wave as CUDA C++ over the templates of runtime/. */
#include <stdio.h>

#include "backends/cuda/emitter.h"
#include "backends/runtime_text.h"

enum {
    OPS_IN_A_NAME = 4,
    SUMS_BY_LANE = 4, /* a sweep with more reductions has one accumulator for each */
};

static void close_block(fp_cuda_emitter *e, const char *text)
{
    e->indent--;
    fp_cuda_line(e, text);
}

/* Gives the first `count` loops their variables, from one index over all of them. */
static void emit_variables(fp_cuda_emitter *e, const fp_loops *loops, uint32_t count,
                           const char *index)
{
    for (uint32_t i = count; i-- > 0;) {
        fp_cuda_line(e, "");
        fp_text_format(e->out, i ? "Index i%u = take_digit(%s, " : "Index i%u = %s",
                       loops->items[i].variable, index);
        if (i > 0)
            fp_cuda_size(e, loops->items[i].extent, "Index");
        fp_text_add(e->out, i ? ");" : ";");
    }
}

static void enter(fp_cuda_emitter *e, const fp_space *space)
{
    e->space = space;
    e->lane = fp_lane_variable(e->nest, space);
}

static void open_tile_sweep(fp_cuda_emitter *e, bool is_turned)
{
    const fp_loops *loops = &e->space->merged;

    fp_cuda_line(e, "");
    fp_text_format(e->out, "t.sweep<%s>([&](Index i%u, Index i%u, int step) {",
                   is_turned ? "true" : "false", loops->items[loops->count - 1].variable,
                   loops->items[loops->count - 2].variable);
    e->indent++;
}

static void emit_turning(fp_cuda_emitter *e)
{
    const fp_loops *loops = &e->space->merged;

    emit_variables(e, loops, loops->count - 2, "t.rest");
    open_tile_sweep(e, true);
    e->lane = loops->items[loops->count - 2].variable;
    for (uint32_t i = 0; i < e->nest->turned.count; i++)
        fp_cuda_load(e, e->nest->turned.items[i]);
    for (uint32_t i = 0; i < e->nest->turned.count; i++) {
        fp_cuda_line(e, "EACH ");
        fp_cuda_cell(e, e->nest->turned.items[i], "", " + lane");
        fp_text_add(e->out, " = ");
        fp_cuda_element(e, e->nest->turned.items[i]);
        fp_text_add(e->out, ";");
    }
    close_block(e, "});");
    fp_cuda_line(e, "__syncthreads();");
    enter(e, e->space);
}

static void emit_declarations(fp_cuda_emitter *e)
{
    const fp_cuda_nest *nest = e->nest;

    enter(e, NULL);
    for (uint32_t i = 0; i < nest->values.count; i++) {
        uint32_t id = nest->values.items[i];
        const fp_loop_value *value = &e->k->values.items[id];

        if (fp_varies_along_row(nest, value) || (e->is_carried && value->level > 0))
            continue;
        fp_cuda_line(e, e->is_carried ? "[[maybe_unused]] " : "");
        fp_text_add(e->out, fp_cuda_type(value->dtype));
        fp_text_format(e->out, " v%u[%s];", id, value->row || fp_cuda_has_lanes(e, id) ? "V" : "1");
        if (value->row)
            fp_text_format(e->out, " EACH v%u[lane] = reduce_%s::start();", id,
                           fp_reduction_names[value->how]);
    }
    for (uint32_t s = 0; s < nest->sweeps.count; s++) {
        const fp_row_sweep *sweep = &nest->sweeps.items[s];

        enter(e, &nest->spaces.items[sweep->space]);
        for (uint32_t i = 0; i < sweep->fresh.count; i++) {
            uint32_t id = sweep->fresh.items[i];

            fp_cuda_line(e, fp_cuda_type(e->k->values.items[id].dtype));
            fp_text_format(e->out, " v%u_%u[Nest::SLOTS][%s];", id, sweep->space,
                           fp_cuda_has_lanes(e, id) ? "V" : "1");
        }
    }
    enter(e, NULL);
}

static void emit_steps(fp_cuda_emitter *e, const fp_row_sweep *sweep, bool has_teams)
{
    bool spares_registers =
        e->nest->outline.kind == FP_SCHEDULE_ROWS && sweep->reductions.count > SUMS_BY_LANE;

    if (sweep->repeated.count > 0) {
        fp_cuda_line(e, "if (!Nest::HOLDS) {");
        e->indent++;
        for (uint32_t i = 0; i < sweep->repeated.count; i++)
            fp_cuda_value(e, sweep->repeated.items[i]);
        close_block(e, "}");
    }
    for (uint32_t i = 0; i < sweep->fresh.count; i++)
        fp_cuda_value(e, sweep->fresh.items[i]);
    for (uint32_t i = 0; i < sweep->reductions.count; i++) {
        const fp_loop_value *reduction = &e->k->values.items[sweep->reductions.items[i]];

        fp_cuda_line(e, e->is_carried ? "if (t.is_real) " : "");
        fp_text_format(e->out,
                       e->is_carried ? "EACH reduce_%s::take(carried%u[step][%s], "
                                     : "EACH reduce_%s::take(v%u[%s], ",
                       fp_reduction_names[reduction->how], sweep->reductions.items[i],
                       spares_registers ? "0" : "lane");
        fp_cuda_element(e, reduction->operands[0]);
        fp_text_add(e->out, ");");
    }
    for (uint32_t i = 0; i < sweep->stores.count; i++)
        fp_cuda_store(e, sweep->stores.items[i], has_teams ? "if (t.is_real) " : "");
}

/* Those of a stage that hold for a whole row. */
static void emit_row_values(fp_cuda_emitter *e, uint32_t stage)
{
    for (uint32_t i = 0; i < e->nest->values.count; i++) {
        const fp_loop_value *value = &e->k->values.items[e->nest->values.items[i]];

        if (value->level == stage && !value->row && !fp_varies_along_row(e->nest, value))
            fp_cuda_value(e, e->nest->values.items[i]);
    }
}

/* The nest that this one may carry, or NULL. */
static const fp_cuda_nest *carried_nest(const fp_cuda_emitter *e)
{
    const fp_nest_outline *outline = &e->nest->outline;

    return outline->kind == FP_SCHEDULE_ROWS && outline->partner != FP_NONE
               ? &e->schedule->nests.items[outline->partner]
               : NULL;
}

/* Its rows are the carrier's columns. The compiler merges the loads that the two have in common. */
static void emit_carried_sweeps(const fp_cuda_emitter *carrier)
{
    fp_cuda_emitter e = *carrier;

    e.nest = carried_nest(carrier);
    e.is_carried = true;
    fp_cuda_line(&e, "if (Nest::WALKS) {");
    e.indent++;
    fp_cuda_line(&e, "Index column = at;");
    emit_variables(&e, &e.nest->rows.merged, e.nest->rows.merged.count, "column");
    emit_declarations(&e);
    emit_row_values(&e, 0);
    for (uint32_t s = 0; s < e.nest->sweeps.count; s++) {
        enter(&e, &e.nest->spaces.items[e.nest->sweeps.items[s].space]);
        fp_cuda_line(&e, "{");
        e.indent++;
        fp_cuda_line(&e, "Index down = t.row;");
        emit_variables(&e, &e.space->merged, e.space->merged.count, "down");
        emit_steps(&e, &e.nest->sweeps.items[s], true);
        close_block(&e, "}");
    }
    close_block(&e, "}");
}

static void open_sweep(fp_cuda_emitter *e, const fp_row_sweep *sweep, bool has_teams)
{
    const fp_loops *loops = &e->space->merged;

    if (e->nest->outline.kind == FP_SCHEDULE_TILE) {
        emit_turning(e);
        open_tile_sweep(e, false);
        return;
    }
    fp_cuda_line(e, "t.sweep(");
    if (has_teams)
        fp_text_format(e->out, "%u, ", sweep->stage);
    fp_cuda_size(e, fp_loops_product(e->k->x, loops, loops->count), "Index");
    fp_text_add(e->out, ", [&](Index at, int step) {");
    e->indent++;
    if (sweep == e->nest->sweeps.items && carried_nest(e))
        emit_carried_sweeps(e);
    emit_variables(e, loops, loops->count, "at");
}

static void emit_sweep(fp_cuda_emitter *e, const fp_row_sweep *sweep, bool has_teams)
{
    enter(e, &e->nest->spaces.items[sweep->space]);
    open_sweep(e, sweep, has_teams);
    emit_steps(e, sweep, has_teams);
    close_block(e, "});");
    enter(e, NULL);
}

static void emit_end_of_phase(fp_cuda_emitter *e, uint32_t phase)
{
    fp_cuda_line(e, "");
    fp_text_format(e->out, "if (t.ends_with(%u)) return;", phase);
}

static void emit_stage(fp_cuda_emitter *e, uint32_t stage, bool has_teams)
{
    const fp_cuda_nest *nest = e->nest;
    char leads[32];

    snprintf(leads, sizeof leads, "if (t.leads(%u)) ", stage);
    emit_row_values(e, stage);
    for (uint32_t i = 0; has_teams && i < nest->stores.count; i++) {
        const fp_store *store = &e->k->stores.items[nest->stores.items[i]];

        if (store->inner.count == 0 && e->k->values.items[store->value].level == stage)
            fp_cuda_store(e, nest->stores.items[i], leads);
    }
    if (stage > 0)
        emit_end_of_phase(e, 2 * stage - 1);
    for (uint32_t s = 0; s < nest->sweeps.count; s++)
        if (nest->sweeps.items[s].stage == stage)
            emit_sweep(e, &nest->sweeps.items[s], has_teams);
    for (uint32_t i = 0, number = 0; i < nest->values.count; i++) {
        const fp_loop_value *value = &e->k->values.items[nest->values.items[i]];

        if (value->row && value->level == stage + 1) {
            fp_cuda_line(e, "");
            fp_text_format(e->out, "t.reduce<reduce_%s>(v%u, %u, %u);",
                           fp_reduction_names[value->how], nest->values.items[i], number, stage);
        }
        number += value->row != NULL;
    }
    if (stage + 1 < nest->stage_count)
        emit_end_of_phase(e, 2 * stage);
}

static void open_walk(fp_cuda_emitter *e)
{
    const fp_cuda_nest *carried = carried_nest(e);

    for (uint32_t i = 0; i < carried->values.count; i++) {
        uint32_t id = carried->values.items[i];
        const fp_loop_value *value = &e->k->values.items[id];

        if (!value->row)
            continue;
        fp_cuda_line(e, fp_cuda_type(value->dtype));
        fp_text_format(e->out, " carried%u[Nest::SLOTS][V]; t.start<reduce_%s>(carried%u);", id,
                       fp_reduction_names[value->how], id);
    }
    fp_cuda_line(e, "do {");
    e->indent++;
}

/* `number` is the nest's own, in its wave. */
static void close_walk(fp_cuda_emitter *e, uint32_t number)
{
    const fp_cuda_nest *carried = carried_nest(e);

    close_block(e, "} while (t.takes_another_row());");
    for (uint32_t i = 0, reduction = 0; i < carried->values.count; i++) {
        const fp_loop_value *value = &e->k->values.items[carried->values.items[i]];

        if (!value->row)
            continue;
        fp_cuda_line(e, "");
        fp_text_format(e->out, "t.hand_over<reduce_%s>(carried%u, %u, partials%d, ",
                       fp_reduction_names[value->how], carried->values.items[i], reduction++,
                       (int)number + (int)(carried - e->nest));
        fp_cuda_size(e, e->schedule->sizes.items[carried->outline.rows], "Index");
        fp_text_add(e->out, ");");
    }
}

/* Whether it is a load of a matrix of the caller's, at a place that is known without any other. */
static bool is_weight(const fp_cuda_emitter *e, uint32_t id)
{
    const fp_loop_value *value = &e->k->values.items[id];

    return value->form == FP_VALUE_LOAD && (value->uses & e->nest->rows.variables) &&
           e->k->buffers.items[value->access.buffer].role == FP_BUFFER_OPERAND &&
           !fp_is_gathered(e->k, value->access.at);
}

static void emit_prefetches(fp_cuda_emitter *e, const fp_row_sweep *sweep)
{
    const fp_loops *loops = &e->nest->spaces.items[sweep->space].merged;
    bool is_open = false;

    enter(e, &e->nest->spaces.items[sweep->space]);
    for (uint32_t i = 0; i < sweep->fresh.count; i++) {
        if (!is_weight(e, sweep->fresh.items[i]))
            continue;
        if (!is_open) {
            fp_cuda_line(e, "");
            fp_text_format(e->out, "t.look_ahead(%u, ", sweep->stage);
            fp_cuda_size(e, fp_loops_product(e->k->x, loops, loops->count), "Index");
            fp_text_add(e->out, ", [&](Index at) {");
            e->indent++;
            emit_variables(e, loops, loops->count, "at");
            is_open = true;
        }
        fp_cuda_line(e, "prefetch(");
        fp_cuda_access(e, &e->k->values.items[sweep->fresh.items[i]].access, false);
        fp_text_add(e->out, ");");
    }
    if (is_open)
        close_block(e, "});");
}

/* No load or store may be printed before this. */
static void emit_wait(fp_cuda_emitter *e)
{
    for (uint32_t s = 0; e->nest->outline.kind >= FP_SCHEDULE_ROWS && s < e->nest->sweeps.count;
         s++)
        emit_prefetches(e, &e->nest->sweeps.items[s]);
    fp_cuda_line(e, "wait_for_earlier_kernels();");
}

static void print_heads(fp_cuda_emitter *e, int which)
{
    const fp_cuda_heads *heads = &e->schedule->attention.tensors[which];

    if (heads->buffer == FP_NONE) {
        fp_cuda_line(e, "NoMask{}");
        return;
    }
    fp_cuda_line(e, "Heads<");
    fp_text_format(e->out, which == FP_HEADS_MASK ? "false" : "IS_ALIGNED(%u)",
                   e->schedule->slots.items[heads->buffer]);
    fp_text_format(e->out, ", %s%s>{", which == FP_HEADS_RESULT ? "" : "const ",
                   fp_cuda_type(e->k->buffers.items[heads->buffer].dtype));
    fp_cuda_buffer(e, heads->buffer);
    for (size_t axis = 0; axis < FP_COUNT_OF(heads->strides); axis++) {
        fp_text_add(e->out, axis ? ", " : ", {");
        fp_cuda_size(e, heads->strides[axis], "Index");
    }
    fp_text_add(e->out, "}}");
}

static void emit_attention(fp_cuda_emitter *e)
{
    const fp_cuda_attention *a = &e->schedule->attention;

    fp_cuda_line(e, "");
    fp_text_format(e->out, "typedef Attention<%d, %d, %d, %d, %d, %d, LAYOUT0> Nest;",
                   (int)a->copies, (int)a->queries, (int)a->bundle, (int)a->width,
                   (int)a->value_width, FP_KEYS_AT_ONCE);
    fp_cuda_line(e, "Nest t(block, ");
    fp_cuda_size(e, e->schedule->sizes.items[e->nest->outline.rows], "Index");
    fp_text_add(e->out, ", phase, slices0, partials0, ");
    fp_cuda_size(e, a->heads, "Index");
    fp_text_add(e->out, ");");
    fp_cuda_line(e, "Index length = ");
    fp_cuda_size(e, a->length, "Index");
    fp_text_add(e->out, ";\n");
    emit_wait(e);
    fp_cuda_line(e, "t.sweep(length, ");
    fp_cuda_number(e, a->scale);
    e->indent++;
    for (int which = FP_HEADS_QUERY; which <= FP_HEADS_MASK; which++) {
        fp_text_add(e->out, ",");
        print_heads(e, which);
    }
    close_block(e, ");");
    fp_cuda_line(e, "t.finish(");
    e->indent++;
    print_heads(e, FP_HEADS_RESULT);
    fp_text_add(e->out, a->zero_if_masked ? ", true" : ", length == 0");
    close_block(e, ");");
}

static void emit_nest(fp_cuda_emitter *e, uint32_t number)
{
    const fp_nest_outline *outline = &e->nest->outline;
    const fp_expr *sizes = e->schedule->sizes.items;
    bool has_teams = outline->kind >= FP_SCHEDULE_ROWS;

    fp_cuda_line(e, "");
    fp_text_format(e->out, "if (block < blocks%u) {", number);
    e->indent++;
    fp_cuda_line(e, "");
    fp_text_format(e->out, "typedef %s<LAYOUT%u> Nest;", fp_cuda_schedule_names[outline->kind],
                   number);
    fp_cuda_line(e, "[[maybe_unused]] constexpr int V = Nest::LANES;");
    fp_cuda_line(e, "Nest t(block");
    if (has_teams) {
        fp_text_add(e->out, ", ");
        fp_cuda_size(e, sizes[outline->rows], "Index");
        fp_text_format(e->out, ", phase, slices%u, partials%u", number, number);
    }
    for (int i = 0; outline->kind == FP_SCHEDULE_TILE && i < 2; i++) {
        fp_text_add(e->out, ", ");
        fp_cuda_size(e, sizes[i ? outline->height : outline->width], "Index");
    }
    fp_text_add(e->out, ");");
    if (carried_nest(e))
        open_walk(e);
    if (e->nest->rows.merged.count > 0)
        fp_cuda_line(e, "Index row = t.row;");
    emit_variables(e, &e->nest->rows.merged, e->nest->rows.merged.count, "row");
    if (e->schedule->recipe.starts_early)
        emit_wait(e);
    emit_declarations(e);
    for (uint32_t stage = 0; stage < e->nest->stage_count; stage++)
        emit_stage(e, stage, has_teams);
    if (carried_nest(e))
        close_walk(e, number);
    fp_cuda_line(e, "return;");
    close_block(e, "}");
    fp_cuda_line(e, "");
    fp_text_format(e->out, "block -= blocks%u;", number);
}

/* Each has 8 bytes, and launch.c gives them in this order. */
static void emit_parameters(fp_cuda_emitter *e, uint32_t wave)
{
    const fp_cuda_recipe *recipe = &e->schedule->recipe;

    for (uint32_t slot = 0; slot < recipe->buffers.count; slot++) {
        uint32_t id = fp_find_id(FP_IDS(e->schedule->slots), slot);
        const fp_buffer *buffer = &e->k->buffers.items[id];

        fp_cuda_line(e, buffer->role == FP_BUFFER_OPERAND ? "const " : "");
        /* A load through a restricted pointer may be moved up past the wait for earlier kernels. */
        fp_text_format(
            e->out, recipe->starts_early || fp_may_overlap(e->k, id) ? "%s *" : "%s *__restrict__ ",
            fp_cuda_type(buffer->dtype));
        fp_cuda_buffer(e, id);
        fp_text_add(e->out, ",");
    }
    fp_cuda_line(e, "");
    for (uint32_t i = 0; i < recipe->sizes.count; i++)
        if (recipe->sizes.items[i].kind != FP_SIZE_CONSTANT)
            fp_text_format(e->out, "i64 size%u, ", i);
    for (uint32_t id = 0, i = 0; id < recipe->nests.count; id++) {
        if (recipe->nests.items[id].wave == wave) {
            fp_text_format(e->out, "i64 blocks%u, i64 slices%u, f64 *partials%u, ", i, i, i);
            i++;
        }
    }
    fp_text_add(e->out, "i64 phase)");
}

/* A profiler shows it. */
void fp_name_cuda_kernel(const fp_kernel *kernel, fp_text *out)
{
    const fp_group *group = &kernel->group;
    fp_op named[OPS_IN_A_NAME];
    uint32_t count = 0;

    fp_text_add(out, "fuseplan");
    for (uint32_t m = 0; m < group->members.count && count < OPS_IN_A_NAME; m++) {
        fp_op op = group->graph->nodes.items[group->members.items[m]].op;
        bool is_new = !fp_op_is(op, FP_TRAIT_VIEW);

        for (uint32_t i = 0; i < count; i++)
            is_new &= named[i] != op;
        if (is_new) {
            named[count++] = op;
            fp_text_format(out, "_%s", fp_ops[op].name);
        }
    }
}

void fp_emit_wave(const fp_kernel *kernel, uint32_t wave, fp_text *out)
{
    fp_cuda_emitter e = {kernel, kernel->schedule, .out = out, .indent = 1};

    if (fp_attention_node(kernel))
        fp_text_format(out, "%s\n", FP_RUNTIME_ATTENTION);
    /* Without the 1, the compiler spills a few registers to fit one more block on a unit. */
    fp_text_add(out, "extern \"C\" __global__ void __launch_bounds__(BLOCK, 1) ");
    fp_name_cuda_kernel(kernel, out);
    fp_text_add(out, "(");
    emit_parameters(&e, wave);
    fp_text_add(out, "\n{");
    fp_cuda_line(&e, "Index block = blockIdx.x;\n");
    for (uint32_t id = 0, number = 0; id < e.schedule->nests.count; id++) {
        e.nest = &e.schedule->nests.items[id];
        if (e.nest->outline.kind == FP_SCHEDULE_ATTENTION)
            emit_attention(&e);
        else if (e.nest->outline.wave == wave)
            emit_nest(&e, number++);
    }
    fp_text_add(out, "\n}\n");
}
