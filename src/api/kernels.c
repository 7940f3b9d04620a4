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

static fp_status collect_kernels(const fp_plan *plan, fp_library *library, fp_error *error)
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
    fp_isa isa;

    FP_TRY(fp_choose_isa(&isa, error));
    FP_TRY(fp_blame(plan->model, collect_kernels(plan, &library, error), error));
    FP_TRY(fp_library_source(&library, isa, &source));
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
