/* Local functions. Each call gets a body of its own, since shapes and attributes differ by call. */
#include "formats/onnx/attribute.h"

enum { FREE_PARTS = 1 << 20, PARTS_PER_FILE_BYTE = 8, BYTES_PER_PART = 32 };

/* A function's bytes count for less than those of a part, since many are notes that are skipped. */
enum { SKIPPED_DISCOUNT = 8 };

fp_status fp_onnx_count_part(const onnx_scope *scope, size_t bytes)
{
    onnx_reader *reader = scope->reader;

    if (!scope->call)
        return FP_OK;
    reader->expanded_parts += 1 + bytes / BYTES_PER_PART;
    if (reader->expanded_parts <=
        FREE_PARTS + PARTS_PER_FILE_BYTE * (uint64_t)reader->model->source.size)
        return FP_OK;
    return fp_fail(reader->error, FP_ERR_LIMIT,
                   "its local functions expand to more than the limit of %d nodes, edges and "
                   "attributes, and %d for each byte of the file; export "
                   "the model with fewer nested calls",
                   FREE_PARTS, PARTS_PER_FILE_BYTE);
}

static onnx_callee normalised(onnx_callee name)
{
    if (fp_onnx_domain(name.domain) == ONNX_DOMAIN_DEFAULT)
        name.domain.size = 0;
    return name;
}

static uint32_t hash_callee(onnx_callee name)
{
    uint32_t parts[] = {
        fp_keyed_hash(name.domain.bytes, name.domain.size),
        fp_keyed_hash(name.type.bytes, name.type.size),
        fp_keyed_hash(name.overload.bytes, name.overload.size),
    };

    return fp_keyed_hash(parts, sizeof parts);
}

static onnx_function *find_function(const onnx_reader *reader, onnx_callee name)
{
    fp_probe probe = {.hash = hash_callee(name)};

    for (uint32_t id; (id = fp_index_next(&reader->function_index, &probe)) != FP_NONE;) {
        onnx_function *function = &reader->functions.items[id];

        if (fp_blobs_equal(function->name.type, name.type) &&
            fp_blobs_equal(function->name.domain, name.domain) &&
            fp_blobs_equal(function->name.overload, name.overload))
            return function;
    }
    return NULL;
}

static fp_blob domain_of_import(fp_wire import, uint64_t *version)
{
    fp_wire_field field;

    fp_wire_find(import, ONNX_OPSET_VERSION, &field);
    *version = field.value;
    return normalised((onnx_callee){fp_wire_string(import, ONNX_OPSET_DOMAIN)}).domain;
}

fp_status fp_onnx_note_imports(onnx_reader *reader, fp_wire model)
{
    uint64_t version;

    for (fp_wire_field field; fp_wire_seek(&model, ONNX_MODEL_OPSET_IMPORT, &field);) {
        fp_blob domain = domain_of_import(field.inner, &version);
        uint32_t id = fp_pool_intern(&reader->scratch, &reader->domains, domain.bytes, domain.size);

        FP_TRY(fp_arena_status(&reader->scratch));
        FP_TRY(FP_EXTEND(&reader->scratch, &reader->versions, (size_t)id + 1));
        reader->versions.items[id] = version;
    }
    return FP_OK;
}

static bool shares_imports(const onnx_reader *reader, fp_wire function)
{
    uint64_t version;

    for (fp_wire_field field; fp_wire_seek(&function, ONNX_FUNCTION_OPSET_IMPORT, &field);) {
        fp_blob domain = domain_of_import(field.inner, &version);
        uint32_t id = fp_pool_find(&reader->domains, domain.bytes, domain.size);

        if (id == FP_NONE || reader->versions.items[id] != version)
            return false;
    }
    return true;
}

void fp_onnx_keep_function_whole(const onnx_scope *scope)
{
    if (scope->call)
        scope->call->body->stays_whole = true;
}

fp_status fp_onnx_declare_function(onnx_reader *reader, fp_wire message)
{
    onnx_function function = {
        .name = normalised((onnx_callee){
            fp_wire_string(message, ONNX_FUNCTION_DOMAIN),
            fp_wire_string(message, ONNX_FUNCTION_NAME),
            fp_wire_string(message, ONNX_FUNCTION_OVERLOAD),
        }),
        .message = message,
        .input_count = fp_wire_count(message, ONNX_FUNCTION_INPUT),
        .output_count = fp_wire_count(message, ONNX_FUNCTION_OUTPUT),
    };
    onnx_function *earlier = find_function(reader, function.name);

    /* Runtimes differ in which definition they pick. */
    if (earlier) {
        earlier->ambiguous |=
            !fp_blobs_equal(fp_wire_rest(earlier->message), fp_wire_rest(message));
        return FP_OK;
    }
    function.is_foreign = fp_onnx_domain(function.name.domain) != ONNX_DOMAIN_OTHER ||
                          !shares_imports(reader, message);
    FP_TRY(FP_PUSH(&reader->scratch, &reader->functions, function));
    return fp_index_add(&reader->scratch, &reader->function_index, hash_callee(function.name),
                        reader->functions.count - 1);
}

const onnx_attribute *fp_onnx_call_attribute(const onnx_call *call, fp_blob name)
{
    fp_probe probe = {.hash = fp_keyed_hash(name.bytes, name.size)};

    for (uint32_t id; (id = fp_index_next(&call->attribute_index, &probe)) != FP_NONE;)
        if (fp_blobs_equal(call->attributes.items[id].name, name))
            return &call->attributes.items[id];
    return NULL;
}

static fp_status bind_attributes(onnx_node *node, fp_wire function, onnx_call *call)
{
    *call = (onnx_call){node->attributes};
    FP_TRY(FP_VEC_DETACH(&node->scratch, &call->attributes));
    for (fp_wire_field field; fp_wire_seek(&function, ONNX_FUNCTION_DEFAULT_ATTRIBUTE, &field);)
        FP_TRY(fp_onnx_read_attribute(node->scope, field.inner, &node->scratch, &call->attributes));
    for (uint32_t i = 0; i < call->attributes.count; i++) {
        fp_blob name = call->attributes.items[i].name;

        if (!fp_onnx_call_attribute(call, name))
            FP_TRY(fp_index_add(&node->scratch, &call->attribute_index,
                                fp_keyed_hash(name.bytes, name.size), i));
    }
    return FP_OK;
}

/* The body gets an input for each of the function's, and an output for each of the node's. */
static fp_status read_body(onnx_scope *scope, const onnx_function *function, uint32_t output_count)
{
    fp_wire inputs = function->message, outputs = function->message;
    fp_graph *body = scope->graph;
    fp_wire_field field;
    uint32_t id;

    FP_TRY(fp_onnx_count_part(scope, fp_wire_rest(function->message).size / SKIPPED_DISCOUNT));
    fp_onnx_read_opsets(function->message, ONNX_FUNCTION_OPSET_IMPORT, &scope->opsets);
    while (fp_wire_seek(&inputs, ONNX_FUNCTION_INPUT, &field))
        FP_TRY(fp_onnx_define_value(scope, fp_wire_rest(field.inner), FP_ROLE_INPUT, NULL, &id));
    FP_TRY(fp_onnx_read_nodes(scope, function->message, ONNX_FUNCTION_NODE));
    /* A function may return an input as it is, even one that the call omits. */
    scope->arguments.count = 0;
    while (body->outputs.count < output_count &&
           fp_wire_seek(&outputs, ONNX_FUNCTION_OUTPUT, &field)) {
        FP_TRY(fp_onnx_use_value(scope, fp_wire_rest(field.inner), &id));
        FP_TRY(FP_PUSH(&scope->reader->model->arena, &body->outputs, id));
    }
    return FP_OK;
}

static fp_status check_call(onnx_node *node, const onnx_function *function)
{
    if (function->being_read)
        return fp_fail(node->scope->reader->error, FP_ERR_INVALID_GRAPH,
                       "the local function '%.*s' calls itself, which ONNX does not allow; export "
                       "the model again",
                       ONNX_SHOW(function->name.type));
    if (function->ambiguous)
        return fp_onnx_misfit(node, "the model defines that function in two ways");
    if (node->operands.count > function->input_count ||
        node->outputs.count > function->output_count)
        return fp_onnx_misfit(node, "it has more inputs or outputs than its function");
    for (uint32_t i = 0; i < node->attributes.count; i++) {
        onnx_attribute_type type = node->attributes.items[i].type;

        /* Its names would belong to the caller's scope, and its place to the function's. */
        if (type == ONNX_GRAPH || type == ONNX_GRAPHS)
            return fp_onnx_misfit(node, "it passes a subgraph to a function");
    }
    return FP_OK;
}

/* ONNX Runtime saves a model without its functions, but a generated kernel's node carries its own.
 */
static fp_status declare_carried_function(const onnx_node *node)
{
    onnx_reader *reader = node->scope->reader;
    const onnx_attribute *original = fp_onnx_find_attribute(node, ONNX_ORIGINAL);
    fp_wire_field model, function;
    uint32_t count = reader->functions.count;

    if (!original || original->type != ONNX_TENSOR ||
        !fp_wire_find(original->value.inner, ONNX_TENSOR_RAW_DATA, &model) ||
        !fp_wire_find(model.inner, ONNX_MODEL_FUNCTION, &function))
        return FP_OK;
    FP_TRY(fp_onnx_declare_function(reader, function.inner));
    /* The runtime also changes the version of the kernels' domain. */
    if (count < reader->functions.count)
        reader->functions.items[count].is_foreign = false;
    return FP_OK;
}

fp_status fp_onnx_expand_call(onnx_node *node)
{
    onnx_reader *reader = node->scope->reader;
    onnx_callee callee = normalised(node->callee);
    onnx_scope scope;
    onnx_call call;

    if (reader->model->is_as_run && !node->scope->call && !find_function(reader, callee))
        FP_TRY(declare_carried_function(node));

    onnx_function *function = find_function(reader, callee);

    if (function)
        FP_TRY(check_call(node, function));
    if (!function || node->misfit)
        return FP_OK;
    FP_TRY(FP_VEC_DETACH(&node->scratch, &node->operands));
    while (node->operands.count < function->input_count)
        FP_TRY(FP_PUSH(&node->scratch, &node->operands, FP_NONE));
    FP_TRY(bind_attributes(node, function->message, &call));
    FP_TRY(fp_onnx_open_scope(node, &scope));
    scope.opsets = scope.reader->opsets;
    scope.call = &call;
    scope.arguments = FP_IDS(node->operands);
    node->op = FP_OP_CALL;
    node->bodies[0] = call.body = scope.graph;
    call.body->source = fp_wire_rest(function->message);
    call.body->stays_whole = function->is_foreign;
    function->being_read = true;

    fp_status status = read_body(&scope, function, node->outputs.count);

    function->being_read = false;
    fp_arena_free(&scope.scratch);
    return status;
}
