/* From the names of values to tensors. */
#include <string.h>

#include "formats/onnx/reader.h"

fp_status fp_onnx_open_scope(onnx_node *node, onnx_scope *scope)
{
    const onnx_scope *outer = node->scope;
    onnx_reader *reader = outer->reader;

    if (outer->nesting == FP_MAX_NESTING)
        return fp_fail(reader->error, FP_ERR_LIMIT,
                       "subgraphs and function calls nest more than %d deep; flatten the model",
                       FP_MAX_NESTING);
    FP_TRY(fp_onnx_count_part(outer, 0));
    *scope = (onnx_scope){
        .reader = reader,
        .graph = FP_NEW(&reader->model->arena, fp_graph, 1),
        .scratch = fp_arena_make(&reader->scratch.allocator),
        .opsets = outer->opsets,
        .nesting = outer->nesting + 1,
        .call = outer->call,
    };
    FP_TRY_ALLOC(scope->graph);
    return FP_OK;
}

static uint32_t find_hashed(const onnx_scope *scope, uint32_t hash, fp_blob name)
{
    fp_probe probe = {.hash = hash};
    uint32_t id;

    do
        id = fp_index_next(&scope->names, &probe);
    while (id != FP_NONE && !fp_blob_is(name, scope->graph->tensors.items[id].name));
    return id;
}

uint32_t fp_onnx_find_value(const onnx_scope *scope, fp_blob name)
{
    uint32_t latest = scope->next_result - 1;

    if (name.size == 0)
        return FP_NONE;
    /* Most nodes read the result of the one before, and a large index is not cached. */
    if (latest != FP_NONE && fp_blob_is(name, scope->graph->tensors.items[latest].name))
        return latest;
    return find_hashed(scope, fp_keyed_hash(name.bytes, name.size), name);
}

fp_status fp_onnx_add_value(onnx_scope *scope, fp_blob name, fp_role role, const fp_type *type,
                            uint32_t *id)
{
    const char *kept;

    FP_TRY(fp_onnx_keep_name(scope, name, &kept));
    return fp_add_tensor(scope->reader->model, scope->graph, kept, role, type, id);
}

static fp_blob name_of(const onnx_scope *scope, uint32_t id)
{
    const char *name = scope->graph->tensors.items[id].name;

    return (fp_blob){name, strlen(name)};
}

fp_status fp_onnx_index_values(onnx_scope *scope, uint32_t first)
{
    enum { LOOKAHEAD = 16 };
    uint32_t end = scope->graph->tensors.count, hashed = first;
    uint32_t hashes[LOOKAHEAD];

    for (uint32_t id = first; id < end; id++) {
        for (; hashed < end && hashed - id < LOOKAHEAD; hashed++) {
            fp_blob later = name_of(scope, hashed);

            hashes[hashed % LOOKAHEAD] = fp_keyed_hash(later.bytes, later.size);
            fp_index_prefetch(&scope->names, hashes[hashed % LOOKAHEAD]);
        }

        fp_blob name = name_of(scope, id);
        uint32_t hash = hashes[id % LOOKAHEAD];

        if (name.size == 0)
            continue;
        if (find_hashed(scope, hash, name) != FP_NONE)
            return fp_fail(scope->reader->error, FP_ERR_INVALID_GRAPH,
                           "the value '%.*s' is defined twice; give each value a name of its own",
                           ONNX_SHOW(name));
        FP_TRY(fp_index_add(&scope->scratch, &scope->names, hash, id));
    }
    return FP_OK;
}

fp_status fp_onnx_define_value(onnx_scope *scope, fp_blob name, fp_role role, const fp_type *type,
                               uint32_t *id)
{
    FP_TRY(fp_onnx_add_value(scope, name, role, type, id));
    return fp_onnx_index_values(scope, *id);
}

bool fp_onnx_is_visible(const onnx_scope *scope, fp_blob name)
{
    while (fp_onnx_find_value(scope, name) == FP_NONE) {
        if (!scope->owner)
            return false;
        scope = scope->owner->scope;
    }
    return true;
}

/* Which of the node's inputs supplies `value` to its bodies. They share one for each value. */
static fp_status supply(onnx_node *node, uint32_t value, uint32_t *slot)
{
    fp_probe probe = {.hash = fp_keyed_hash(&value, sizeof value)};
    uint32_t position;

    do
        position = fp_index_next(&node->captured_index, &probe);
    while (position != FP_NONE && node->captured.items[position] != value);
    if (position == FP_NONE) {
        position = node->captured.count;
        FP_TRY(FP_PUSH(&node->scratch, &node->captured, value));
        FP_TRY(fp_index_add(&node->scratch, &node->captured_index, probe.hash, position));
    }
    *slot = node->operands.count + position;
    return FP_OK;
}

static fp_status capture(onnx_scope *scope, fp_blob name, uint32_t *id)
{
    fp_capture link;

    FP_TRY(fp_onnx_use_value(scope->owner->scope, name, id));
    if (*id == FP_NONE)
        return FP_OK;
    FP_TRY(supply(scope->owner, *id, &link.slot));
    FP_TRY(fp_onnx_define_value(scope, name, FP_ROLE_CAPTURE, NULL, id));
    link.tensor = *id;
    return FP_PUSH(&scope->reader->model->arena, &scope->graph->captures, link);
}

fp_status fp_onnx_use_value(onnx_scope *scope, fp_blob name, uint32_t *id)
{
    const fp_tensor *tensors = scope->graph->tensors.items;
    uint32_t guess = scope->next_stored;

    /* Weights tend to be stored in the order of their use. */
    if (guess < scope->graph->tensors.count && name.size > 0 &&
        fp_blob_is(name, tensors[guess].name))
        *id = guess;
    else
        *id = fp_onnx_find_value(scope, name);
    if (*id != FP_NONE && tensors[*id].role == FP_ROLE_WEIGHT)
        scope->next_stored = *id + 1;
    if (*id < scope->arguments.count && scope->arguments.items[*id] == FP_NONE) {
        *id = FP_NONE;
        return FP_OK;
    }
    if (*id != FP_NONE || name.size == 0)
        return FP_OK;
    if (scope->owner && fp_onnx_is_visible(scope->owner->scope, name))
        return capture(scope, name, id);
    return fp_onnx_define_value(scope, name, FP_ROLE_RESULT, NULL, id);
}
