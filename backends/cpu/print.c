/* A schedule in outline: its loops, and what each reads, reduces and writes. */
#include "backends/cpu/cpu.h"

static void print_loop(fp_emitter *e, fp_loop loop)
{
    const fp_variable *variable = &e->kernel->variables.items[loop.variable];

    fp_print(e, variable->role == FP_VARIABLE_OUTER ? " i%u < " : " j%u < ", variable->place);
    fp_expr_print(e->kernel->x, loop.extent, FP_SPELL_PYTHON, e->out);
}

static void print_statement(fp_emitter *e, const fp_statement *statement, const char *prefix)
{
    static const char *const verbs[FP_MULTIPLY + 1] = {
        [FP_DEFINE] = "keep in",
        [FP_LOAD] = "load",
        [FP_STORE] = "store",
        [FP_PREFETCH] = "prefetch",
        [FP_FEED_REDUCTION] = "reduce",
        [FP_OPEN_LOOP] = "for",
        [FP_OPEN_VECTORS] = "for vectors",
        [FP_OPEN_ROWS] = "for each row of the block",
        [FP_OPEN_ONCE] = "when its operands change",
        [FP_TRANSPOSE] = "transpose to",
        [FP_MULTIPLY] = "multiply to",
    };
    fp_statement_kind kind = statement->kind;

    e->indent -= kind == FP_CLOSE;
    if (!verbs[kind] || (kind == FP_DEFINE && !statement->access.at))
        return;
    fp_text_format(e->out, "%s%*s%s", prefix, 2 * e->indent, "", verbs[kind]);
    if (statement->access.at)
        fp_print(e, " %B", statement->access.buffer);
    if (kind == FP_FEED_REDUCTION)
        fp_print(e, " %s", fp_reduction_names[e->kernel->values.items[statement->value].how]);
    if (kind == FP_OPEN_LOOP || kind == FP_OPEN_VECTORS)
        print_loop(e, statement->loop);
    e->indent += kind >= FP_OPEN_LOOP && kind < FP_CLOSE;
    fp_print(e, "\n");
}

void fp_cpu_print(const fp_kernel *kernel, const char *prefix, fp_text *out)
{
    for (uint32_t n = 0; n < fp_schedule_of(kernel)->nests.count; n++) {
        const fp_nest *nest = &fp_schedule_of(kernel)->nests.items[n];
        fp_emitter e = {kernel, out, .indent = 1};

        fp_print(&e, nest->outer.count ? "%sthreads share" : "%sone thread", prefix);
        for (uint32_t i = 0; i < nest->outer.count; i++) {
            print_loop(&e, nest->outer.items[i]);
            fp_print(&e, fp_is_blocked(nest, i) ? " in blocks of %u" : "", nest->block);
            fp_print(&e, i + 1 < nest->outer.count ? "," : "");
        }
        fp_print(&e, "\n");
        for (uint32_t i = 0; i < nest->body.count; i++)
            print_statement(&e, &nest->body.items[i], prefix);
    }
}
