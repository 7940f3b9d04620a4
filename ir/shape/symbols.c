/* Symbols for the sizes that only running the model can tell.
 *
 * Facts and bound sizes outlive a pass, so a name must mean the same size every time. It therefore
 * depends on the graph's structure alone, and never on which other symbols were needed. */
#include <stdio.h>
#include <string.h>

#include "ir/shape/walk.h"

enum { SUFFIX_SIZE = 24, MAX_TRACE_STEPS = 32 };

/* Leaves room for an ordinal and a suffix. */
enum { MAX_STEM_LENGTH = FP_MAX_SYMBOL_LENGTH - 2 * SUFFIX_SIZE };

typedef struct {
    fp_pool names;
    fp_id_vec holders;
} name_census;

static fp_blob stem_of(const fp_tensor *tensor)
{
    const char *name = tensor->name[0] ? tensor->name : "value";
    size_t length = strnlen(name, MAX_STEM_LENGTH);

    /* Not inside a character. */
    while (length > 0 && (name[length] & 0xC0) == 0x80)
        length--;
    return (fp_blob){name, length};
}

static fp_status count_name(fp_walk *walk, name_census *census, const fp_tensor *tensor)
{
    fp_arena *arena = &walk->scratch;
    fp_blob stem = stem_of(tensor);
    uint32_t name = fp_pool_intern(arena, &census->names, stem.bytes, stem.size);

    FP_TRY(fp_arena_status(arena));
    FP_TRY(FP_EXTEND(arena, &census->holders, (size_t)name + 1));
    if (++census->holders.items[name] == 1)
        return FP_OK;

    uint32_t id = fp_pool_intern(arena, &walk->namesakes, &tensor, sizeof tensor);

    FP_TRY(fp_arena_status(arena));
    FP_TRY(FP_EXTEND(arena, &walk->ordinals, (size_t)id + 1));
    walk->ordinals.items[id] = census->holders.items[name];
    return FP_OK;
}

static fp_status count_names(fp_walk *walk, name_census *census, const fp_graph *graph)
{
    for (uint32_t i = 0; i < graph->tensors.count; i++)
        if (graph->tensors.items[i].role != FP_ROLE_LITERAL)
            FP_TRY(count_name(walk, census, &graph->tensors.items[i]));
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        for (uint32_t i = 0; i < fp_body_count(&graph->nodes.items[n]); i++)
            FP_TRY(count_names(walk, census, graph->nodes.items[n].extra->bodies[i]));
    return FP_OK;
}

/* Bodies reuse names, and a graph built through the API need not have any. */
static uint32_t ordinal_of(fp_site *s, const fp_tensor *tensor)
{
    fp_walk *walk = s->walk;

    if (!walk->names_counted)
        walk->names_counted = count_names(walk, &(name_census){0}, s->model->graph) == FP_OK;

    uint32_t id = fp_pool_find(&walk->namesakes, &tensor, sizeof tensor);

    return id < walk->ordinals.count ? walk->ordinals.items[id] : 1;
}

static fp_expr make_symbol(fp_site *s, const fp_tensor *tensor, const char *suffix,
                           fp_symbol_origin origin)
{
    fp_text name = {.arena = &s->walk->scratch};

    if (name.arena->failed)
        return FP_UNKNOWN;

    uint32_t ordinal = ordinal_of(s, tensor);
    fp_blob stem = stem_of(tensor);

    fp_text_append(&name, stem.bytes, stem.size);
    if (ordinal > 1)
        fp_text_format(&name, "#%u", ordinal);
    fp_text_format(&name, "_%s", suffix);
    while (fp_text_status(&name) == FP_OK && fp_spend(s->x, name.length / 4)) {
        fp_expr symbol = fp_symbol(s->x, fp_text_string(&name), origin);
        uint32_t index = fp_as_symbol(s->x, symbol);

        if (index == FP_NONE || fp_symbol_at(s->x, index)->origin == origin)
            return fp_substitute(s->x, &s->model->facts, symbol);
        fp_text_add(&name, "_"); /* the model uses that name for another size */
    }
    return FP_UNKNOWN;
}

fp_expr fp_tensor_symbol(fp_site *s, const fp_tensor *tensor, const char *suffix)
{
    return make_symbol(s, tensor, suffix, FP_SYMBOL_DATA);
}

static fp_expr size_symbol(fp_site *s, const fp_tensor *tensor, int axis, fp_symbol_origin origin)
{
    char suffix[SUFFIX_SIZE];

    snprintf(suffix, sizeof suffix, "dim%d", axis);
    return make_symbol(s, tensor, suffix, origin);
}

fp_expr fp_data_size(fp_site *s, uint32_t slot, int axis)
{
    const fp_tensor *result = fp_result(s, slot);

    return result ? size_symbol(s, result, axis, FP_SYMBOL_DATA) : FP_UNKNOWN;
}

static bool lacks_a_size(const fp_type *type)
{
    if (type->container != FP_TENSOR)
        return type->container == FP_SEQUENCE && type->length == FP_UNKNOWN;
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] == FP_UNKNOWN)
            return true;
    return false;
}

void fp_name_sizes(fp_site *s, fp_tensor *tensor, fp_symbol_origin origin)
{
    if (!lacks_a_size(tensor->type))
        return;

    fp_type type = *tensor->type;

    /* The items of a sequence may differ, so one symbol cannot stand for a size of them all. */
    if (type.container == FP_SEQUENCE)
        type.length = make_symbol(s, tensor, "length", origin);
    for (int i = 0; type.container == FP_TENSOR && i < type.rank; i++)
        if (type.dims[i] == FP_UNKNOWN)
            type.dims[i] = size_symbol(s, tensor, i, origin);
    tensor->type = fp_intern_type(s->model, &type);
}

typedef struct {
    const fp_tensor *tensor;
    int64_t index;
} place;

static bool count_of(const fp_site *s, const fp_tensor *tensor, int64_t *count)
{
    return tensor && fp_as_int(s->x, fp_elements(s->x, tensor->type), count);
}

static place before_concat(const fp_site *s, const fp_node *node, int64_t index)
{
    int64_t count;

    for (uint32_t i = 0; i < node->operand_count && i < FP_MAX_VALUES; i++) {
        const fp_tensor *part = fp_input(s->graph, node, i);

        if (!count_of(s, part, &count) || part->type->rank != 1)
            break;
        if (index < count)
            return (place){part, index};
        index -= count;
    }
    return (place){0};
}

static bool holds_any_size(fp_dtype dtype)
{
    return dtype == FP_DTYPE_I64 || dtype == FP_DTYPE_I32;
}

/* Where the element was copied from; no tensor when it was computed. */
static place place_before(const fp_site *s, place at)
{
    if (at.tensor->producer == FP_NONE)
        return (place){0};

    const fp_node *node = &s->graph->nodes.items[at.tensor->producer];
    const fp_tensor *source = fp_input(s->graph, node, 0);
    int64_t count, index;

    if (node->op == FP_OP_CONCAT)
        return before_concat(s, node, at.index);
    if (!count_of(s, source, &count))
        return (place){0};
    if (fp_op_is(node->op, FP_TRAIT_VIEW) ||
        (node->op == FP_OP_CAST && holds_any_size(source->type->dtype) &&
         holds_any_size(at.tensor->type->dtype)))
        return (place){source, at.index};
    if (node->op == FP_OP_INDEX_SELECT && source->type->rank == 1 &&
        fp_known_int(s->x, fp_input(s->graph, node, 1), &index) && index >= -count && index < count)
        return (place){source, index < 0 ? index + count : index};
    return (place){0};
}

static fp_expr element_symbol(fp_site *s, place at)
{
    char suffix[SUFFIX_SIZE] = "value";
    int64_t count;

    for (int step = 0; step < MAX_TRACE_STEPS; step++) {
        place before = place_before(s, at);

        if (!before.tensor)
            break;
        at = before;
    }
    if (!count_of(s, at.tensor, &count) || count != 1)
        snprintf(suffix, sizeof suffix, "value%d", (int)at.index);
    return fp_tensor_symbol(s, at.tensor, suffix);
}

fp_expr fp_annotated_size(fp_site *s, int axis)
{
    fp_tensor *result = fp_result(s, 0);
    fp_expr hint = result && result->declared ? fp_dim(result->declared, axis) : FP_UNKNOWN;

    /* A symbol of the annotation's own says no more than one of ours. */
    if (!result || !fp_is_known(hint) || fp_depends_on_data(s->x, hint) || !fp_may_assume(s))
        return FP_UNKNOWN;
    result->is_hinted = !s->model->is_vouched_for;
    return fp_substitute(s->x, &s->model->facts, hint);
}

fp_expr fp_open_size(fp_site *s, int axis)
{
    fp_expr hint = fp_annotated_size(s, axis);

    return fp_is_known(hint) ? hint : fp_data_size(s, 0, axis);
}

fp_expr fp_in_size(fp_site *s, uint32_t slot, int index, int axis)
{
    const fp_tensor *operand = fp_input(s->graph, s->node, slot);
    fp_expr value = fp_in_value(s, slot, index);

    if (value != FP_UNKNOWN || !operand)
        return value;
    value = fp_annotated_size(s, axis);
    return fp_is_known(value) ? value : element_symbol(s, (place){operand, index});
}
