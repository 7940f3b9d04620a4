#include <inttypes.h>
#include <string.h>

#include "api/call.h"
#include "formats/text/fragment.h"
#include "formats/text/syntax.h"
#include "ir/build.h"
#include "ir/verify.h"

/* A value's id is its tensor's. */
struct fp_builder {
    fp_fragment_reader reader; /* its model is the draft, whose arena holds the builder */
    fp_arena scratch;
    fp_pool value_names;
    /* The framework's node ids, numbered as they are first mentioned. An ordering edge holds such a
     * number until the graph is finished, since its node may come later. */
    fp_pool mentions;
    fp_id_vec node_of;         /* by mention: the node's position plus one, or 0 */
    FP_VEC(uint64_t) node_ids; /* by position */
    FP_VEC(const char *) remarks;
    fp_id_vec after;
    bool finished;
};

_Static_assert(FP_NO_VALUE == FP_NONE, "lists of values are used as lists of tensors");

fp_status fp_builder_create(const fp_allocator *allocator, fp_builder **builder, fp_error *error)
{
    FP_NEED(builder, error);

    fp_model *draft = fp_model_create(allocator);
    fp_builder *b = *builder = draft ? FP_NEW(&draft->arena, fp_builder, 1) : NULL;

    if (!b) {
        fp_model_release(draft);
        return fp_finish(FP_ERR_NOMEM, error);
    }
    /* Each call's work is bounded by its arguments. The finished copy has a meter of its own. */
    fp_set_meter(draft->exprs, NULL);
    b->scratch = fp_arena_make(allocator);
    b->reader.model = draft;
    b->reader.scratch = &b->scratch;
    return FP_OK;
}

void fp_builder_free(fp_builder *builder)
{
    if (!builder)
        return;
    fp_arena_free(&builder->scratch);
    fp_model_release(builder->reader.model);
}

static fp_status check_open(const fp_builder *b, fp_error *error)
{
    if (b->finished)
        return fp_fail(error, FP_ERR_ARGUMENT, "the builder is finished; create another");
    return fp_finish(b->scratch.failed ? FP_ERR_NOMEM : fp_arena_status(&b->reader.model->arena),
                     error);
}

/* Says which field of a spec a failure is in. */
static fp_status in_field(const char *field, fp_status status, fp_error *error)
{
    if (status != FP_OK && status != FP_ERR_NOMEM)
        fp_error_prefix(error, "`%s`", field);
    return status;
}

/* Out of memory, NULL, and the arena is marked. */
static const char *keep_string(fp_builder *b, const char *string)
{
    return string ? fp_arena_string(&b->reader.model->arena, string, strlen(string)) : NULL;
}

/* ---- Values ---------------------------------------------------------------------------------- */

static fp_status check_value(const fp_builder *b, const fp_value_spec *spec, fp_error *error)
{
    bool is_stored = spec->kind == FP_VALUE_WEIGHT || spec->kind == FP_VALUE_LITERAL;

    if ((unsigned)spec->kind > FP_VALUE_CHANGED_INPUT)
        return fp_fail(error, FP_ERR_ARGUMENT, "`kind` is no fp_value_kind");
    if (is_stored && !spec->type)
        return fp_fail(error, FP_ERR_ARGUMENT, "a weight or a literal needs a `type`");
    if (!is_stored && (spec->values || spec->bytes))
        return fp_fail(error, FP_ERR_ARGUMENT, "only a weight or a literal has values");
    if (spec->values && spec->bytes)
        return fp_fail(error, FP_ERR_ARGUMENT, "give `values` or `bytes`, not both");
    if (spec->kind == FP_VALUE_LITERAL && (*spec->name || !(spec->values || spec->bytes)))
        return fp_fail(error, FP_ERR_ARGUMENT, "a literal has values and no name; use a weight");
    FP_TRY(fp_check_name(strlen(spec->name), error));
    if (fp_pool_find(&b->value_names, spec->name, strlen(spec->name)) != FP_NONE)
        return fp_fail(error, FP_ERR_INVALID_GRAPH,
                       "the name is taken; give each value a name of its own, or none");
    return FP_OK;
}

static fp_status set_bytes(fp_model *draft, fp_tensor *tensor, const fp_value_spec *spec,
                           fp_error *error)
{
    uint64_t size;

    if (tensor->type->has_strides || tensor->type->container != FP_TENSOR ||
        fp_dtype_class_of(tensor->type->dtype) == FP_CLASS_OTHER ||
        !fp_as_count(draft->exprs, fp_type_bytes(draft->exprs, tensor->type), &size))
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "`bytes` need a dense tensor of real numbers, with numbers for sizes");
    if (size != spec->byte_count)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "the type takes %" PRIu64 " bytes, and `byte_count` is %zu", size,
                       spec->byte_count);
    return fp_set_payload(draft, tensor, (fp_payload){spec->bytes, size});
}

static fp_status fill(fp_builder *b, fp_tensor *tensor, const fp_value_spec *spec, fp_error *error)
{
    if (spec->values)
        return in_field("values", fp_read_values_text(&b->reader, spec->values, tensor, error),
                        error);
    return spec->bytes ? set_bytes(b->reader.model, tensor, spec, error) : FP_OK;
}

static fp_status add_value(fp_builder *b, const fp_value_spec *spec, fp_value *value,
                           fp_error *error)
{
    static const fp_role roles[] = {FP_ROLE_RESULT,  FP_ROLE_INPUT, FP_ROLE_WEIGHT,
                                    FP_ROLE_LITERAL, FP_ROLE_INPUT, FP_ROLE_INPUT};
    fp_model *draft = b->reader.model;
    fp_type type;
    uint32_t id;

    FP_TRY(check_value(b, spec, error));
    if (spec->type)
        FP_TRY(in_field("type", fp_read_type_text(&b->reader, spec->type, &type, error), error));
    FP_TRY(fp_add_tensor(draft, draft->graph, keep_string(b, spec->name), roles[spec->kind],
                         spec->type ? &type : NULL, &id));

    fp_status status = fill(b, &draft->graph->tensors.items[id], spec, error);

    if (status != FP_OK) {
        draft->graph->tensors.count--;
        return status;
    }
    draft->graph->tensors.items[id].is_kept = spec->kind >= FP_VALUE_KEPT_INPUT;
    draft->graph->tensors.items[id].is_changed = spec->kind == FP_VALUE_CHANGED_INPUT;
    if (*spec->name)
        fp_pool_intern(&b->scratch, &b->value_names, spec->name, strlen(spec->name));
    FP_TRY(check_open(b, error));
    *value = id;
    return FP_OK;
}

fp_status fp_builder_add_value(fp_builder *builder, const fp_value_spec *spec, fp_value *value,
                               fp_error *error)
{
    fp_value_spec own;

    FP_NEED(value, error);
    *value = FP_NO_VALUE;
    FP_NEED(builder, error);
    FP_TRY(check_open(builder, error));
    FP_TRY(fp_copy_options(spec, &own, sizeof own, error));
    own.name = own.name ? own.name : "";

    fp_status status = add_value(builder, &own, value, error);

    if (status != FP_OK && *own.name)
        fp_error_prefix(error, "value '%.100s'", own.name);
    return fp_finish(status, error);
}

/* The first `needed` may not be omitted. */
static fp_status check_values(const fp_builder *b, const char *field, const fp_value *values,
                              size_t count, size_t needed, fp_error *error)
{
    if ((count > 0 && !values) || count > INT32_MAX)
        return fp_fail(error, FP_ERR_ARGUMENT, "`%s` is NULL, or its count is wrong", field);
    for (size_t i = 0; i < count; i++)
        if (values[i] >= b->reader.model->graph->tensors.count &&
            (values[i] != FP_NO_VALUE || i < needed))
            return fp_fail(error, FP_ERR_ARGUMENT, "`%s[%zu]` must be a value of this builder",
                           field, i);
    return FP_OK;
}

fp_status fp_builder_add_output(fp_builder *builder, fp_value value, fp_error *error)
{
    FP_NEED(builder, error);
    FP_TRY(check_open(builder, error));

    fp_model *draft = builder->reader.model;

    if (value >= draft->graph->tensors.count ||
        draft->graph->tensors.items[value].role == FP_ROLE_LITERAL)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "an output must be a value of this builder, and no literal");
    return fp_finish(FP_PUSH(&draft->arena, &draft->graph->outputs, value), error);
}

/* ---- Nodes ----------------------------------------------------------------------------------- */

static fp_status mention(fp_builder *b, uint64_t id, uint32_t *number)
{
    *number = fp_pool_intern(&b->scratch, &b->mentions, &id, sizeof id);
    FP_TRY(fp_arena_status(&b->scratch));
    return FP_EXTEND(&b->scratch, &b->node_of, (size_t)*number + 1);
}

static fp_status read_ordering(fp_builder *b, const fp_op_spec *spec, fp_error *error)
{
    if (spec->after_count > 0 && !spec->after)
        return fp_fail(error, FP_ERR_ARGUMENT, "`after` is NULL");
    b->after.count = 0;
    for (size_t i = 0; i < spec->after_count; i++) {
        uint32_t number;

        FP_TRY(mention(b, spec->after[i], &number));
        FP_TRY(FP_PUSH(&b->scratch, &b->after, number));
    }
    return FP_OK;
}

static fp_status check_node(const fp_builder *b, const fp_op_spec *spec, fp_op op, fp_error *error)
{
    if (fp_op_is(op, FP_TRAIT_BODY))
        return fp_fail(error, FP_ERR_UNSUPPORTED,
                       "%s needs a body; add it as `opaque`, or use the text IR", fp_ops[op].name);
    if (spec->flags & ~(uint64_t)FP_IN_PLACE)
        return fp_fail(error, FP_ERR_ARGUMENT, "`flags` has an unknown flag");
    FP_TRY(fp_check_name(spec->name ? strlen(spec->name) : 0, error));
    FP_TRY(fp_check_name(spec->label ? strlen(spec->label) : 0, error));
    FP_TRY(check_values(b, "operands", spec->operands, spec->operand_count, fp_ops[op].min_operands,
                        error));
    if (spec->flags & FP_IN_PLACE && (spec->operand_count == 0 || spec->operands[0] == FP_NO_VALUE))
        return fp_fail(error, FP_ERR_ARGUMENT, "it is in place, but has no operand to overwrite");
    return check_values(b, "results", spec->results, spec->result_count, 0, error);
}

static fp_status add_node(fp_builder *b, const fp_op_spec *spec, fp_error *error)
{
    fp_model *draft = b->reader.model;
    fp_any_params params;
    uint32_t number;
    fp_op op;

    if (!spec->op)
        return fp_fail(error, FP_ERR_ARGUMENT, "`op` is NULL");
    FP_TRY(in_field("op", fp_read_op_text(&b->reader, spec->op, &op, error), error));
    FP_TRY(in_field(
        "params",
        fp_read_params_text(&b->reader, spec->params ? spec->params : "", op, &params, error),
        error));
    FP_TRY(check_node(b, spec, op, error));
    FP_TRY(read_ordering(b, spec, error));
    FP_TRY(mention(b, spec->id, &number));
    if (b->node_of.items[number])
        return fp_fail(error, FP_ERR_INVALID_GRAPH, "the id is taken; give each node its own");

    fp_node_spec node = {
        .op = op,
        .name = keep_string(b, spec->name),
        .label = spec->label ? keep_string(b, spec->label) : fp_default_label(op, &params),
        .params = &params,
        .operands = {spec->operands, (uint32_t)spec->operand_count},
        .outputs = {spec->results, (uint32_t)spec->result_count},
        .after = FP_IDS(b->after),
        .in_place = spec->flags & FP_IN_PLACE,
    };

    FP_TRY(fp_add_node(draft, draft->graph, &node, error));
    b->node_of.items[number] = draft->graph->nodes.count;
    FP_TRY(FP_PUSH(&draft->arena, &b->remarks, spec->remark ? keep_string(b, spec->remark) : NULL));
    return FP_PUSH(&draft->arena, &b->node_ids, spec->id);
}

fp_status fp_builder_add_op(fp_builder *builder, const fp_op_spec *spec, fp_error *error)
{
    fp_op_spec own;

    FP_NEED(builder, error);
    FP_TRY(check_open(builder, error));
    FP_TRY(fp_copy_options(spec, &own, sizeof own, error));

    fp_status status = add_node(builder, &own, error);

    if (status != FP_OK)
        fp_error_prefix(error, "node %" PRIu64, own.id);
    return fp_finish(status, error);
}

/* ---- Finishing ------------------------------------------------------------------------------- */

static fp_status resolve_ordering(const fp_builder *b, fp_model *model, uint32_t position,
                                  fp_error *error)
{
    fp_node *node = &model->graph->nodes.items[position];
    fp_ids mentioned = fp_runs_after(node);
    uint32_t *after = fp_new_ids(&model->arena, mentioned.count);

    node->extra = fp_arena_copy(&model->arena, &(fp_node_extra){.after = {after, mentioned.count}},
                                1, sizeof *node->extra);
    FP_TRY(fp_arena_status(&model->arena));
    for (uint32_t i = 0; i < mentioned.count; i++) {
        uint64_t id;

        after[i] = b->node_of.items[mentioned.items[i]] - 1;
        memcpy(&id, b->mentions.blobs.items[mentioned.items[i]].bytes, sizeof id);
        if (after[i] == FP_NONE)
            return fp_fail(error, FP_ERR_INVALID_GRAPH,
                           "node %" PRIu64 " runs after node %" PRIu64 ", which was never added",
                           b->node_ids.items[position], id);
    }
    return FP_OK;
}

/* "v" and the value's id, so that messages and dumps can point at it. */
static fp_status name_value(const fp_builder *b, fp_model *model, uint32_t id)
{
    const char *name = fp_arena_format(&model->arena, "v%u", id);

    while (name && fp_pool_find(&b->value_names, name, strlen(name)) != FP_NONE)
        name = fp_arena_format(&model->arena, "%s_", name);
    FP_TRY_ALLOC(name);
    model->graph->tensors.items[id].name = name;
    return FP_OK;
}

static fp_status complete(const fp_builder *b, fp_model *model, fp_error *error)
{
    fp_graph *graph = model->graph;

    model->is_built = model->is_vouched_for = true;
    model->node_ids = b->node_ids.items;
    model->remarks = b->remarks.items;
    for (uint32_t t = 0; t < graph->tensors.count; t++)
        if (!*graph->tensors.items[t].name && graph->tensors.items[t].role != FP_ROLE_LITERAL)
            FP_TRY(name_value(b, model, t));
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n].extra)
            FP_TRY(resolve_ordering(b, model, n, error));
    FP_TRY(fp_graph_sort(&model->arena, graph, error));
    return fp_verify(model, error);
}

/* It works on a copy, so that after a failure the draft can be mended. */
fp_status fp_builder_finish(fp_builder *builder, fp_model **model, fp_error *error)
{
    FP_NEED(model, error);
    *model = NULL;
    FP_NEED(builder, error);
    FP_TRY(check_open(builder, error));

    fp_model *copy = fp_model_clone(builder->reader.model);

    FP_TRY(
        fp_finish_model(copy, copy ? complete(builder, copy, error) : FP_ERR_NOMEM, model, error));
    builder->finished = true;
    return FP_OK;
}
