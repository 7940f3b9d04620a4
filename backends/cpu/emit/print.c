#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "backends/cpu/emit/emitter.h"
#include "ir/real.h"

uint32_t fp_size_slot(fp_emitter *e, fp_expr symbol)
{
    uint32_t slot = fp_find_id(FP_IDS(e->symbols), symbol);

    if (slot != FP_NONE)
        return slot;
    (void)FP_PUSH(e->out->arena, &e->symbols, symbol);
    return e->symbols.count - 1;
}

uint32_t fp_buffer_slot(const fp_kernel *kernel, uint32_t buffer)
{
    static const int ranks[] = {[FP_BUFFER_RESULT] = 0,
                                [FP_BUFFER_OPERAND] = 1,
                                [FP_BUFFER_SHARED] = 2,
                                [FP_BUFFER_SCRATCH] = 3};
    int own = ranks[kernel->buffers.items[buffer].role];
    uint32_t slot = 0;

    for (uint32_t id = 0; id < kernel->buffers.count; id++) {
        int rank = ranks[kernel->buffers.items[id].role];

        slot += rank < own || (rank == own && id < buffer);
    }
    return slot;
}

uint32_t fp_same_buffer(const fp_kernel *kernel, const fp_buffer *other)
{
    for (uint32_t id = 0; id < kernel->buffers.count; id++)
        if (kernel->buffers.items[id].role == other->role &&
            kernel->buffers.items[id].tensor == other->tensor)
            return id;
    return FP_NONE;
}

/* The recursion follows one expression, whose depth is limited. */
static void print_size(fp_emitter *e, fp_expr size)
{
    static const char *const spellings[] = {
        [FP_STEP_ADD] = "(%E + %E)",     [FP_STEP_MUL] = "%E * %E",
        [FP_STEP_MIN] = "least(%E, %E)", [FP_STEP_FLOORDIV] = "floor_div(%E, %E)",
        [FP_STEP_MAX] = "most(%E, %E)",  [FP_STEP_BROADCAST] = "broadcast(%E, %E)",
    };
    fp_exprs *x = e->kernel->x;
    int64_t number;

    if (fp_as_int(x, size, &number)) {
        fp_text_format(e->out, number == INT64_MIN ? "INT64_MIN" : "%" PRId64, number);
        return;
    }

    fp_expr_step step = fp_is_known(size) ? fp_last_step(x, size) : (fp_expr_step){0};

    if (step.op != FP_STEP_LEAF)
        fp_print(e, spellings[step.op], step.a, step.b);
    else if (fp_is_known(size) && fp_as_symbol(x, size) != FP_NONE)
        fp_print(e, "size[%u]", fp_size_slot(e, size));
    else /* Past 63 bits: no tensor is that large, so this never runs. */
        fp_text_add(e->out, "INT64_MAX");
}

static void print_buffer(fp_emitter *e, uint32_t buffer)
{
    static const char *const prefixes[] = {[FP_BUFFER_OPERAND] = "in",
                                           [FP_BUFFER_RESULT] = "out",
                                           [FP_BUFFER_SHARED] = "shared",
                                           [FP_BUFFER_SCRATCH] = "scratch"};

    fp_print(e, "%s%u", prefixes[e->kernel->buffers.items[buffer].role],
             fp_buffer_slot(e->kernel, buffer));
}

static void print_number(fp_emitter *e, double number)
{
    if (isnan(number) || isinf(number)) {
        fp_text_add(e->out, isnan(number) ? "NAN" : number < 0 ? "-INFINITY" : "INFINITY");
        return;
    }
    fp_real_print(number, FP_DTYPE_F32, e->out);
    fp_text_add(e->out, "F");
}

static void print_all(fp_emitter *e, const char *format, va_list arguments)
{
    for (const char *mark; (mark = strchr(format, '%')); format = mark + 2) {
        fp_text_append(e->out, format, (size_t)(mark - format));
        if (mark[1] == 'E')
            print_size(e, va_arg(arguments, fp_expr));
        else if (mark[1] == 'B')
            print_buffer(e, va_arg(arguments, uint32_t));
        else if (mark[1] == 'F')
            print_number(e, va_arg(arguments, double));
        else if (mark[1] == 'K')
            fp_text_format(e->out, e->is_thin ? "thin%u" : "kernel%u", e->number);
        else if (mark[1] == 'u')
            fp_text_format(e->out, "%u", va_arg(arguments, unsigned));
        else
            fp_text_add(e->out, va_arg(arguments, const char *));
    }
    fp_text_add(e->out, format);
}

void fp_print(fp_emitter *e, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_all(e, format, arguments);
    va_end(arguments);
}

void fp_print_line(fp_emitter *e, const char *format, ...)
{
    va_list arguments;

    fp_text_format(e->out, "\n%*s", *format ? 4 * e->indent : 0, "");
    va_start(arguments, format);
    print_all(e, format, arguments);
    va_end(arguments);
}
