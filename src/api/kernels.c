#include "api/kernels.h"

#include "api/call.h"
#include "codegen/compile.h"
#include "passes/rewrite.h"
#include "report/plan.h"

static fp_status write_blob(void *context, const fp_sink *sink, fp_error *error)
{
    const fp_blob *blob = context;

    (void)error;
    return sink->write(sink->context, blob->bytes, blob->size) == 0 ? FP_OK : FP_ERR_IO;
}

static fp_status add_function(const fp_plan *plan, size_t index, fp_library *library,
                              fp_arena *scratch, fp_fusion *fusion)
{
    const fp_candidate *chosen = &plan->fusion.candidates[plan->fusion.fusions.items[index]];
    fp_exprs *x = plan->fusion.canonical.model->exprs;
    fp_arena *arena = &plan->model->arena;
    fp_id_vec symbols, operands = {0};
    fp_loop_kernel kernel;

    fusion->kernel = fp_arena_format(arena, "fuseplan_kernel_%zu", index);
    FP_TRY_ALLOC(fusion->kernel);
    FP_TRY(fp_candidate_kernel(&plan->fusion, chosen, x, scratch, &kernel));
    FP_TRY(fp_library_add_function(library, &kernel, fusion->kernel, &symbols));
    FP_TRY(fp_tensors_read(&kernel, arena, &operands));

    const char **names = FP_NEW(arena, const char *, symbols.count);

    FP_TRY_ALLOC(names);
    for (uint32_t i = 0; i < symbols.count; i++)
        names[i] = fp_symbol_at(x, fp_as_symbol(x, symbols.items[i]))->name;
    fusion->symbols = names;
    fusion->symbol_count = symbols.count;
    fusion->operands = operands.items;
    fusion->operand_count = operands.count;
    return FP_OK;
}

fp_status fp_describe_function(const fp_plan *plan, size_t index, fp_library *library,
                               fp_fusion *fusion)
{
    fp_arena scratch = fp_arena_make(&plan->model->arena.allocator);
    fp_library unwanted = fp_library_make(&scratch);
    fp_status status = add_function(plan, index, library ? library : &unwanted, &scratch, fusion);

    fp_arena_free(&scratch);
    return status;
}

static fp_status collect_functions(const fp_plan *plan, fp_library *library, fp_error *error)
{
    if (!plan->source->is_built)
        return fp_fail(error, FP_ERR_UNSUPPORTED,
                       "the kernels of target '%s' are for a framework's own graph; for a model "
                       "file, use the target ort",
                       fp_target_name(plan->fusion.target));
    for (size_t i = 0; i < plan->fusion.fusions.count; i++)
        if (fp_is_generated(&plan->fusion.candidates[plan->fusion.fusions.items[i]]))
            FP_TRY(fp_describe_function(plan, i, library, &(fp_fusion){0}));
    return FP_OK;
}

static fp_status collect_operators(const fp_plan *plan, fp_library *library, fp_error *error)
{
    fp_model *rewritten;

    if (!plan->source->is_onnx)
        return fp_fail(error, FP_ERR_UNSUPPORTED,
                       "kernels for ONNX Runtime need a model that came from ONNX");
    FP_TRY(fp_rewrite(&plan->fusion, library, &rewritten, error));
    fp_model_release(rewritten);
    return FP_OK;
}

static fp_status build(const fp_plan *plan, const char *path, const char *source_path,
                       fp_arena *arena, fp_error *error)
{
    fp_library library = fp_library_make(arena);
    fp_text source = {arena};
    fp_blob compiled;
    bool is_for_ort = fp_target_writes(plan->fusion.target, FP_WRITES_MICROSOFT);
    fp_isa isa;

    FP_TRY(fp_choose_isa(&isa, error));
    fp_start_meter(plan->fusion.canonical.model);

    fp_status status = (is_for_ort ? collect_operators : collect_functions)(plan, &library, error);

    FP_TRY(
        fp_stop_meter(plan->fusion.canonical.model, fp_blame(plan->model, status, error), error));
    FP_TRY(fp_library_source(&library, isa, is_for_ort, &source));
    if (path)
        FP_TRY(fp_compile(arena, fp_text_string(&source), &compiled, error));
    if (source_path)
        FP_TRY(
            fp_write_file(source_path, write_blob, &(fp_blob){source.bytes, source.length}, error));
    return path ? fp_write_file(path, write_blob, &compiled, error) : FP_OK;
}

fp_status fp_plan_build_kernels(const fp_plan *plan, const char *path, const char *source_path,
                                fp_error *error)
{
    FP_NEED(plan, error);
    if (!plan->fusion.generates)
        return fp_fail(error, FP_ERR_ARGUMENT, "the plan was made without FP_PLAN_GENERATE");

    fp_arena arena = fp_arena_make(&plan->model->arena.allocator);
    fp_status status = build(plan, path, source_path, &arena, error);

    fp_arena_free(&arena);
    return fp_finish(status, error);
}
