/* The functions of one kernel. */
#include "backends/cpu/emit/emitter.h"

static const char *element_type(fp_dtype dtype)
{
    return dtype == FP_DTYPE_F32    ? "float"
           : dtype == FP_DTYPE_BOOL ? "uint8_t"
           : dtype == FP_DTYPE_I32  ? "int32_t"
                                    : "int64_t";
}

static bool uses_buffer(const fp_nest *nest, uint32_t buffer)
{
    for (uint32_t i = 0; i < nest->body.count; i++) {
        const fp_statement *statement = &nest->body.items[i];

        if ((statement->access.at && statement->access.buffer == buffer) ||
            (statement->source.at && statement->source.buffer == buffer))
            return true;
    }
    return false;
}

static void emit_nest(fp_emitter *e, uint32_t index)
{
    const fp_kernel *k = e->kernel;
    const fp_nest *nest = &fp_schedule_of(k)->nests.items[index];

    fp_print_line(e,
                  "static int kernel%u_nest%u(const int64_t *restrict size, void *const *buffers, "
                  "const steps *share)\n{",
                  e->number, index);
    e->indent++;
    for (uint32_t id = 0; id < k->buffers.count; id++) {
        const fp_buffer *buffer = &k->buffers.items[id];

        if (!uses_buffer(nest, id))
            continue;
        if (buffer->role == FP_BUFFER_SCRATCH)
            fp_print_line(e, "SCRATCH(%B, %E);", id, buffer->elements);
        else
            fp_print_line(e, "%s%s *%s%B = buffers[%u];",
                          buffer->role == FP_BUFFER_OPERAND ? "const " : "",
                          element_type(buffer->dtype), fp_may_overlap(k, id) ? "" : "restrict ", id,
                          fp_buffer_slot(k, id));
    }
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

static void emit_launch(fp_emitter *e, uint32_t index, const char *buffers)
{
    const fp_nest *nest = &fp_schedule_of(e->kernel)->nests.items[index];

    fp_print_line(e, "TRY(launch(threads, size, %s, &(nest){kernel%u_nest%u, %u, {%s", buffers,
                  e->number, index, nest->outer.count, nest->outer.count ? "" : "0");
    for (uint32_t i = 0; i < nest->outer.count; i++) {
        bool is_blocked = fp_is_blocked(nest, i);

        fp_print(e, is_blocked ? "%sblocks_of(%E, %u)" : "%s%E", i ? ", " : "",
                 nest->outer.items[i].extent, nest->block);
    }
    fp_print(e, "}, %E, %u}));", nest->work, nest->steady_loops);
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

void fp_emit_kernel(fp_emitter *e)
{
    const fp_kernel *k = e->kernel;

    for (uint32_t i = 0; i < fp_schedule_of(k)->nests.count; i++)
        emit_nest(e, i);
    fp_print_line(
        e, "static int kernel%u(const int64_t *size, void *const *buffers, const pool *threads)\n{",
        e->number);
    e->indent++;
    for (uint32_t i = 0; i < k->conditions.count; i++)
        fp_print_line(e, "if (%E != 0)\n        return BAD_SHAPE;", k->conditions.items[i]);

    const char *buffers = emit_shared_buffers(e);

    for (uint32_t i = 0; i < fp_schedule_of(k)->nests.count; i++)
        emit_launch(e, i, buffers);
    fp_print_line(e, "return DONE;\n}\n");
    e->indent--;
}
