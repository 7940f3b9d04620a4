#include "formats/load.h"

#include <string.h>

#include "base/file.h"
#include "formats/foreign.h"
#include "formats/onnx/onnx.h"
#include "formats/text/text.h"
#include "ir/verify.h"

static fp_status read_binary(fp_model *model, fp_error *error)
{
    fp_blob source = model->source;
    const char *foreign = fp_foreign_format(source);

    if (source.size == 0)
        return fp_fail(error, FP_ERR_FORMAT, "the model is empty; download or export it again");
    if (foreign)
        return fp_fail(error, FP_ERR_FORMAT, "%s", foreign);
    if (fp_looks_like_onnx(source))
        return fp_onnx_read(model, error);
    return fp_fail(error, FP_ERR_FORMAT,
                   "this is not an ONNX model, nor fuseplan's text IR; check the path, or export "
                   "the model to ONNX");
}

static fp_status load_as(fp_model *model, bool is_text, fp_error *error)
{
    /* The text reader's messages name the file themselves, with a line and a column. */
    if (is_text)
        FP_TRY(fp_text_read(model, model->source, error));

    fp_status status = is_text ? FP_OK : read_binary(model, error);

    if (status == FP_OK)
        status = fp_graph_sort(&model->arena, model->graph, error);
    if (status == FP_OK)
        status = fp_verify(model, error);
    FP_TRY(fp_arena_status(&model->arena));
    return fp_blame(model, status, error);
}

fp_status fp_load_file(fp_model *model, const char *path, fp_error *error)
{
    const char *name = fp_arena_string(&model->arena, path, strlen(path));
    fp_file file;

    FP_TRY_ALLOC(name);
    FP_TRY(fp_file_open(&model->arena, path, &file, error));
    model->name = name;
    model->source = file.contents;
    model->release_source = file.release;
    return load_as(model, fp_looks_like_text_ir(model->source), error);
}

fp_status fp_load_bytes(fp_model *model, fp_blob bytes, fp_error *error)
{
    model->source = bytes;
    return load_as(model, fp_looks_like_text_ir(model->source), error);
}

fp_status fp_load_text(fp_model *model, fp_blob text, fp_error *error)
{
    model->source = text;

    fp_status status = load_as(model, true, error);

    model->source = (fp_blob){0};
    return status;
}
