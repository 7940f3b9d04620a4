#include "backends/cpu/library.h"

#include <inttypes.h>
#include <string.h>

#include <xxhash.h>

#include "backends/cpu/compile.h"
#include "backends/cpu/emit/emitter.h"
#include "backends/runtime_text.h"

fp_library fp_library_make(fp_arena *arena)
{
    return (fp_library){arena, .kernels = {arena}, .operators = {arena}};
}

static void list_ops(const fp_loop_kernel *kernel, fp_text *out)
{
    const fp_group *group = &kernel->group;

    for (uint32_t m = 0; m < group->members.count; m++)
        fp_text_format(out, "%s%s",
                       m == 0  ? "\n/* "
                       : m % 8 ? ", "
                               : ",\n * ",
                       fp_ops[group->graph->nodes.items[group->members.items[m]].op].name);
    fp_text_add(out, " */");
}

/* Leaves `e` with the kernel's number and its sizes, and with its C under the number 0. */
static fp_status add_kernel(fp_library *library, fp_emitter *e)
{
    fp_emit_kernel(e);
    e->number = fp_pool_find(&library->bodies, fp_text_string(e->out), e->out->length);
    if (e->number != FP_NONE)
        return fp_text_status(e->out);
    e->number =
        fp_pool_intern(library->arena, &library->bodies, fp_text_string(e->out), e->out->length);
    list_ops(e->kernel, &library->kernels);
    fp_emit_kernel(&(fp_emitter){e->kernel, &library->kernels, e->number});
    FP_TRY(fp_text_status(e->out));
    return fp_arena_status(library->arena);
}

fp_status fp_library_add_function(fp_library *library, const fp_loop_kernel *kernel,
                                  const char *name, fp_id_vec *symbols)
{
    fp_emitter e = {kernel, &(fp_text){kernel->arena}};
    uint32_t buffers = 0;

    FP_TRY(add_kernel(library, &e));
    for (uint32_t id = 0; id < kernel->buffers.count; id++)
        buffers += kernel->buffers.items[id].tensor != FP_NONE;
    fp_text_format(&library->operators, "FUNCTION(%s, kernel%u, %u)\n", name, e.number, buffers);
    *symbols = e.symbols;
    return fp_arena_status(library->arena);
}

/* ---- Custom operators ------------------------------------------------------------------------ */

fp_status fp_tensors_read(const fp_loop_kernel *kernel, fp_arena *arena, fp_id_vec *tensors)
{
    for (uint32_t id = 0; id < kernel->buffers.count; id++)
        if (kernel->buffers.items[id].role == FP_BUFFER_OPERAND)
            FP_TRY(FP_PUSH(arena, tensors, kernel->buffers.items[id].tensor));
    for (uint32_t i = 0; i < kernel->sources.count; i++)
        if (fp_find_id(FP_IDS(*tensors), kernel->sources.items[i].tensor) == FP_NONE)
            FP_TRY(FP_PUSH(arena, tensors, kernel->sources.items[i].tensor));
    return FP_OK;
}

static const fp_type *type_of(const fp_emitter *e, uint32_t tensor)
{
    return e->kernel->group.graph->tensors.items[tensor].type;
}

static void print_shape(fp_emitter *e, const fp_type *type)
{
    fp_print(e, "SHAPE(%u%s", (unsigned)type->rank, type->rank ? "" : ", 0");
    for (int axis = 0; axis < type->rank; axis++)
        fp_print(e, ", %E", type->dims[axis]);
    fp_print(e, ")");
}

/* A float is given by its bits. */
static void print_expectation(fp_emitter *e, const fp_expectation *expected, fp_dtype dtype)
{
    const fp_values *values = &expected->values;

    fp_print_line(e, "if (!HOLDS(%u, uint%u_t, %u", expected->position, fp_dtype_bits(dtype),
                  values->count);
    for (uint32_t i = 0; i < values->count; i++) {
        if (values->reals)
            fp_text_format(e->out, ", {%" PRIu32 ", 0x%" PRIx64 "}", i,
                           fp_dtype_encode(dtype, values->reals[i]));
        else if (fp_is_known(values->ints[i]))
            fp_print(e, ", {%u, %E}", i, values->ints[i]);
    }
    fp_print(e, "))\n        return BAD_SHAPE;");
}

/* The body of the operator's `measure`. */
static void print_measure(fp_emitter *e, const fp_operator_site *site, fp_ids read)
{
    const fp_loop_kernel *k = e->kernel;
    uint32_t operands = 0;

    e->indent = 1;
    for (uint32_t i = 0; i < k->sources.count; i++) {
        const fp_symbol_source *source = &k->sources.items[i];
        bool is_plain = source->factor == 1 && source->offset == 0;

        fp_print_line(
            e, is_plain ? "%E = in[%u].dims[%u];" : "%E = most(0, in[%u].dims[%u] - %E) / %E;",
            source->symbol, fp_find_id(read, source->tensor), (unsigned)source->axis,
            fp_int(k->group.x, source->offset), fp_int(k->group.x, source->factor));
    }
    for (uint32_t id = 0; id < k->buffers.count; id++) {
        if (k->buffers.items[id].role != FP_BUFFER_OPERAND)
            continue;
        fp_print_line(e, "if (!is_same_shape(&in[%u], ", operands++);
        print_shape(e, type_of(e, k->buffers.items[id].tensor));
        fp_print(e, "))\n        return BAD_SHAPE;");
    }
    for (uint32_t i = 0; i < site->expectations.count; i++)
        print_expectation(e, &site->expectations.items[i],
                          site->types[site->expectations.items[i].position]);
    /* The kernel checks these too, but only once the results have been given their shapes. */
    for (uint32_t i = 0; i < k->conditions.count; i++)
        fp_print_line(e, "if (%E != 0)\n        return BAD_SHAPE;", k->conditions.items[i]);
    for (uint32_t i = 0; i < site->reshaped.count; i++)
        fp_print_line(e, "if (IS_IN_DOUBT(%E == 0))\n        return BAD_SHAPE;",
                      site->reshaped.items[i]);
    for (uint32_t i = 0; i < k->group.results.count; i++) {
        fp_print_line(e, "out[%u] = ", i);
        print_shape(e, type_of(e, k->group.results.items[i]));
        fp_print(e, ";");
    }
    fp_print_line(e, "return DONE;");
}

/* The fields of the operator from its input_count on. */
static void print_signature(fp_emitter *e, const fp_operator_site *site, uint32_t read_count)
{
    fp_ids results = e->kernel->group.results;

    fp_print(e, "%u, %u, %u,\n    (const int[]){", site->input_count, results.count, read_count);
    for (uint32_t i = 0; i < site->input_count; i++)
        fp_print(e, "%u, ", (unsigned)site->types[i]);
    for (uint32_t i = 0; i < results.count; i++)
        fp_print(e, "%u, ", (unsigned)type_of(e, results.items[i])->dtype);
    fp_print(e, "0}, (const int[]){");
    for (uint32_t i = 0; i < read_count; i++)
        fp_print(e, "%u, ", site->positions[i]);
    fp_print(e, "0}");
}

fp_status fp_library_add_operator(fp_library *library, const fp_loop_kernel *kernel,
                                  const fp_operator_site *site, const char **name)
{
    fp_text all = {kernel->arena};
    fp_emitter e = {kernel, &all};
    fp_id_vec read = {0};

    FP_TRY(fp_tensors_read(kernel, kernel->arena, &read));
    FP_TRY(add_kernel(library, &e));

    size_t measure = all.length;

    print_measure(&e, site, FP_IDS(read));

    size_t signature = all.length;

    print_signature(&e, site, read.count);

    size_t end = all.length;

    fp_text_add(&all, site->kind);
    fp_text_append(&all, site->body.bytes, site->body.size);
    FP_TRY(fp_text_status(&all));

    uint32_t id = fp_pool_intern(library->arena, &library->variants, all.bytes, all.length);

    if (id == library->names.count) {
        const char *made = fp_arena_format(library->arena, "%s_%u", site->kind, id);

        FP_TRY_ALLOC(made);
        FP_TRY(FP_PUSH(library->arena, &library->names, made));
        fp_text_format(
            &library->operators,
            "\nstatic int measure%u(void *context, const shape *in, int64_t *size, shape *out)\n"
            "{%.*s\n}\n\nstatic const kernel_op op%u = {\n"
            "    OPERATOR, \"%s\", kernel%u, measure%u, %.*s};\n",
            id, (int)(signature - measure), all.bytes + measure, id, made, e.number, id,
            (int)(end - signature), all.bytes + signature);
    }
    FP_TRY(fp_arena_status(library->arena));
    *name = library->names.items[id];
    return FP_OK;
}

const char *fp_library_domain(const fp_library *library)
{
    uint64_t hash = XXH3_64bits_withSeed(
        fp_text_string(&library->operators), library->operators.length,
        XXH3_64bits(fp_text_string(&library->kernels), library->kernels.length));

    return fp_arena_format(library->arena, FP_GENERATED_DOMAIN "%016" PRIx64, hash);
}

static void write_operators(const fp_library *library, fp_text *out)
{
    const char *domain = fp_library_domain(library);

    fp_text_format(out, "%s\n%s\n%s", FP_RUNTIME_ONNXRUNTIME, FP_RUNTIME_FALLBACK,
                   FP_RUNTIME_LOADER);
    fp_text_add(out, fp_text_string(&library->operators));
    fp_text_add(out, "\nEXPORT status *RegisterCustomOps(void *options, const api_base *base)\n{\n"
                     "    static const kernel_op *const operators[] = {");
    for (uint32_t id = 0; id < library->names.count; id++)
        fp_text_format(out, "&op%u, ", id);
    fp_text_format(out,
                   "NULL};\n\n    return register_library(options, base, \"%s\", operators);\n}\n",
                   domain ? domain : "");
}

fp_status fp_library_source(const fp_library *library, fp_isa isa, bool is_onnx, fp_text *out)
{
    static const char *const macros[] = {"FOR_BASELINE", "FOR_AVX2", "FOR_AVX512"};
    static const char *const runtime[] = {
        FP_RUNTIME_COMPILER, FP_RUNTIME_LAUNCH,    FP_RUNTIME_TARGET,  FP_RUNTIME_VECTORS,
        FP_RUNTIME_FOLDS,    FP_RUNTIME_FUNCTIONS, FP_RUNTIME_MATRICES};

    fp_text_format(out,
                   "/* Generated by fuseplan " FP_VERSION ". The kernels follow the line \"The "
                   "model's kernels\". To build:\n *\n *   cc " FP_KERNEL_FLAGS
                   " -o kernels.so kernels.c -lm -ldl */\n#define %s\n",
                   macros[isa]);
    for (size_t i = 0; i < FP_COUNT_OF(runtime); i++)
        fp_text_format(out, "\n%s", runtime[i]);
    if (is_onnx)
        fp_text_add(out, "\n" FP_RUNTIME_DOUBTS);
    fp_text_format(out, "\n/* ==== The model's kernels ==== */\n%s\nEND_OF_KERNELS\n\n",
                   fp_text_string(&library->kernels));
    if (is_onnx)
        write_operators(library, out);
    else
        fp_text_format(out, "%s\n%s", FP_RUNTIME_CALLS, fp_text_string(&library->operators));
    FP_TRY(fp_arena_status(library->arena));
    return fp_text_status(out);
}
