/* The CPU's kernels, as custom operators of ONNX Runtime. */
#include <inttypes.h>

#include <xxhash.h>

#include "backends/backends.h"
#include "backends/cpu/compile.h"
#include "backends/cpu/cpu.h"
#include "backends/onnxruntime/parts.h"
#include "backends/runtime_text.h"

static void schedule(fp_kernel *kernel)
{
    fp_symbol_sources sources = {0};
    uint32_t given = 0;
    const fp_array *half = fp_first_array_of(kernel, FP_HALVES);

    /* It runs a whole stretch of f16 nodes in f32, matmuls too, and casts only at the two ends. A
     * kernel within one would add casts, and with them roundings. */
    if (half) {
        fp_obstruct(kernel, "kernels for ONNX Runtime take no 16-bit floats, which it runs as f32");
        kernel->node = half->node;
        return;
    }
    fp_cpu_schedule_kernel(kernel);
    if (!kernel->obstacle && !fp_find_symbols(kernel, &sources))
        fp_obstruct(kernel, "it needs a size that neither its operands nor the inputs have");
    for (uint32_t id = 0; id < kernel->buffers.count; id++)
        given += kernel->buffers.items[id].tensor != FP_NONE;
    if (given + sources.count > FP_MAX_BUFFERS)
        fp_obstruct(kernel, "it reads too many tensors for one kernel");
}

/* It holds a hash of all that the operators do, so a model never runs another's kernels, and one
 * session can load several. NULL when out of memory. */
static const char *domain_of(const fp_library *library)
{
    uint64_t hash = XXH3_64bits_withSeed(
        fp_text_string(&library->entries), library->entries.length,
        XXH3_64bits(fp_text_string(&library->kernels), library->kernels.length));

    return fp_arena_format(library->arena, FP_GENERATED_DOMAIN "%016" PRIx64, hash);
}

static fp_status link_operators(const fp_library *library, fp_text *out, fp_error *error)
{
    const char *domain = domain_of(library);

    FP_TRY_ALLOC(domain);
    FP_TRY(fp_cpu_start_source(library, "\n" FP_RUNTIME_DOUBTS, out, error));
    fp_text_format(out, "%s\n%s\n%s%s", FP_RUNTIME_ONNXRUNTIME, FP_RUNTIME_FALLBACK,
                   FP_RUNTIME_LOADER, fp_text_string(&library->entries));
    /* The name is searched for in the file, so it must stay even if no operator needs it. */
    fp_text_format(out, "\n__attribute__((used)) static const char domain_name[] = \"%s\";\n",
                   domain);
    fp_text_add(out, "\nEXPORT status *RegisterCustomOps(void *options, const api_base *base)\n{\n"
                     "    static const kernel_op *const operators[] = {");
    for (uint32_t id = 0; id < library->names.count; id++)
        fp_text_format(out, "&op%u, ", id);
    fp_text_add(
        out, "NULL};\n\n    return register_library(options, base, domain_name, operators);\n}\n");
    return fp_text_status(out);
}

const fp_backend fp_onnxruntime_backend = {
    .numerics = {.empty_mean_is_zero = true, .lacks_expm1 = true, fp_build_as_onnxruntime},
    .find_claims = fp_find_claims,
    .schedule = schedule,
    .describe = fp_cpu_describe,
    .print = fp_cpu_print,
    .emit = fp_emit_operator,
    .domain = domain_of,
    .link = link_operators,
    .compile = fp_compile,
};
