/* The functions of one kernel. */
#include "backends/cpu/convolutions.h"

static const char *element_type(fp_dtype dtype)
{
    return dtype == FP_DTYPE_F32                            ? "float"
           : dtype == FP_DTYPE_BOOL || dtype == FP_DTYPE_U8 ? "uint8_t"
           : fp_is_among(dtype, FP_HALVES)                  ? "uint16_t"
           : dtype == FP_DTYPE_I32                          ? "int32_t"
                                                            : "int64_t";
}

bool fp_touches(fp_statements statements, uint32_t buffer)
{
    for (uint32_t i = 0; i < statements.count; i++) {
        const fp_statement *statement = &statements.items[i];

        if ((statement->access.at && statement->access.buffer == buffer) ||
            (statement->source.at && statement->source.buffer == buffer))
            return true;
    }
    return false;
}

void fp_emit_buffer(fp_emitter *e, uint32_t id)
{
    const fp_kernel *k = e->kernel;
    const fp_buffer *buffer = &k->buffers.items[id];

    if (buffer->role == FP_BUFFER_SCRATCH)
        fp_print_line(e, "SCRATCH(%B, %E);", id, buffer->elements);
    else
        fp_print_line(e, "%s%s *%s%B = buffers[%u];",
                      buffer->role == FP_BUFFER_OPERAND ? "const " : "",
                      element_type(buffer->dtype), fp_may_overlap(k, id) ? "" : "restrict ", id,
                      fp_buffer_slot(k, id));
}

static void emit_nest(fp_emitter *e, uint32_t index)
{
    const fp_kernel *k = e->kernel;
    const fp_nest *nest = &fp_schedule_of(k)->nests.items[index];

    fp_print_line(e,
                  "static int %K_nest%u(const int64_t *restrict size, void *const *buffers, "
                  "const steps *share)\n{",
                  index);
    e->indent++;
    for (uint32_t id = 0; id < k->buffers.count; id++)
        if (fp_touches(nest->body, id))
            fp_emit_buffer(e, id);
    for (uint32_t i = 0; i < nest->body.count; i++)
        if (nest->body.items[i].kind == FP_MULTIPLY)
            fp_print_line(e, "lookahead ahead%u = {0};", nest->body.items[i].value);
    fp_print_line(e, "");
    fp_print_line(e, "for (steps step = *share; step.left > 0; advance(&step, %u)) {",
                  nest->outer.count);
    e->indent++;
    fp_emit_statements(e, nest);
    e->indent--;
    fp_print_line(e, "}");
    fp_print_line(e, "return DONE;\n}\n");
    e->indent--;
}

void fp_emit_launch(fp_emitter *e, uint32_t index, const char *buffers)
{
    const fp_nest *nest = &fp_schedule_of(e->kernel)->nests.items[index];

    fp_print_line(e, "TRY(launch(threads, size, %s, &(nest){%K_nest%u, %u, {%s", buffers, index,
                  nest->outer.count, nest->outer.count ? "" : "0");
    for (uint32_t i = 0; i < nest->outer.count; i++) {
        bool is_blocked = fp_is_blocked(nest, i);

        fp_print(e, is_blocked ? "%sblocks_of(%E, %u)" : "%s%E", i ? ", " : "",
                 nest->outer.items[i].extent, nest->block);
    }
    fp_print(e, "}, %E, %u}));", nest->work, nest->steady_loops);
}

static void print_field(fp_emitter *e, const char *name, const char *buffers, uint32_t buffer)
{
    if (buffer != FP_NONE)
        fp_print_line(e, "    .%s = %s[%u],", name, buffers, fp_buffer_slot(e->kernel, buffer));
}

static void emit_streamed(fp_emitter *e, const fp_streamed_matmul *m, const char *buffers)
{
    fp_print_line(e, "TRY(stream(threads, &(streamed){%s", fp_layout_names[m->layout]);
    fp_print(e, m->block ? "_%u_%u" : "", m->block, m->zeros != FP_NONE);
    fp_print(e, ", .rows = %E, .depth = %E, .width = %E,", m->rows, m->depth, m->width);
    print_field(e, "result", buffers, m->result);
    print_field(e, "left", buffers, m->left);
    fp_print_line(e, "    .right = (const float *)%s[%u] + %E, .pitch = %E, .factor = %F,", buffers,
                  fp_buffer_slot(e->kernel, m->right.buffer), m->right.at->first, m->pitch,
                  m->factor);
    print_field(e, "scales", buffers, m->scales);
    print_field(e, "zeros", buffers, m->zeros);
    print_field(e, "left_zero", buffers, m->left_zero);
    fp_print(e, m->layout == FP_BY_ROWS ? " .has_rows = 1," : "");
    if (m->layout == FP_BY_BYTES)
        fp_print(e, " .in_bytes = 1, .is_unsigned = %u, .zeros_by_column = %u,",
                 e->kernel->buffers.items[m->right.buffer].dtype == FP_DTYPE_U8,
                 m->zeros_by_column);
    print_field(e, "past", buffers, m->past);
    if (m->past != FP_NONE)
        fp_print(e, " .past_lines = %E,", m->past_lines);
    for (uint32_t i = 0; i < m->stack.count; i++)
        fp_print_line(e, "    .extents[%u] = %E, .steps[%u] = %E,", i, m->stack.items[i].extent, i,
                      fp_step_of(m->right.at, m->stack.items[i].variable));
    fp_print(e, " .loops = %u}));", m->stack.count);
}

static void emit_call_of_thin(fp_emitter *e, const fp_kernel *thin)
{
    const char *separator = "";

    fp_print_line(e, "if (%E <= 0)\n        return thin%u(size, (void *const[]){",
                  fp_schedule_of(thin)->excess_rows, e->number);
    for (uint32_t id = 0; id < thin->buffers.count; id++) {
        if (thin->buffers.items[id].tensor == FP_NONE)
            continue;
        fp_print(e, "%sbuffers[%u]", separator,
                 fp_buffer_slot(e->kernel, fp_same_buffer(e->kernel, &thin->buffers.items[id])));
        separator = ", ";
    }
    fp_print(e, "}, threads);");
}

/* Returns the name of the array that holds all buffers. */
static const char *emit_shared_buffers(fp_emitter *e)
{
    const fp_kernel *k = e->kernel;
    uint32_t given = 0, shared = 0;

    for (uint32_t id = 0; id < k->buffers.count; id++) {
        given += k->buffers.items[id].tensor != FP_NONE;
        if (k->buffers.items[id].role != FP_BUFFER_SHARED)
            continue;
        fp_print_line(e, "SCRATCH(%B, %E);", id, k->buffers.items[id].elements);
        shared++;
    }
    if (shared == 0)
        return "buffers";
    fp_print_line(e, "void *const with_shared[] = {");
    for (uint32_t slot = 0; slot < given + shared; slot++)
        fp_print(e, slot < given ? "%sbuffers[%u]" : "%sshared%u", slot ? ", " : "", slot);
    fp_print(e, "};");
    return "with_shared";
}

static void emit_launches(fp_emitter *e)
{
    const fp_cpu_schedule *schedule = e->kernel->schedule;
    const char *buffers = emit_shared_buffers(e);

    for (uint32_t i = 0; i < schedule->nests.count; i++) {
        if (schedule->nests.items[i].matmul)
            emit_streamed(e, schedule->nests.items[i].matmul, buffers);
        else
            fp_emit_launch(e, i, buffers);
    }
}

void fp_emit_kernel(fp_emitter *e)
{
    const fp_kernel *k = e->kernel;
    const fp_cpu_schedule *schedule = k->schedule;

    if (schedule->thin) {
        fp_emitter other = {schedule->thin, e->out, e->number, e->symbols, .is_thin = true};

        fp_emit_kernel(&other);
        e->symbols = other.symbols;
    }
    for (uint32_t i = 0; i < schedule->nests.count; i++) {
        if (schedule->nests.items[i].convolution)
            fp_emit_epilogues(e, schedule->nests.items[i].convolution);
        else if (!schedule->nests.items[i].matmul)
            emit_nest(e, i);
    }
    fp_print_line(
        e, "static int %K(const int64_t *size, void *const *buffers, const pool *threads)\n{");
    e->indent++;
    for (uint32_t i = 0; i < k->conditions.count; i++)
        fp_print_line(e, "if (%E != 0)\n        return BAD_SHAPE;", k->conditions.items[i]);
    if (schedule->thin)
        emit_call_of_thin(e, schedule->thin);
    if (schedule->convolutions.count > 0)
        fp_emit_chain(e);
    else
        emit_launches(e);
    fp_print_line(e, "return DONE;\n}\n");
    e->indent--;
}
