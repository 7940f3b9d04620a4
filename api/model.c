#include "api/call.h"
#include "base/clock.h"
#include "formats/load.h"
#include "ir/shape/infer.h"
#include "passes/recognise.h"

fp_status fp_finish_model(fp_model *loaded, fp_status status, fp_model **model, fp_error *error)
{
    uint64_t started_ns = fp_clock_ns();

    if (status == FP_OK)
        status = fp_blame(loaded, fp_infer(loaded, error), error);
    if (status == FP_OK)
        status = fp_recognise_calls(&loaded);
    if (status == FP_OK)
        loaded->inference_ns = fp_clock_ns() - started_ns;
    status = fp_stop_meter(loaded, status, error);
    if (status != FP_OK)
        fp_model_release(loaded);
    *model = status == FP_OK ? loaded : NULL;
    return fp_finish(status, error);
}

fp_status fp_model_open(const char *path, const fp_allocator *allocator, fp_model **model,
                        fp_error *error)
{
    FP_NEED(model, error);
    *model = NULL;
    FP_NEED(path, error);

    fp_model *loaded = fp_model_create(allocator);

    return fp_finish_model(loaded, loaded ? fp_load_file(loaded, path, error) : FP_ERR_NOMEM, model,
                           error);
}

fp_status fp_model_open_bytes(const void *bytes, size_t size, const fp_allocator *allocator,
                              fp_model **model, fp_error *error)
{
    FP_NEED(model, error);
    *model = NULL;
    FP_NEED(bytes, error);

    fp_model *loaded = fp_model_create(allocator);

    return fp_finish_model(
        loaded, loaded ? fp_load_bytes(loaded, (fp_blob){bytes, size}, error) : FP_ERR_NOMEM, model,
        error);
}

void fp_model_free(fp_model *model)
{
    fp_model_release(model);
}
