/* A schedule in outline: its loops, and what each reads, reduces and writes. */
#include "backends/cpu/convolutions.h"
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
    if (statement->mask.at)
        fp_print(e, ", but for masked columns");
    if (kind == FP_FEED_REDUCTION)
        fp_print(e, " %s", fp_reduction_names[e->kernel->values.items[statement->value].how]);
    if (kind == FP_OPEN_LOOP || kind == FP_OPEN_VECTORS)
        print_loop(e, statement->loop);
    e->indent += kind >= FP_OPEN_LOOP && kind < FP_CLOSE;
    fp_print(e, "\n");
}

static void print_streamed(fp_emitter *e, const fp_streamed_matmul *m, const char *prefix)
{
    fp_print(e, "%sthreads share", prefix);
    for (uint32_t i = 0; i < m->stack.count; i++) {
        print_loop(e, m->stack.items[i]);
        fp_print(e, ",");
    }
    fp_print(e, " columns\n%s  multiply %B to %B, streaming %B %s", prefix, m->left, m->result,
             m->right.buffer, fp_layout_names[m->layout]);
    fp_print(e, m->past == FP_NONE ? "\n" : " as it is copied from %B\n", m->past);
}

static void print_convolution(fp_emitter *e, const fp_convolution *c, const char *prefix)
{
    if (c->source)
        print_convolution(e, c->source, prefix);
    if (c->method != FP_ELEMENTWISE) {
        fp_print(e, "%s  %s %B to %B", prefix, fp_method_names[c->method], c->input, c->result);
        fp_print(e, c->weights == FP_NONE ? "\n" : ", with %B packed\n", c->weights);
    }
    for (uint32_t i = 0; i < c->by_channel.count; i++)
        print_statement(e, &c->by_channel.items[i], prefix);
    for (uint32_t i = 0; i < c->by_pixel.count; i++)
        print_statement(e, &c->by_pixel.items[i], prefix);
}

static void print_nests(const fp_kernel *kernel, const char *prefix, fp_text *out)
{
    for (uint32_t n = 0; n < fp_schedule_of(kernel)->nests.count; n++) {
        const fp_nest *nest = &fp_schedule_of(kernel)->nests.items[n];
        fp_emitter e = {kernel, out, .indent = 1};

        if (nest->matmul)
            print_streamed(&e, nest->matmul, prefix);
        if (nest->convolution) {
            fp_print(&e, "%sthreads share tiles of pixels and channels\n", prefix);
            print_convolution(&e, nest->convolution, prefix);
        }
        if (nest->matmul || nest->convolution)
            continue;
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

void fp_cpu_print(const fp_kernel *kernel, const char *prefix, fp_text *out)
{
    const fp_kernel *thin = fp_schedule_of(kernel)->thin;

    print_nests(kernel, prefix, out);
    if (!thin)
        return;
    fp_text_format(out, "%sor, if 0 >= ", prefix);
    fp_expr_print(kernel->x, fp_schedule_of(thin)->excess_rows, FP_SPELL_PYTHON, out);
    fp_text_add(out, "\n");
    print_nests(thin, prefix, out);
}
