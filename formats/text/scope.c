#include "formats/text/scope.h"

#include <inttypes.h>
#include <string.h>

#include "base/quote.h"
#include "base/suggest.h"
#include "ir/build.h"

static fp_status mention(fp_scanner *s, fp_scope *scope, fp_blob name, const char *at,
                         fp_mention **found)
{
    uint32_t id = fp_pool_intern(s->scratch, &scope->names, name.bytes, name.size);

    if (id == FP_NONE)
        return FP_ERR_NOMEM;
    if (id == scope->mentions.count) {
        const char *kept = fp_arena_string(&s->model->arena, name.bytes, name.size);
        fp_mention first = {.at = at, .captured_by = FP_NONE};

        FP_TRY(fp_add_tensor(s->model, scope->graph, kept, FP_ROLE_RESULT, NULL, &first.tensor));
        FP_TRY(FP_PUSH(s->scratch, &scope->mentions, first));
    }
    *found = &scope->mentions.items[id];
    return FP_OK;
}

static fp_status read_mention(fp_scanner *s, fp_scope *scope, fp_mention **found)
{
    const char *at = fp_scan_position(s);
    fp_blob name;

    FP_TRY(fp_scan_name(s, "the name of a value", &name));
    return mention(s, scope, name, at, found);
}

fp_status fp_scope_use(fp_scanner *s, fp_scope *scope, uint32_t *tensor)
{
    fp_mention *found;

    FP_TRY(read_mention(s, scope, &found));
    *tensor = found->tensor;
    return FP_OK;
}

fp_status fp_scope_define(fp_scanner *s, fp_scope *scope, uint32_t *tensor)
{
    const char *at = fp_scan_position(s);
    fp_mention *found;

    FP_TRY(read_mention(s, scope, &found));

    const char *name = scope->graph->tensors.items[found->tensor].name;

    if (found->is_defined)
        return fp_scan_fail(s, at, FP_ERR_INVALID_GRAPH,
                            "'%s' is defined twice; give each value a name of its own", name);
    if (*at != '"' && fp_is_literal_word(name))
        return fp_scan_fail(s, at, FP_ERR_FORMAT,
                            "as an operand, %s would be a literal; put the name in quotes", name);
    found->is_defined = true;
    *tensor = found->tensor;
    return FP_OK;
}

/* A node's id, `@` and its name, or the name of one of its results. */
typedef struct {
    int64_t id;
    fp_blob name;
    bool names_node;
} node_reference;

static fp_status read_reference(fp_scanner *s, node_reference *reference)
{
    *reference = (node_reference){.id = -1};
    if (fp_is_digit(fp_scan_peek(s)))
        return fp_scan_int(s, &reference->id);
    reference->names_node = fp_scan_accept(s, '@');
    return fp_scan_name(s, "a result, a node's @name or its number", &reference->name);
}

fp_status fp_scope_order(fp_scanner *s, fp_scope *scope)
{
    fp_ordering ordering = {fp_scan_position(s), scope->graph->nodes.count, scope->after.count};
    node_reference reference;

    FP_TRY(read_reference(s, &reference));
    FP_TRY(FP_PUSH(s->scratch, &scope->orderings, ordering));
    return FP_PUSH(s->scratch, &scope->after, FP_NONE);
}

static fp_status index_node_names(fp_arena *scratch, const fp_graph *graph, fp_index *index)
{
    fp_pool seen = {0};

    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const char *name = graph->nodes.items[n].name;
        uint32_t count = seen.blobs.count;

        if (fp_pool_intern(scratch, &seen, name, strlen(name)) == count)
            FP_TRY(fp_index_add(scratch, index, fp_keyed_hash(name, strlen(name)), n));
    }
    return fp_arena_status(scratch);
}

static uint32_t find_node(const fp_scope *scope, const fp_index *node_names,
                          node_reference reference)
{
    const fp_graph *graph = scope->graph;
    fp_blob name = reference.name;
    uint32_t id;

    if (reference.id >= 0)
        return reference.id < graph->nodes.count ? (uint32_t)reference.id : FP_NONE;
    if (!reference.names_node) {
        id = fp_pool_find(&scope->names, name.bytes, name.size);
        return id == FP_NONE ? id : graph->tensors.items[scope->mentions.items[id].tensor].producer;
    }
    for (fp_probe probe = {.hash = fp_keyed_hash(name.bytes, name.size)};
         (id = fp_index_next(node_names, &probe)) != FP_NONE;) {
        const char *candidate = graph->nodes.items[id].name;

        if (strlen(candidate) == name.size && memcmp(candidate, name.bytes, name.size) == 0)
            break;
    }
    return id;
}

static fp_status resolve_orderings(fp_scanner *s, const fp_scope *scope)
{
    fp_index node_names = {0};

    if (scope->orderings.count > 0)
        FP_TRY(index_node_names(s->scratch, scope->graph, &node_names));
    for (uint32_t i = 0; i < scope->orderings.count; i++) {
        fp_ordering ordering = scope->orderings.items[i];
        fp_scanner again = *s;
        node_reference reference;

        again.at = ordering.at;
        FP_TRY(read_reference(&again, &reference));

        fp_blob spelling = {ordering.at, (size_t)(again.at - ordering.at)};
        uint32_t before = find_node(scope, &node_names, reference);

        if (before == FP_NONE)
            return fp_scan_fail(s, ordering.at, FP_ERR_INVALID_GRAPH,
                                "'%.*s' is no node of this graph; name a result, a node's @name or "
                                "its number",
                                FP_WORD(spelling));
        /* The list is this reader's own until it returns. */
        ((uint32_t *)scope->graph->nodes.items[ordering.node].extra->after.items)[ordering.index] =
            before;
    }
    return FP_OK;
}

static fp_status capture(fp_scanner *s, fp_scope *body, uint32_t name)
{
    fp_scope *outer = body->outer;
    fp_mention inner = body->mentions.items[name], *source;

    FP_TRY(mention(s, outer, body->names.blobs.items[name], inner.at, &source));
    if (source->captured_by != outer->graph->nodes.count) {
        source->captured_by = outer->graph->nodes.count;
        source->slot = outer->operands.count + outer->captured.count;
        FP_TRY(FP_PUSH(s->scratch, &outer->captured, source->tensor));
    }
    body->graph->tensors.items[inner.tensor].role = FP_ROLE_CAPTURE;
    return FP_PUSH(&s->model->arena, &body->graph->captures,
                   ((fp_capture){inner.tensor, source->slot}));
}

static fp_status report_undefined(fp_scanner *s, const fp_scope *scope, uint32_t id)
{
    fp_blob name = scope->names.blobs.items[id];
    fp_suggestion suggestion = fp_suggest_for(name.bytes, name.size);

    for (uint32_t i = 0; i < scope->mentions.count; i++)
        if (scope->mentions.items[i].is_defined)
            fp_suggest(&suggestion, scope->names.blobs.items[i].bytes);
    return fp_scan_fail(s, scope->mentions.items[id].at, FP_ERR_INVALID_GRAPH,
                        "nothing defines '%.*s'%s", FP_WORD(name),
                        fp_did_you_mean(&suggestion, "; add it as an input, a weight or a result"));
}

fp_status fp_scope_close(fp_scanner *s, fp_scope *scope)
{
    for (uint32_t i = 0; i < scope->mentions.count; i++)
        if (!scope->mentions.items[i].is_defined)
            FP_TRY(scope->outer ? capture(s, scope, i) : report_undefined(s, scope, i));
    return resolve_orderings(s, scope);
}
