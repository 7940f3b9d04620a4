/* The arrays of a kernel as text, such as `%3: f32[n, 1] = reduce sum %2 i1`. */
#include <inttypes.h>

#include "base/quote.h"
#include "ir/real.h"
#include "kernel/kernel.h"

typedef struct {
    const fp_kernel *kernel;
    const char *prefix;
    fp_text *out;
    uint32_t *numbers; /* by id: what it goes by, once it is printed */
    uint32_t count;
} printer;

static void print_size(const printer *p, const char *before, fp_expr size)
{
    fp_text_add(p->out, before);
    fp_expr_print(p->kernel->x, size, FP_SPELL_PYTHON, p->out);
}

/* Where each axis is read, by the array's own positions i0, i1 and so on. */
static void print_sources(const printer *p, const fp_array *array, int count)
{
    for (int i = 0; i < count; i++) {
        fp_axis_source source = array->sources[i];
        bool is_data = array->kind == FP_ARRAY_GATHER && i == array->axis;

        fp_text_add(p->out, i ? ", " : " [");
        if (is_data || source.axis >= 0)
            fp_text_format(p->out, is_data ? "*" : "i%d", source.axis);
        if (!is_data && source.axis >= 0 && source.step != FP_ONE)
            print_size(p, " * ", source.step);
        if (!is_data && (source.axis < 0 || source.first != FP_NOUGHT))
            print_size(p, source.axis < 0 ? "" : " + ", source.first);
    }
    fp_text_add(p->out, count ? "]" : "");
}

static void print_details(const printer *p, const fp_array *array)
{
    if (array->kind == FP_ARRAY_OPERAND) {
        fp_text_add(p->out, " ");
        fp_text_add_printable(p->out, p->kernel->group.graph->tensors.items[array->tensor].name);
    } else if (array->kind == FP_ARRAY_CONSTANT) {
        fp_text_add(p->out, " ");
        fp_real_print(array->number, array->dtype, p->out);
    } else if (array->kind == FP_ARRAY_CONCAT || array->kind == FP_ARRAY_SCATTER) {
        fp_text_format(p->out, " on %d", array->axis);
    } else if (array->kind == FP_ARRAY_QUANTISED && array->block) {
        fp_text_format(p->out, " in blocks of %u%s", array->block,
                       array->rounds_left ? ", for rounded rows" : "");
    }
    for (int axis = 0; array->kind == FP_ARRAY_CONVOLUTION && axis < 2; axis++) {
        fp_sliding window = array->windows[axis];

        fp_text_format(p->out, "%si%d * %" PRId64 " + tap * %" PRId64, axis ? ", " : " [", 2 + axis,
                       window.stride, window.dilation);
        print_size(p, " - ", window.padding);
        fp_text_add(p->out, axis ? "]" : "");
    }
    for (int axis = 0; array->kind == FP_ARRAY_REDUCE && axis < array->shape.rank; axis++)
        if (array->axes >> axis & 1)
            fp_text_format(p->out, " i%d", axis);
    if (array->sources)
        print_sources(p, array,
                      array->kind == FP_ARRAY_IOTA
                          ? 1
                          : (array->parts[0] ? array->parts[0] : array)->shape.rank);
}

/* The recursion is bounded by an array's depth. */
static uint32_t print_array(printer *p, const fp_array *array)
{
    static const char *const kinds[] = {
        "operand", "constant", "iota",   NULL,     "view",    "broadcast", "gather",     "reshape",
        "concat",  NULL,       "matmul", "stored", "scatter", "quantised", "convolution"};

    if (p->numbers[array->id] != FP_NONE)
        return p->numbers[array->id];
    for (int i = 0; i < 3 && array->parts[i]; i++)
        print_array(p, array->parts[i]);

    fp_type type = fp_tensor_type(array->dtype, array->shape.rank, array->shape.dims);

    fp_text_format(p->out, "%s%%%u: ", p->prefix, p->count);
    fp_type_print(p->kernel->x, &type, FP_SPELL_PYTHON, p->out);
    fp_text_format(p->out, array->kind == FP_ARRAY_REDUCE ? " = reduce %s" : " = %s",
                   array->kind == FP_ARRAY_MAP      ? fp_primitives[array->primitive].name
                   : array->kind == FP_ARRAY_REDUCE ? fp_reduction_names[array->reduction]
                                                    : kinds[array->kind]);
    for (int i = 0; i < 3 && array->parts[i]; i++)
        fp_text_format(p->out, " %%%u", p->numbers[array->parts[i]->id]);
    print_details(p, array);
    fp_text_add(p->out, "\n");
    return p->numbers[array->id] = p->count++;
}

void fp_print_kernel(const fp_kernel *kernel, const char *prefix, fp_text *out)
{
    printer p = {kernel, prefix, out, fp_new_ids(kernel->arena, kernel->arrays.count)};

    for (uint32_t i = 0; i < kernel->conditions.count; i++) {
        fp_text_add(out, prefix);
        print_size(&p, "require 0 == ", kernel->conditions.items[i]);
        fp_text_add(out, "\n");
    }
    for (uint32_t i = 0; p.numbers && i < kernel->group.results.count; i++) {
        uint32_t number = print_array(&p, kernel->results[i]);

        fp_text_format(out, "%sresult %%%u ", prefix, number);
        fp_text_add_printable(
            out, kernel->group.graph->tensors.items[kernel->group.results.items[i]].name);
        fp_text_add(out, "\n");
    }
}
