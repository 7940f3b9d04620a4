/* Prints a wave as CUDA C++ over the templates of runtime/. Nothing of the model's own text, such
 * as a name, is ever printed: buffers, sizes and values go by number. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backends/cuda/schedule.h"

enum {
    OPS_IN_A_NAME = 4,
    SUMS_BY_LANE = 4, /* a sweep with more reductions has one accumulator for each */
};

typedef struct {
    const fp_kernel *k;
    const fp_cuda_schedule *schedule;
    const fp_cuda_nest *nest;
    const fp_space *space; /* of the sweep that is being printed, or NULL */
    uint32_t lane;         /* its variable, or FP_NONE */
    bool is_carried;       /* its sweeps are being printed within its partner's first */
    fp_text *out;
    int indent;
} emitter;

static void new_line(emitter *e, const char *text)
{
    fp_text_format(e->out, "\n%*s%s", 4 * e->indent, "", text);
}

static void close_block(emitter *e, const char *text)
{
    e->indent--;
    new_line(e, text);
}

static const char *type_name(fp_dtype dtype)
{
    return dtype == FP_DTYPE_BOOL ? "flag" : fp_dtype_name(dtype);
}

static void print_size(emitter *e, fp_expr size, const char *type)
{
    int64_t number;

    if (!fp_as_int(e->k->x, size, &number))
        fp_text_format(e->out, "%s(size%u)", type, fp_find_id(FP_IDS(e->schedule->sizes), size));
    else if (number > INT32_MAX || number < -INT32_MAX)
        fp_text_format(e->out, "%s(%" PRIu64 "ull)", type, (uint64_t)number);
    else
        fp_text_format(e->out, "%" PRId64, number);
}

static void print_buffer(emitter *e, uint32_t buffer)
{
    static const char *const prefixes[] = {
        [FP_BUFFER_OPERAND] = "in", [FP_BUFFER_RESULT] = "out", [FP_BUFFER_SHARED] = "between"};

    fp_text_format(e->out, "%s%u", prefixes[e->k->buffers.items[buffer].role],
                   e->schedule->slots.items[buffer]);
}

static bool has_lanes(const emitter *e, uint32_t value)
{
    return e->lane != FP_NONE && (e->k->values.items[value].uses & fp_only_variable(e->lane));
}

/* Each value is an array of its lanes. One that varies along the row has that for each step. */
static void print_lanes(emitter *e, uint32_t value)
{
    if (fp_varies_along_row(e->nest, &e->k->values.items[value]))
        fp_text_format(e->out, "v%u_%d[step]", value, (int)(e->space - e->nest->spaces.items));
    else
        fp_text_format(e->out, "v%u", value);
}

static void print_element(emitter *e, uint32_t value)
{
    print_lanes(e, value);
    fp_text_add(e->out, has_lanes(e, value) ? "[lane]" : "[0]");
}

static bool has_loop(const fp_space *space, uint32_t variable)
{
    for (uint32_t i = 0; space && i < space->merged.count; i++)
        if (space->merged.items[i].variable == variable)
            return true;
    return false;
}

static void print_position(emitter *e, const fp_affine *at, bool of_each_lane, const char *type)
{
    const char *before = "";

    for (uint32_t i = 0; i < at->count; i++) {
        uint32_t id = at->strides[i].variable;
        const fp_variable *variable = &e->k->variables.items[id];
        bool is_gathered = variable->role == FP_VARIABLE_GATHERED;

        if (!is_gathered && !has_loop(&e->nest->rows, id) && !has_loop(e->space, id))
            continue;
        fp_text_format(e->out, "%s%s(", before,
                       is_gathered || strcmp(type, "Index") != 0 ? type : "");
        if (is_gathered)
            print_element(e, variable->place);
        else
            fp_text_format(e->out, of_each_lane && id == e->lane ? "i%u + lane" : "i%u", id);
        fp_text_add(e->out, at->strides[i].step == FP_ONE ? ")" : ") * ");
        if (at->strides[i].step != FP_ONE)
            print_size(e, at->strides[i].step, type);
        before = " + ";
    }
    if (at->first != FP_NOUGHT || !*before) {
        fp_text_add(e->out, before);
        print_size(e, at->first, type);
    }
}

static void print_access(emitter *e, const fp_access *access, bool of_each_lane)
{
    fp_text_add(e->out, of_each_lane ? "" : "&");
    print_buffer(e, access->buffer);
    fp_text_add(e->out, "[");
    print_position(e, access->at, of_each_lane, "Index");
    fp_text_add(e->out, "]");
}

static void print_cell(emitter *e, uint32_t value, const char *x, const char *y)
{
    const fp_loops *loops = &e->space->merged;
    uint32_t before = 0;

    for (const uint32_t *other = e->nest->turned.items; *other != value; other++)
        before += fp_dtype_bits(e->k->values.items[*other].dtype) / 8;
    fp_text_format(
        e->out, "t.cell<%s>(%u, i%u%s, i%u%s)", type_name(e->k->values.items[value].dtype), before,
        loops->items[loops->count - 1].variable, x, loops->items[loops->count - 2].variable, y);
}

static void print_formula(emitter *e, uint32_t id)
{
    const fp_loop_value *value = &e->k->values.items[id];
    float number = (float)value->number;
    uint32_t bits;

    if (value->form == FP_VALUE_LOAD && fp_find_id(FP_IDS(e->nest->turned), id) != FP_NONE) {
        print_cell(e, id, " + lane", "");
    } else if (value->form == FP_VALUE_LOAD) {
        print_access(e, &value->access, true);
    } else if (value->form == FP_VALUE_IOTA) {
        print_position(e, value->access.at, true, "i64");
    } else if (value->form == FP_VALUE_CONSTANT) {
        memcpy(&bits, &number, sizeof bits);
        fp_text_format(e->out, "same_bits<f32>(0x%08" PRIx32 "u)", bits);
    } else {
        if (value->form == FP_VALUE_INDEX)
            fp_text_add(e->out, "checked_index(");
        else if (value->how == FP_DO_CAST)
            fp_text_format(e->out, "do_cast<%s>(", type_name(value->dtype));
        else
            fp_text_format(e->out, "do_%s(", fp_primitives[value->how].name);
        for (int i = 0; i < 3 && value->operands[i] != FP_NONE; i++) {
            fp_text_add(e->out, i ? ", " : "");
            print_element(e, value->operands[i]);
        }
        fp_text_add(e->out, value->form == FP_VALUE_INDEX ? ", " : "");
        if (value->form == FP_VALUE_INDEX)
            print_size(e, value->extent, "i64");
        fp_text_add(e->out, ")");
    }
}

static void emit_load(emitter *e, uint32_t id)
{
    const fp_access *access = &e->k->values.items[id].access;

    new_line(e, "");
    fp_text_format(e->out, "load<IS_ALIGNED(%u)>(", e->schedule->slots.items[access->buffer]);
    print_lanes(e, id);
    fp_text_add(e->out, ", ");
    print_access(e, access, false);
    fp_text_add(e->out, ");");
}

static void emit_value(emitter *e, uint32_t id)
{
    const fp_loop_value *value = &e->k->values.items[id];

    if (value->form == FP_VALUE_LOAD && fp_has_adjacent_lanes(e->k, value->access.at, e->lane)) {
        emit_load(e, id);
        return;
    }
    new_line(e, has_lanes(e, id) ? "EACH " : "");
    print_element(e, id);
    fp_text_add(e->out, " = ");
    print_formula(e, id);
    fp_text_add(e->out, ";");
}

static void emit_store(emitter *e, uint32_t id, const char *condition)
{
    const fp_store *store = &e->k->stores.items[id];

    new_line(e, condition);
    if (fp_has_adjacent_lanes(e->k, store->access.at, e->lane)) {
        fp_text_format(e->out, "store<IS_ALIGNED(%u), V>(",
                       e->schedule->slots.items[store->access.buffer]);
        print_access(e, &store->access, false);
        fp_text_add(e->out, ", ");
        print_lanes(e, store->value);
        fp_text_add(e->out, has_lanes(e, store->value) ? ");" : "[0]);");
        return;
    }
    fp_text_add(e->out, e->lane == FP_NONE ? "" : "EACH ");
    print_access(e, &store->access, true);
    fp_text_add(e->out, " = ");
    print_element(e, store->value);
    fp_text_add(e->out, ";");
}

/* Gives the first `count` loops their variables, from one index over all of them. */
static void emit_variables(emitter *e, const fp_loops *loops, uint32_t count, const char *index)
{
    for (uint32_t i = count; i-- > 0;) {
        new_line(e, "");
        fp_text_format(e->out, i ? "Index i%u = take_digit(%s, " : "Index i%u = %s",
                       loops->items[i].variable, index);
        if (i > 0)
            print_size(e, loops->items[i].extent, "Index");
        fp_text_add(e->out, i ? ");" : ";");
    }
}

static void enter(emitter *e, const fp_space *space)
{
    e->space = space;
    e->lane = fp_lane_variable(e->nest, space);
}

static void open_tile_sweep(emitter *e, bool is_turned)
{
    const fp_loops *loops = &e->space->merged;

    new_line(e, "");
    fp_text_format(e->out, "t.sweep<%s>([&](Index i%u, Index i%u, int step) {",
                   is_turned ? "true" : "false", loops->items[loops->count - 1].variable,
                   loops->items[loops->count - 2].variable);
    e->indent++;
}

static void emit_turning(emitter *e)
{
    const fp_loops *loops = &e->space->merged;

    emit_variables(e, loops, loops->count - 2, "t.rest");
    open_tile_sweep(e, true);
    e->lane = loops->items[loops->count - 2].variable;
    for (uint32_t i = 0; i < e->nest->turned.count; i++)
        emit_load(e, e->nest->turned.items[i]);
    for (uint32_t i = 0; i < e->nest->turned.count; i++) {
        new_line(e, "EACH ");
        print_cell(e, e->nest->turned.items[i], "", " + lane");
        fp_text_add(e->out, " = ");
        print_element(e, e->nest->turned.items[i]);
        fp_text_add(e->out, ";");
    }
    close_block(e, "});");
    new_line(e, "__syncthreads();");
    enter(e, e->space);
}

static void emit_declarations(emitter *e)
{
    const fp_cuda_nest *nest = e->nest;

    enter(e, NULL);
    for (uint32_t i = 0; i < nest->values.count; i++) {
        uint32_t id = nest->values.items[i];
        const fp_loop_value *value = &e->k->values.items[id];

        if (fp_varies_along_row(nest, value) || (e->is_carried && value->level > 0))
            continue;
        new_line(e, e->is_carried ? "[[maybe_unused]] " : "");
        fp_text_add(e->out, type_name(value->dtype));
        fp_text_format(e->out, " v%u[%s];", id, value->row || has_lanes(e, id) ? "V" : "1");
        if (value->row)
            fp_text_format(e->out, " EACH v%u[lane] = reduce_%s::start();", id,
                           fp_reduction_names[value->how]);
    }
    for (uint32_t s = 0; s < nest->sweeps.count; s++) {
        const fp_row_sweep *sweep = &nest->sweeps.items[s];

        enter(e, &nest->spaces.items[sweep->space]);
        for (uint32_t i = 0; i < sweep->fresh.count; i++) {
            uint32_t id = sweep->fresh.items[i];

            new_line(e, type_name(e->k->values.items[id].dtype));
            fp_text_format(e->out, " v%u_%u[Nest::SLOTS][%s];", id, sweep->space,
                           has_lanes(e, id) ? "V" : "1");
        }
    }
    enter(e, NULL);
}

static void emit_steps(emitter *e, const fp_row_sweep *sweep, bool has_teams)
{
    bool spares_registers =
        e->nest->outline.kind == FP_SCHEDULE_ROWS && sweep->reductions.count > SUMS_BY_LANE;

    if (sweep->repeated.count > 0) {
        new_line(e, "if (!Nest::HOLDS) {");
        e->indent++;
        for (uint32_t i = 0; i < sweep->repeated.count; i++)
            emit_value(e, sweep->repeated.items[i]);
        close_block(e, "}");
    }
    for (uint32_t i = 0; i < sweep->fresh.count; i++)
        emit_value(e, sweep->fresh.items[i]);
    for (uint32_t i = 0; i < sweep->reductions.count; i++) {
        const fp_loop_value *reduction = &e->k->values.items[sweep->reductions.items[i]];

        new_line(e, e->is_carried ? "if (t.is_real) " : "");
        fp_text_format(e->out,
                       e->is_carried ? "EACH reduce_%s::take(carried%u[step][%s], "
                                     : "EACH reduce_%s::take(v%u[%s], ",
                       fp_reduction_names[reduction->how], sweep->reductions.items[i],
                       spares_registers ? "0" : "lane");
        print_element(e, reduction->operands[0]);
        fp_text_add(e->out, ");");
    }
    for (uint32_t i = 0; i < sweep->stores.count; i++)
        emit_store(e, sweep->stores.items[i], has_teams ? "if (t.is_real) " : "");
}

/* Those of a stage that hold for a whole row. */
static void emit_row_values(emitter *e, uint32_t stage)
{
    for (uint32_t i = 0; i < e->nest->values.count; i++) {
        const fp_loop_value *value = &e->k->values.items[e->nest->values.items[i]];

        if (value->level == stage && !value->row && !fp_varies_along_row(e->nest, value))
            emit_value(e, e->nest->values.items[i]);
    }
}

/* The nest that this one may carry, or NULL. */
static const fp_cuda_nest *carried_nest(const emitter *e)
{
    const fp_nest_outline *outline = &e->nest->outline;

    return outline->kind == FP_SCHEDULE_ROWS && outline->partner != FP_NONE
               ? &e->schedule->nests.items[outline->partner]
               : NULL;
}

/* Its rows are the carrier's columns. The compiler merges the loads that the two have in common. */
static void emit_carried_sweeps(const emitter *carrier)
{
    emitter e = *carrier;

    e.nest = carried_nest(carrier);
    e.is_carried = true;
    new_line(&e, "if (Nest::WALKS) {");
    e.indent++;
    new_line(&e, "Index column = at;");
    emit_variables(&e, &e.nest->rows.merged, e.nest->rows.merged.count, "column");
    emit_declarations(&e);
    emit_row_values(&e, 0);
    for (uint32_t s = 0; s < e.nest->sweeps.count; s++) {
        enter(&e, &e.nest->spaces.items[e.nest->sweeps.items[s].space]);
        new_line(&e, "{");
        e.indent++;
        new_line(&e, "Index down = t.row;");
        emit_variables(&e, &e.space->merged, e.space->merged.count, "down");
        emit_steps(&e, &e.nest->sweeps.items[s], true);
        close_block(&e, "}");
    }
    close_block(&e, "}");
}

static void open_sweep(emitter *e, const fp_row_sweep *sweep, bool has_teams)
{
    const fp_loops *loops = &e->space->merged;

    if (e->nest->outline.kind == FP_SCHEDULE_TILE) {
        emit_turning(e);
        open_tile_sweep(e, false);
        return;
    }
    new_line(e, "t.sweep(");
    if (has_teams)
        fp_text_format(e->out, "%u, ", sweep->stage);
    print_size(e, fp_loops_product(e->k->x, loops, loops->count), "Index");
    fp_text_add(e->out, ", [&](Index at, int step) {");
    e->indent++;
    if (sweep == e->nest->sweeps.items && carried_nest(e))
        emit_carried_sweeps(e);
    emit_variables(e, loops, loops->count, "at");
}

static void emit_sweep(emitter *e, const fp_row_sweep *sweep, bool has_teams)
{
    enter(e, &e->nest->spaces.items[sweep->space]);
    open_sweep(e, sweep, has_teams);
    emit_steps(e, sweep, has_teams);
    close_block(e, "});");
    enter(e, NULL);
}

static void emit_end_of_phase(emitter *e, uint32_t phase)
{
    new_line(e, "");
    fp_text_format(e->out, "if (t.ends_with(%u)) return;", phase);
}

static void emit_stage(emitter *e, uint32_t stage, bool has_teams)
{
    const fp_cuda_nest *nest = e->nest;
    char leads[32];

    snprintf(leads, sizeof leads, "if (t.leads(%u)) ", stage);
    emit_row_values(e, stage);
    for (uint32_t i = 0; has_teams && i < nest->stores.count; i++) {
        const fp_store *store = &e->k->stores.items[nest->stores.items[i]];

        if (store->inner.count == 0 && e->k->values.items[store->value].level == stage)
            emit_store(e, nest->stores.items[i], leads);
    }
    if (stage > 0)
        emit_end_of_phase(e, 2 * stage - 1);
    for (uint32_t s = 0; s < nest->sweeps.count; s++)
        if (nest->sweeps.items[s].stage == stage)
            emit_sweep(e, &nest->sweeps.items[s], has_teams);
    for (uint32_t i = 0, number = 0; i < nest->values.count; i++) {
        const fp_loop_value *value = &e->k->values.items[nest->values.items[i]];

        if (value->row && value->level == stage + 1) {
            new_line(e, "");
            fp_text_format(e->out, "t.reduce<reduce_%s>(v%u, %u, %u);",
                           fp_reduction_names[value->how], nest->values.items[i], number, stage);
        }
        number += value->row != NULL;
    }
    if (stage + 1 < nest->stage_count)
        emit_end_of_phase(e, 2 * stage);
}

static void open_walk(emitter *e)
{
    const fp_cuda_nest *carried = carried_nest(e);

    for (uint32_t i = 0; i < carried->values.count; i++) {
        uint32_t id = carried->values.items[i];
        const fp_loop_value *value = &e->k->values.items[id];

        if (!value->row)
            continue;
        new_line(e, type_name(value->dtype));
        fp_text_format(e->out, " carried%u[Nest::SLOTS][V]; t.start<reduce_%s>(carried%u);", id,
                       fp_reduction_names[value->how], id);
    }
    new_line(e, "do {");
    e->indent++;
}

/* `number` is the nest's own, in its wave. */
static void close_walk(emitter *e, uint32_t number)
{
    const fp_cuda_nest *carried = carried_nest(e);

    close_block(e, "} while (t.takes_another_row());");
    for (uint32_t i = 0, reduction = 0; i < carried->values.count; i++) {
        const fp_loop_value *value = &e->k->values.items[carried->values.items[i]];

        if (!value->row)
            continue;
        new_line(e, "");
        fp_text_format(e->out, "t.hand_over<reduce_%s>(carried%u, %u, partials%d, ",
                       fp_reduction_names[value->how], carried->values.items[i], reduction++,
                       (int)number + (int)(carried - e->nest));
        print_size(e, e->schedule->sizes.items[carried->outline.rows], "Index");
        fp_text_add(e->out, ");");
    }
}

static void emit_nest(emitter *e, uint32_t number)
{
    const fp_nest_outline *outline = &e->nest->outline;
    const fp_expr *sizes = e->schedule->sizes.items;
    bool has_teams = outline->kind >= FP_SCHEDULE_ROWS;

    new_line(e, "");
    fp_text_format(e->out, "if (block < blocks%u) {", number);
    e->indent++;
    new_line(e, "");
    fp_text_format(e->out, "typedef %s<LAYOUT%u> Nest;", fp_cuda_schedule_names[outline->kind],
                   number);
    new_line(e, "[[maybe_unused]] constexpr int V = Nest::LANES;");
    new_line(e, "Nest t(block");
    if (has_teams) {
        fp_text_add(e->out, ", ");
        print_size(e, sizes[outline->rows], "Index");
        fp_text_format(e->out, ", phase, slices%u, partials%u", number, number);
    }
    for (int i = 0; outline->kind == FP_SCHEDULE_TILE && i < 2; i++) {
        fp_text_add(e->out, ", ");
        print_size(e, sizes[i ? outline->height : outline->width], "Index");
    }
    fp_text_add(e->out, ");");
    if (carried_nest(e))
        open_walk(e);
    if (e->nest->rows.merged.count > 0)
        new_line(e, "Index row = t.row;");
    emit_variables(e, &e->nest->rows.merged, e->nest->rows.merged.count, "row");
    emit_declarations(e);
    for (uint32_t stage = 0; stage < e->nest->stage_count; stage++)
        emit_stage(e, stage, has_teams);
    if (carried_nest(e))
        close_walk(e, number);
    new_line(e, "return;");
    close_block(e, "}");
    new_line(e, "");
    fp_text_format(e->out, "block -= blocks%u;", number);
}

/* Each has 8 bytes, and launch.c gives them in this order. */
static void emit_parameters(emitter *e, uint32_t wave)
{
    const fp_cuda_recipe *recipe = &e->schedule->recipe;

    for (uint32_t slot = 0; slot < recipe->buffers.count; slot++) {
        uint32_t id = fp_find_id(FP_IDS(e->schedule->slots), slot);
        const fp_buffer *buffer = &e->k->buffers.items[id];

        new_line(e, buffer->role == FP_BUFFER_OPERAND ? "const " : "");
        fp_text_format(e->out, fp_may_overlap(e->k, id) ? "%s *" : "%s *__restrict__ ",
                       type_name(buffer->dtype));
        print_buffer(e, id);
        fp_text_add(e->out, ",");
    }
    new_line(e, "");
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
    emitter e = {kernel, kernel->schedule, .out = out, .indent = 1};

    /* Without the 1, the compiler spills a few registers to fit one more block on a unit. */
    fp_text_add(out, "extern \"C\" __global__ void __launch_bounds__(BLOCK, 1) ");
    fp_name_cuda_kernel(kernel, out);
    fp_text_add(out, "(");
    emit_parameters(&e, wave);
    fp_text_add(out, "\n{");
    new_line(&e, "Index block = blockIdx.x;\n");
    for (uint32_t id = 0, number = 0; id < e.schedule->nests.count; id++) {
        e.nest = &e.schedule->nests.items[id];
        if (e.nest->outline.wave == wave)
            emit_nest(&e, number++);
    }
    fp_text_add(out, "\n}\n");
}
