/* ModelProto. */
#include <string.h>

#include "formats/onnx/onnx.h"
#include "formats/onnx/write/writer.h"

int64_t fp_onnx_imported_version(const onnx_writer *w, const char *domain)
{
    for (uint32_t i = w->imports.count; i-- > 0;)
        if (strcmp(w->imports.items[i].domain, domain) == 0)
            return w->imports.items[i].version;
    return 0;
}

fp_status fp_onnx_import(onnx_writer *w, const char *domain, int64_t version)
{
    if (fp_onnx_imported_version(w, domain) != 0)
        return FP_OK;
    if (!*domain && version < FP_ONNX_OLDEST_OPSET)
        version = FP_ONNX_OLDEST_OPSET;
    return FP_PUSH(w->arena, &w->imports, ((onnx_import){domain, version, .is_new = true}));
}

void fp_onnx_write_import(onnx_draft *out, uint32_t tag, const onnx_import *import)
{
    onnx_mark mark = fp_draft_open(out, tag);

    fp_draft_string(out, ONNX_OPSET_DOMAIN, import->domain);
    fp_draft_number(out, ONNX_OPSET_VERSION, (uint64_t)import->version);
    fp_draft_close(out, mark);
}

static fp_status read_import(onnx_writer *w, fp_wire message)
{
    fp_blob name = fp_wire_string(message, ONNX_OPSET_DOMAIN);
    const char *domain = fp_onnx_domain(name) == ONNX_DOMAIN_DEFAULT
                             ? ""
                             : fp_arena_string(w->arena, name.bytes, name.size);
    fp_wire_field version;

    FP_TRY_ALLOC(domain);
    fp_wire_find(message, ONNX_OPSET_VERSION, &version);
    return FP_PUSH(w->arena, &w->imports,
                   ((onnx_import){domain, (int64_t)version.value,
                                  .is_known = fp_onnx_domain(name) != ONNX_DOMAIN_OTHER}));
}

static fp_status survey_graph(onnx_writer *w, fp_wire graph)
{
    FP_TRY(fp_onnx_find_dead_branches(w));
    FP_TRY(fp_onnx_list_origins(w, graph));
    return fp_onnx_needed_ir_version(w, graph, &w->ir_version);
}

static fp_status survey(onnx_writer *w, fp_wire model)
{
    for (fp_wire_field field; fp_wire_next(&model, &field);) {
        if (field.tag == ONNX_MODEL_IR_VERSION) {
            w->old_ir_version = (int64_t)field.value;
        } else if (field.tag == ONNX_MODEL_OPSET_IMPORT) {
            FP_TRY(read_import(w, field.inner));
        } else if (field.tag == ONNX_MODEL_GRAPH) {
            FP_TRY(survey_graph(w, field.inner));
        } else if (field.tag == ONNX_MODEL_FUNCTION) {
            fp_blob name = fp_wire_string(field.inner, ONNX_FUNCTION_NAME);

            fp_pool_intern(w->arena, &w->function_names, name.bytes, name.size);
        }
    }
    return fp_arena_status(w->arena);
}

static fp_status write_fields(onnx_writer *w, onnx_draft *out, fp_wire source)
{
    fp_wire_field field;

    fp_draft_number(out, ONNX_MODEL_IR_VERSION, (uint64_t)w->ir_version);
    for (fp_blob whole; fp_onnx_next_whole(w, &source, &field, &whole);) {
        if (field.tag == ONNX_MODEL_GRAPH) {
            onnx_mark mark = fp_draft_open(out, field.tag);

            FP_TRY(fp_onnx_write_graph(w, out, field.inner));
            fp_draft_close(out, mark);
        } else if (field.tag != ONNX_MODEL_IR_VERSION) {
            FP_TRY(fp_onnx_copy_field(w, out, ONNX_IN_MODEL, &field, whole));
        }
    }
    for (uint32_t i = 0; i < w->imports.count; i++)
        if (w->imports.items[i].is_new)
            fp_onnx_write_import(out, ONNX_MODEL_OPSET_IMPORT, &w->imports.items[i]);
    for (uint32_t i = 0; i < w->functions.count; i++)
        fp_onnx_write_function(w, out, &w->functions.items[i]);
    return fp_arena_status(w->arena);
}

fp_status fp_onnx_draft_model(onnx_writer *w)
{
    fp_wire source = fp_wire_over(w->loaded->source, &w->fault);

    w->file.own.arena = w->data.own.arena = w->spare.own.arena = w->arena;
    w->window = fp_onnx_window(w->loaded);
    FP_TRY(survey(w, source));
    if (w->ir_version < w->old_ir_version)
        w->ir_version = w->old_ir_version;
    FP_TRY(write_fields(w, &w->file, source));
    /* The reader skips some of what is copied, such as functions that nothing calls. */
    return fp_onnx_check_fault(&w->fault, w->loaded->source, w->error);
}
