#include "api/kernels.h"

#include "api/call.h"
#include "passes/rewrite.h"
#include "report/plan.h"

static fp_status add_function(const fp_plan *plan, size_t index, fp_library *library,
                              fp_arena *scratch, fp_fusion *fusion, fp_error *error)
{
    const fp_candidate *chosen = &plan->fusion.candidates[plan->fusion.fusions.items[index]];
    fp_exprs *x = plan->fusion.canonical.model->exprs;
    fp_arena *arena = &plan->model->arena;
    fp_call_site site = {chosen->kind, fp_arena_format(arena, "fuseplan_kernel_%zu", index)};
    fp_id_vec operands = {0};
    fp_kernel kernel;

    FP_TRY_ALLOC(site.name);
    FP_TRY(fp_candidate_kernel(&plan->fusion, chosen, x, scratch, &kernel, error));
    if (!plan->fusion.backend->domain)
        FP_TRY(plan->fusion.backend->emit(library, &kernel, &site));
    FP_TRY(fp_list_operands(&kernel, arena, &operands));

    fp_id_vec symbols = site.symbols;
    const char **names = FP_NEW(arena, const char *, symbols.count);
    uint64_t *overwritable = FP_NEW(arena, uint64_t, kernel.group.results.count);

    FP_TRY_ALLOC(names && overwritable);
    FP_TRY(fp_find_overwritable(&kernel, overwritable));
    fusion->overwritable = overwritable;
    for (uint32_t i = 0; i < symbols.count; i++)
        names[i] = fp_symbol_at(x, fp_as_symbol(x, symbols.items[i]))->name;
    fusion->kernel = site.name;
    fusion->symbols = names;
    fusion->symbol_count = symbols.count;
    fusion->operands = operands.items;
    fusion->operand_count = operands.count;
    return FP_OK;
}

fp_status fp_describe_function(const fp_plan *plan, size_t index, fp_library *library,
                               fp_fusion *fusion, fp_error *error)
{
    fp_arena scratch = fp_arena_make(&plan->model->arena.allocator);
    fp_library unwanted = fp_library_make(&scratch);
    fp_status status =
        add_function(plan, index, library ? library : &unwanted, &scratch, fusion, error);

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
            FP_TRY(fp_describe_function(plan, i, library, &(fp_fusion){0}, error));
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

static fp_status generate(const fp_plan *plan, fp_arena *arena, fp_blob *source, fp_error *error)
{
    fp_library library = fp_library_make(arena);
    fp_text text = {arena};
    const fp_backend *backend = plan->fusion.backend;

    if (!backend)
        return fp_fail(error, FP_ERR_ARGUMENT, "the plan was made without FP_PLAN_GENERATE");
    if (!backend->link)
        return fp_fail(error, FP_ERR_UNSUPPORTED,
                       "the kernels of target '%s' run on a GPU, under torch.compile or through "
                       "fp_cuda_kernels_create; for a model file, use the target ort",
                       fp_target_name(plan->fusion.target));
    fp_start_meter(plan->fusion.canonical.model);

    fp_status status =
        (backend->domain ? collect_operators : collect_functions)(plan, &library, error);

    FP_TRY(
        fp_stop_meter(plan->fusion.canonical.model, fp_blame(plan->model, status, error), error));
    FP_TRY(backend->link(&library, &text, error));
    *source = (fp_blob){fp_text_string(&text), text.length};
    return FP_OK;
}

static fp_status create(const fp_plan *plan, fp_stop stop, fp_kernels *own, fp_kernels **kernels,
                        fp_error *error)
{
    FP_TRY(generate(plan, &own->arena, &own->source, error));
    FP_TRY(
        plan->fusion.backend->compile(&own->arena, own->source.bytes, stop, &own->library, error));
    *kernels = FP_NEW(&own->arena, fp_kernels, 1);
    FP_TRY_ALLOC(*kernels);
    **kernels = *own;
    return FP_OK;
}

fp_status fp_kernels_create(const fp_plan *plan, fp_stop_callback *should_stop, void *context,
                            fp_kernels **kernels, fp_error *error)
{
    FP_NEED(kernels, error);
    *kernels = NULL;
    FP_NEED(plan, error);

    fp_kernels own = {fp_arena_make(&plan->model->arena.allocator)};
    fp_status status = create(plan, (fp_stop){should_stop, context}, &own, kernels, error);

    if (status != FP_OK)
        fp_arena_free(&own.arena);
    return fp_finish(status, error);
}

fp_status fp_kernels_write(const fp_kernels *kernels, const fp_sink *sink, fp_error *error)
{
    fp_outlet out = {sink};

    FP_NEED(kernels, error);
    FP_NEED(sink, error);
    FP_NEED(sink->write, error);
    fp_outlet_write(&out, kernels->library.bytes, kernels->library.size);
    return fp_outlet_close(&out, FP_OK, error);
}

void fp_kernels_free(fp_kernels *kernels)
{
    if (!kernels)
        return;

    fp_arena arena = kernels->arena;

    fp_arena_free(&arena);
}

fp_status fp_add_kernel_file(fp_batch *batch, const char *path, fp_blob contents)
{
    if (!path)
        return FP_OK;

    fp_outlet *out = fp_batch_add(batch, path, FP_REPLACE_FILE);

    fp_outlet_write(out, contents.bytes, contents.size);
    return out->cause ? FP_ERR_IO : FP_OK;
}

static fp_status build(const fp_plan *plan, const char *path, const char *source_path,
                       fp_arena *arena, fp_batch *batch, fp_error *error)
{
    fp_blob source, library = {0};

    FP_TRY(generate(plan, arena, &source, error));
    if (path)
        FP_TRY(plan->fusion.backend->compile(arena, source.bytes, (fp_stop){0}, &library, error));
    FP_TRY(fp_add_kernel_file(batch, source_path, source));
    return fp_add_kernel_file(batch, path, library);
}

fp_status fp_plan_build_kernels(const fp_plan *plan, const char *path, const char *source_path,
                                fp_error *error)
{
    FP_NEED(plan, error);

    fp_arena arena = fp_arena_make(&plan->model->arena.allocator);
    fp_batch batch = {0};
    fp_status status = build(plan, path, source_path, &arena, &batch, error);

    fp_arena_free(&arena);
    return fp_finish(fp_batch_finish(&batch, status, error), error);
}
