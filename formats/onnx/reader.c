/* The model's outer message, and what every part of the reader needs. */
#include "formats/onnx/reader.h"

#include <inttypes.h>
#include <string.h>

#include "formats/onnx/external.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/operators.h"

enum { MAX_WARNINGS = 10, MAX_IR_VERSION = 127, MAX_IMPORTS = 1024 };

onnx_domain fp_onnx_domain(fp_blob name)
{
    static const char *const names[ONNX_DOMAIN_OTHER] = {
        [ONNX_DOMAIN_DEFAULT] = "ai.onnx",
        [ONNX_DOMAIN_ML] = "ai.onnx.ml",
        [ONNX_DOMAIN_PREVIEW] = "ai.onnx.preview",
        [ONNX_DOMAIN_TRAINING] = "ai.onnx.preview.training",
        [ONNX_DOMAIN_MICROSOFT] = "com.microsoft",
        [ONNX_DOMAIN_BLOCKED] = "com.microsoft.nchwc",
    };
    onnx_domain domain = ONNX_DOMAIN_DEFAULT;

    while (name.size > 0 && domain < ONNX_DOMAIN_OTHER && !fp_blob_is(name, names[domain]))
        domain++;
    return domain;
}

void fp_onnx_read_opsets(fp_wire message, uint32_t tag, onnx_opsets *opsets)
{
    for (fp_wire_field import, version; fp_wire_seek(&message, tag, &import);) {
        onnx_domain domain = fp_onnx_domain(fp_wire_string(import.inner, ONNX_OPSET_DOMAIN));

        fp_wire_find(import.inner, ONNX_OPSET_VERSION, &version);
        if (domain != ONNX_DOMAIN_OTHER)
            opsets->version[domain] = (int64_t)version.value;
    }
}

fp_dtype fp_onnx_dtype(uint64_t data_type)
{
    return data_type < FP_DTYPE_COUNT ? (fp_dtype)data_type : FP_DTYPE_UNKNOWN;
}

fp_status fp_onnx_check_fault(const fp_wire_fault *fault, fp_blob source, fp_error *error)
{
    if (!fault->at)
        return FP_OK;
    return fp_fail(error, FP_ERR_FORMAT,
                   "the ONNX model is damaged near byte %td; download or export it again",
                   fault->at - (const uint8_t *)source.bytes);
}

fp_status fp_onnx_check_bytes(const onnx_reader *reader)
{
    return fp_onnx_check_fault(&reader->fault, reader->model->source, reader->error);
}

fp_window fp_onnx_window(const fp_model *model)
{
    return (fp_window){model->release_source == fp_file_unmap ? model->source : (fp_blob){0}};
}

bool fp_onnx_next(onnx_reader *reader, fp_wire *message, fp_wire_field *field)
{
    fp_window_move(&reader->window, message->at);
    return fp_wire_next(message, field);
}

fp_status fp_onnx_keep_name(const onnx_scope *scope, fp_blob name, const char **copy)
{
    onnx_reader *reader = scope->reader;

    FP_TRY(fp_check_name(name.size, reader->error));
    FP_TRY(fp_onnx_count_part(scope, name.size));
    *copy = name.size ? fp_arena_string(&reader->model->arena, name.bytes, name.size) : "";
    FP_TRY_ALLOC(*copy);
    if (strlen(*copy) == name.size)
        return FP_OK;
    return fp_fail(reader->error, FP_ERR_FORMAT,
                   "the ONNX model is damaged: the name '%.120s' goes on after a NUL byte; "
                   "download or export it again",
                   *copy);
}

bool fp_onnx_may_warn(onnx_reader *reader)
{
    if (reader->warning_count == MAX_WARNINGS)
        return false;
    reader->warning_count++;
    return true;
}

void fp_onnx_check_rank(onnx_reader *reader, fp_blob name, const fp_type *type)
{
    if (type->has_too_many_axes && fp_onnx_may_warn(reader))
        fp_model_warn(reader->model, FP_TOO_MANY_AXES, ONNX_SHOW(name), FP_MAX_RANK);
}

bool fp_looks_like_onnx(fp_blob bytes)
{
    fp_wire_fault fault = {0};
    fp_wire message = fp_wire_over(bytes, &fault);
    fp_wire_field field;

    /* Writers start with the IR version, although protobuf allows any order. */
    if (bytes.size > 0 && message.at[0] == ONNX_MODEL_IR_VERSION)
        return bytes.size == 1 || message.at[1] <= MAX_IR_VERSION;
    return fp_wire_find(message, ONNX_MODEL_GRAPH, &field) &&
           fp_wire_find(message, ONNX_MODEL_OPSET_IMPORT, &field) && !fault.at;
}

fp_status fp_onnx_too_old(const onnx_reader *reader, int64_t opset)
{
    return fp_fail(reader->error, FP_ERR_UNSUPPORTED,
                   "the model uses opset %" PRId64 ", and the oldest that fuseplan reads is %d; "
                   "export it again, or raise it with onnx.version_converter",
                   opset, FP_ONNX_OLDEST_OPSET);
}

static fp_status check_opsets(const onnx_reader *reader, size_t import_count)
{
    int64_t opset = reader->opsets.version[ONNX_DOMAIN_DEFAULT];

    if (import_count > MAX_IMPORTS)
        return fp_fail(
            reader->error, FP_ERR_LIMIT,
            "the model imports %zu opsets, and the limit is %d; remove those that it does not use",
            import_count, MAX_IMPORTS);
    if (import_count == 0 && reader->ir_version >= 3)
        return fp_fail(reader->error, FP_ERR_FORMAT,
                       "the ONNX model names no opset, so it is probably truncated; download or "
                       "export it again");
    if (import_count == 0)
        return fp_onnx_too_old(reader, 1);
    if (opset > FP_ONNX_NEWEST_OPSET)
        fp_model_warn(reader->model,
                      "the model uses opset %" PRId64 ", and the newest that fuseplan knows is %d; "
                      "operators are read as they were then",
                      opset, FP_ONNX_NEWEST_OPSET);
    return FP_OK;
}

/* Reads everything but the graph, which needs the rest. */
static fp_status read_outline(onnx_reader *reader, fp_wire *graph)
{
    const fp_wire whole = fp_wire_over(reader->model->source, &reader->fault);
    fp_wire message = whole;
    size_t graph_count = 0, import_count = 0, function_count = 0;

    for (fp_wire_field field; fp_onnx_next(reader, &message, &field);) {
        if (field.tag == ONNX_MODEL_IR_VERSION) {
            reader->ir_version = (int64_t)field.value;
        } else if (field.tag == ONNX_MODEL_GRAPH) {
            *graph = field.inner;
            graph_count++;
        } else if (field.tag == ONNX_MODEL_FUNCTION) {
            if (function_count++ == 0)
                FP_TRY(fp_onnx_note_imports(reader, whole));
            FP_TRY(fp_onnx_declare_function(reader, field.inner));
        }
        import_count += field.tag == ONNX_MODEL_OPSET_IMPORT;
    }
    if (reader->fault.limit == whole.end)
        return fp_fail(reader->error, FP_ERR_FORMAT,
                       "the ONNX model is truncated: it ends after %zu bytes, in the middle of a "
                       "field; download or export it again",
                       reader->model->source.size);
    FP_TRY(fp_onnx_check_bytes(reader));
    if (reader->ir_version < 0 || reader->ir_version > MAX_IR_VERSION)
        return fp_fail(reader->error, FP_ERR_FORMAT,
                       "the ONNX model is damaged: its IR version is %" PRId64
                       "; download or export it again",
                       reader->ir_version);
    if (graph_count == 0)
        return fp_fail(reader->error, FP_ERR_FORMAT,
                       "the file holds no graph, so it is truncated or not an ONNX model; check "
                       "the path, or download or export it again");
    if (graph_count > 1)
        return fp_fail(reader->error, FP_ERR_FORMAT,
                       "the file holds %zu graphs, as if one model was appended to another; "
                       "download or export it again",
                       graph_count);
    fp_onnx_read_opsets(whole, ONNX_MODEL_OPSET_IMPORT, &reader->opsets);
    FP_TRY(fp_onnx_check_bytes(reader));
    reader->model->opset = reader->opsets.version[ONNX_DOMAIN_DEFAULT];
    if (reader->model->release_source == fp_file_unmap)
        reader->model->read_external = fp_external_read;
    return check_opsets(reader, import_count);
}

static fp_status read_model(onnx_reader *reader)
{
    fp_wire graph = {0};

    FP_TRY(read_outline(reader, &graph));
    FP_TRY(fp_onnx_index_operators(reader));

    onnx_scope scope = {
        .reader = reader,
        .graph = reader->model->graph,
        .scratch = fp_arena_make(&reader->scratch.allocator),
        .opsets = reader->opsets,
    };
    fp_status status = fp_onnx_read_graph(&scope, graph);
    fp_wire whole = fp_wire_over(reader->model->source, &reader->fault);

    for (fp_wire_field field; status == FP_OK && fp_wire_seek(&whole, ONNX_MODEL_TRAINING, &field);)
        status = fp_onnx_read_training(&scope, field.inner);
    fp_arena_free(&scope.scratch);
    /* Damage explains whatever else went wrong. */
    if (status != FP_ERR_NOMEM)
        FP_TRY(fp_onnx_check_bytes(reader));
    return status;
}

/* The recursion is bounded by FP_MAX_NESTING. */
bool fp_onnx_has_runtime_nodes(const fp_graph *graph)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];
        const char *domain =
            node->op == FP_OP_OPAQUE ? ((const fp_opaque_params *)node->params)->domain : "";

        if (fp_is_generated_domain(domain) ||
            fp_onnx_domain((fp_blob){domain, strlen(domain)}) == ONNX_DOMAIN_BLOCKED)
            return true;
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            if (fp_onnx_has_runtime_nodes(node->extra->bodies[i]))
                return true;
    }
    return false;
}

/* Returns the next origin. The recursion is bounded by FP_MAX_NESTING. */
static uint32_t number_origins(fp_graph *graph, uint32_t next)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        graph->nodes.items[n].origin = next++;
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        for (uint32_t i = 0; i < fp_body_count(&graph->nodes.items[n]); i++)
            next = number_origins(graph->nodes.items[n].extra->bodies[i], next);
    return next;
}

fp_status fp_onnx_read(fp_model *model, fp_error *error)
{
    onnx_reader reader = {
        .model = model,
        .error = error,
        .scratch = fp_arena_make(&model->arena.allocator),
        /* ONNX Runtime runs its own operators also when the model forgets to import them. */
        .opsets.version[ONNX_DOMAIN_MICROSOFT] = 1,
        .window = fp_onnx_window(model),
    };
    fp_status status = read_model(&reader);

    fp_arena_free(&reader.scratch);
    model->is_onnx = true;
    number_origins(model->graph, 0);
    if (model->release_source == fp_file_unmap)
        fp_file_evict(model->source);
    FP_TRY(fp_arena_status(&model->arena));
    return status;
}
