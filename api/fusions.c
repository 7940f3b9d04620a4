/* A plan as numbers and ids. */
#include "api/call.h"
#include "api/kernels.h"
#include "backends/onnxruntime/forms/form.h"
#include "formats/text/fragment.h"
#include "fusion/custom/kind.h"
#include "report/plan.h"

enum { PS_PER_NS = 1000 };

static fp_estimate estimate_of(fp_price price)
{
    return (fp_estimate){price.flops, price.bytes_moved, price.overhead_ns};
}

static double nanoseconds(uint64_t picoseconds)
{
    return (double)picoseconds / PS_PER_NS;
}

static fp_totals totals_of(const fp_fusion_plan *plan, const fp_plan_total *total)
{
    fp_totals totals = {estimate_of(total->price), nanoseconds(total->price.time_ps),
                        total->kernels, total->uncounted};

    if (!fp_as_count(plan->canonical.model->exprs, total->peak_bytes, &totals.peak_bytes))
        totals.peak_bytes = 0;
    return totals;
}

fp_status fp_plan_get_summary(const fp_plan *plan, fp_plan_summary *summary, fp_error *error)
{
    FP_NEED(plan, error);
    FP_NEED(summary, error);

    const fp_fusion_plan *made = &plan->fusion;
    fp_plan_summary own = {
        .before = totals_of(made, &made->before),
        .baseline = totals_of(made, &made->baseline),
        .after = totals_of(made, &made->after),
        .lower_bound_ns = nanoseconds(made->lower_bound_ps),
        .fusion_count = made->fusions.count,
        .overruled_types = plan->source->graph->stale_hints,
    };

    return fp_copy_result(&own, sizeof own, summary, error);
}

typedef struct {
    const fp_model *source;
    const fp_canonical *canonical;
    fp_arena *arena;
} describer;

static const uint64_t *list_nodes(const describer *d, fp_ids nodes, size_t *count)
{
    fp_id_vec positions = {0};

    (void)fp_original_nodes(d->canonical, nodes, d->arena, &positions);

    uint64_t *ids = FP_NEW(d->arena, uint64_t, positions.count);

    for (*count = 0; ids && *count < positions.count; ++*count)
        ids[*count] = d->source->is_built ? d->source->node_ids[positions.items[*count]]
                                          : positions.items[*count];
    return ids;
}

/* Leaves out those that canonicalising made. Within a registered kind, where the position of a
 * value has a meaning, one that is not among `needed` keeps its place as FP_NO_VALUE. */
static const fp_value *list_values(const describer *d, fp_ids tensors, const fp_ids *needed,
                                   size_t *count)
{
    fp_value *values = FP_NEW(d->arena, fp_value, tensors.count);

    for (uint32_t i = 0; values && i < tensors.count; i++) {
        uint32_t tensor = tensors.items[i];
        bool is_listed = tensor < d->source->graph->tensors.count &&
                         (!needed || fp_find_id(*needed, tensor) != FP_NONE);

        if (is_listed || needed)
            values[(*count)++] = is_listed ? tensor : FP_NO_VALUE;
    }
    return values;
}

static const char *const *list_sizes(const describer *d, const fp_expr *sizes, int count)
{
    const char **spelled = FP_NEW(d->arena, const char *, count);

    for (int i = 0; spelled && i < count; i++) {
        fp_text text = {d->arena};

        fp_expr_print(d->canonical->model->exprs, sizes[i], FP_SPELL_PYTHON, &text);
        spelled[i] = fp_text_string(&text);
    }
    return spelled;
}

static fp_status list_views(const describer *d, const fp_fused_node *fused, fp_fusion *fusion)
{
    const char **texts = FP_NEW(d->arena, const char *, fused->node.input_count + 1);
    const fp_strided_view **views =
        FP_NEW(d->arena, const fp_strided_view *, fused->node.input_count + 1);

    FP_TRY_ALLOC(texts && views);
    for (uint32_t i = 0; i <= fused->node.input_count; i++) {
        const fp_type *type = fused->types[i];
        fp_text text = {d->arena};

        if (!type)
            continue;

        fp_strided_view view = {(size_t)type->rank, list_sizes(d, type->dims, type->rank),
                                type->has_strides ? list_sizes(d, type->strides, type->rank)
                                                  : NULL};

        FP_TRY(fp_write_type_text(d->canonical->model, type, &text));
        texts[i] = fp_text_string(&text);
        views[i] = fp_arena_copy(d->arena, &view, 1, sizeof view);
    }
    fusion->op_views = texts;
    fusion->op_strided_views = views;
    return FP_OK;
}

static fp_param param_of(const fp_field *field, const void *params)
{
    static const int64_t flags[] = {0, 1};
    const void *own = (const char *)params + field->offset;
    const fp_ints *integers = own;
    const fp_reals *floats = own;

    switch (field->type) {
    case FP_FIELD_INT:
        return (fp_param){field->name, .integers = own, .count = 1};
    case FP_FIELD_FLAG:
        return (fp_param){field->name, .integers = &flags[*(const bool *)own], .count = 1};
    case FP_FIELD_REAL:
        return (fp_param){field->name, .floats = own, 1};
    case FP_FIELD_INTS:
        return (fp_param){field->name, .integers = integers->items, .count = integers->count, true};
    case FP_FIELD_REALS:
        return (fp_param){field->name, .floats = floats->items, floats->count, true};
    case FP_FIELD_DTYPE:
        return (fp_param){field->name, fp_dtype_name(*(const fp_dtype *)own)};
    case FP_FIELD_OP:
        return (fp_param){field->name, fp_ops[*(const fp_op *)own].name};
    case FP_FIELD_ENUM:
        return (fp_param){field->name, field->words[*(const int *)own]};
    default:
        return (fp_param){field->name, *(const char *const *)own};
    }
}

static fp_status name_op(const describer *d, const fp_fused_node *fused, fp_fusion *fusion)
{
    const fp_node *node = &fused->node;
    const fp_schema *schema = fp_ops[node->op].schema;
    fp_param *params = FP_NEW(d->arena, fp_param, schema->field_count);
    fp_text text = {d->arena};

    FP_TRY_ALLOC(params);
    for (uint32_t slot = 0; slot < node->operand_count; slot++)
        if (node->inputs[slot] != FP_NONE && node->inputs[slot] >= d->source->graph->tensors.count)
            return FP_OK;
    if (node->params)
        fp_write_params_text(node->op, node->params, &text);
    for (size_t i = 0; node->params && i < schema->field_count; i++)
        if (!fp_field_is_default(&schema->fields[i], node->params))
            params[fusion->op_param_count++] = param_of(&schema->fields[i], node->params);
    fusion->op = fp_ops[node->op].name;
    fusion->params = fp_text_string(&text);
    fusion->op_params = params;
    fusion->op_operands = node->inputs;
    fusion->op_operand_count = node->operand_count;
    return fused->types ? list_views(d, fused, fusion) : FP_OK;
}

/* All but its prices and its kernel. */
static fp_status describe(const describer *d, const fp_candidate *candidate, fp_ids operands,
                          fp_ids results, fp_fusion *fusion)
{
    const fp_proposal *proposal = candidate->proposal;
    const fp_custom_match *custom = proposal ? proposal->custom : NULL;

    *fusion = (fp_fusion){sizeof *fusion, candidate->kind};
    fusion->nodes = list_nodes(d, fp_members(candidate), &fusion->node_count);
    fusion->recomputed = list_nodes(d, fp_copies(candidate), &fusion->recomputed_count);
    if (!d->source->is_built)
        return fp_arena_status(d->arena);
    fusion->operands = list_values(d, custom ? custom->operands : operands,
                                   custom ? &custom->operands : NULL, &fusion->operand_count);
    fusion->results = list_values(d, custom ? custom->results : results, custom ? &results : NULL,
                                  &fusion->result_count);
    if (proposal && proposal->node_count == 1 && fusion->result_count == 1 &&
        !fp_is_generated(candidate))
        FP_TRY(name_op(d, proposal->nodes, fusion));
    return fp_arena_status(d->arena);
}

fp_status fp_ask_framework(const fp_form_query *query, fp_refusal *refusal,
                           const fp_proposal **written)
{
    const fp_plan *plan = query->context;

    if (!fp_target_writes(query->target, FP_WRITES_FUNCTION))
        FP_TRY(fp_check_form(query, refusal, written));
    if (refusal->reason != FP_ACCEPTED)
        return FP_OK;

    fp_arena scratch = fp_arena_make(&plan->model->arena.allocator);
    fp_fusion fusion;
    fp_status status = describe(&(describer){plan->source, query->canonical, &scratch},
                                query->candidate, query->operands, query->results, &fusion);

    if (status == FP_OK && !plan->can_run(plan->context, &fusion))
        *refusal = FP_REFUSE(UNSUPPORTED, FP_NONE, "the framework has no operator that does this");
    fp_arena_free(&scratch);
    return status;
}

static fp_status describe_chosen(const fp_plan *plan, size_t index, fp_error *error)
{
    const fp_candidate *chosen = &plan->fusion.candidates[plan->fusion.fusions.items[index]];
    fp_price parts = fp_candidate_parts(&plan->fusion, chosen);
    describer d = {plan->source, &plan->fusion.canonical, &plan->model->arena};
    fp_boundary boundary = {0};
    fp_fusion fusion;

    if (plan->source->is_built)
        FP_TRY(fp_candidate_boundary(&plan->fusion, chosen, d.arena, &boundary));
    FP_TRY(describe(&d, chosen, FP_IDS(boundary.inputs), FP_IDS(boundary.outputs), &fusion));
    fusion.parts = estimate_of(parts);
    fusion.fused = estimate_of(chosen->fused);
    fusion.parts_ns = nanoseconds(parts.time_ps);
    fusion.fused_ns = nanoseconds(chosen->fused.time_ps);
    if (plan->source->is_built && fp_is_generated(chosen))
        FP_TRY(fp_describe_function(plan, index, NULL, &fusion, error));
    plan->described[index] = fp_arena_copy(d.arena, &fusion, 1, sizeof fusion);
    return plan->described[index] ? FP_OK : FP_ERR_NOMEM;
}

fp_status fp_plan_get_fusion(const fp_plan *plan, size_t index, fp_fusion *fusion, fp_error *error)
{
    FP_NEED(plan, error);
    FP_NEED(fusion, error);
    if (index >= plan->fusion.fusions.count)
        return fp_fail(error, FP_ERR_ARGUMENT, "there is no fusion %zu: the plan has %u", index,
                       plan->fusion.fusions.count);
    if (!plan->described[index])
        FP_TRY(fp_finish(describe_chosen(plan, index, error), error));
    return fp_copy_result(plan->described[index], sizeof *fusion, fusion, error);
}
