/* What a framework's pattern says and rules cannot: params, constants and types. Anything that the
 * pattern does not allow is refused, since its kernel would compute something else. */
#include "fusion/custom/kind.h"

#include <math.h>
#include <string.h>

#include "fusion/guard.h"

/* Whether the two are one axis of the node's first operand, counted from either end. */
static bool is_same_axis(const fp_match *m, const fp_node *node, int64_t a, int64_t b)
{
    const fp_tensor *operand = fp_input(m->graph, node, 0);
    int rank = operand ? operand->type->rank : FP_RANK_UNKNOWN;

    return rank == fp_output(m->graph, node, 0)->type->rank && fp_resolve_axis(a, rank) >= 0 &&
           fp_resolve_axis(a, rank) == fp_resolve_axis(b, rank);
}

/* Params are interned, so the pattern's are compared by address once they spell an axis and a real
 * as the node does. */
static bool has_params(const fp_match *m, const fp_node *node, const void *wanted)
{
    const fp_schema *schema = fp_ops[node->op].schema;
    fp_any_params respelled;

    if (node->params == wanted)
        return true;
    memcpy(&respelled, wanted, schema->size);
    for (size_t i = 0; i < schema->field_count; i++) {
        const fp_field *field = &schema->fields[i];
        const void *found = &FP_FIELD_OF(const char, field, node->params);
        void *own = &FP_FIELD_OF(char, field, &respelled);

        if (field->type == FP_FIELD_REAL &&
            fp_dtype_round(FP_DTYPE_F32, *(double *)own) ==
                fp_dtype_round(FP_DTYPE_F32, *(const double *)found))
            *(double *)own = *(const double *)found;
        if (field->type == FP_FIELD_INT && strcmp(field->name, "axis") == 0 &&
            is_same_axis(m, node, *(int64_t *)own, *(const int64_t *)found))
            *(int64_t *)own = *(const int64_t *)found;
    }
    return fp_intern_params(m->model, node->op, &respelled) == node->params;
}

static fp_refusal check_axes(const fp_match *m, const fp_node *node, fp_reals listed)
{
    int rank = fp_input(m->graph, node, 0)->type->rank;
    fp_axes found, wanted = 0;

    FP_REQUIRE(fp_read_axes(m, node, &found));
    for (size_t i = 0; i < listed.count; i++) {
        bool is_small = fabs(listed.items[i]) <= FP_MAX_RANK;
        int axis = is_small ? fp_resolve_axis((int64_t)listed.items[i], rank) : -1;

        wanted |= 1U << (axis < 0 ? FP_MAX_RANK : axis);
    }
    return found == wanted
               ? FP_ACCEPT
               : FP_REFUSE(AXES, node->outputs[0], "reduces other axes than the pattern");
}

/* One number, which adds no axis to what it meets. */
static fp_refusal check_number(fp_match *m, const fp_node *node, uint32_t tensor, double number)
{
    const fp_type *type = fp_tensor_at(m, tensor)->type;
    int widest = 0;

    FP_REQUIRE(number == floor(number) ? fp_check_exactly(m, tensor, number)
                                       : fp_check_roughly(m, tensor, number));
    for (uint32_t slot = 0; fp_op_is(node->op, FP_TRAIT_MAP) && slot < node->operand_count;
         slot++) {
        const fp_tensor *other = fp_input(m->graph, node, slot);

        if (other && node->inputs[slot] != tensor && other->type->rank > widest)
            widest = other->type->rank;
    }
    if (fp_elements(m->x, type) != FP_ONE || type->rank > widest)
        return FP_REFUSE(BROADCAST, tensor, "has more axes or elements than the pattern's number");
    return FP_ACCEPT;
}

static fp_refusal check_list(fp_match *m, uint32_t tensor, fp_reals numbers)
{
    const fp_tensor *list = fp_tensor_at(m, tensor);
    bool same = list->type->rank == 1 && list->type->dims[0] == fp_count(m->x, numbers.count);
    double value;

    if (list->stage == FP_STAGE_DATA)
        return fp_read_constant(m, tensor, &value);
    for (size_t i = 0; same && i < numbers.count; i++)
        same = fp_known_element(m->x, list, i, &value) &&
               value == fp_dtype_round(list->type->dtype, numbers.items[i]);
    if (!same)
        return FP_REFUSE(CONSTANT, tensor, "is not the list that the pattern has there");
    fp_absorb(m, tensor);
    return FP_ACCEPT;
}

static fp_refusal check_literals(fp_match *m, const fp_custom_kind *kind, const fp_rule *rule)
{
    const fp_node *node = m->nodes[rule->role];

    for (uint32_t slot = 0; slot < FP_MAX_RULE_OPERANDS; slot++) {
        const fp_role_demand *demand = &kind->demands[rule->operands[slot]];
        uint32_t tensor = m->values[rule->operands[slot]];

        if (!demand->is_literal)
            continue;
        if (slot == 1 && fp_op_is(node->op, FP_TRAIT_REDUCE) && demand->numbers.count > 0)
            FP_REQUIRE(check_axes(m, node, demand->numbers));
        else if (demand->rank == 0)
            FP_REQUIRE(check_number(m, node, tensor, demand->numbers.items[0]));
        else
            FP_REQUIRE(check_list(m, tensor, demand->numbers));
    }
    return FP_ACCEPT;
}

static fp_refusal check_node(fp_match *m, const fp_custom_kind *kind, const fp_rule *rule)
{
    const fp_role_demand *demand = &kind->demands[rule->role];
    const fp_node *node = m->nodes[rule->role];
    uint32_t result = m->values[rule->role];

    /* A fusion that takes its operands through views is more than the op that the pattern names. */
    if (m->nested[rule->role] && m->nested[rule->role]->types)
        return FP_IGNORE;
    if (!has_params(m, node, demand->params))
        return node->op == FP_OP_OPAQUE
                   ? FP_IGNORE
                   : FP_REFUSE(OPSET_SEMANTICS, result, "has other parameters than the pattern");
    for (uint32_t slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] != FP_NONE &&
            (slot >= demand->operand_count || rule->operands[slot] == FP_ANY))
            return FP_REFUSE(OPERAND, node->inputs[slot], "is an operand that the pattern lacks");
    return check_literals(m, kind, rule);
}

static fp_refusal check_type(const fp_match *m, uint32_t tensor, const fp_role_demand *demand,
                             fp_expr *shared)
{
    const fp_tensor *value = fp_tensor_at(m, tensor);
    const fp_type *type = value->type;

    if (demand->is_weight && value->role == FP_ROLE_OVERRIDABLE)
        return FP_REFUSE(OVERRIDABLE, tensor, "is also a graph input, so its value may change");
    if (demand->is_weight && value->stage != FP_STAGE_CONSTANT)
        return FP_REFUSE(CONSTANT, tensor, "is computed where the pattern has a weight");
    if (demand->dtype != FP_DTYPE_UNKNOWN && demand->dtype != type->dtype)
        return FP_REFUSE(DTYPE, tensor, "has another dtype than the pattern declares");
    if (demand->rank != FP_RANK_UNKNOWN && demand->rank != type->rank)
        return FP_REFUSE(RANK, tensor, "has another rank than the pattern declares");
    for (int i = 0; i < demand->rank; i++) {
        fp_size_demand size = demand->sizes[i];

        if (size.rule == FP_SHARED_SIZE && shared[size.value] == FP_UNKNOWN)
            shared[size.value] = type->dims[i];
        if (size.rule != FP_ANY_SIZE &&
            !fp_proves_equal(type->dims[i], size.rule == FP_SHARED_SIZE
                                                ? shared[size.value]
                                                : fp_count(m->x, size.value)))
            return FP_REFUSE(UNPROVEN_DIM, tensor, "does not provably have the pattern's sizes");
    }
    return FP_ACCEPT;
}

static fp_ids tensors_of(const fp_match *m, fp_ids roles)
{
    uint32_t *tensors = fp_new_ids(&m->model->arena, roles.count);

    for (uint32_t i = 0; tensors && i < roles.count; i++)
        tensors[i] = m->values[roles.items[i]];
    return (fp_ids){tensors, tensors ? roles.count : 0};
}

fp_refusal fp_check_custom_match(fp_match *m)
{
    const fp_custom_kind *kind = (const fp_custom_kind *)m->pattern;
    fp_expr shared[FP_MAX_SHARED_SIZES] = {FP_UNKNOWN};

    for (size_t i = 0; i < kind->pattern.rule_count; i++)
        FP_REQUIRE(check_node(m, kind, &kind->pattern.rules[i]));
    for (uint32_t role = FP_ROOT; role < kind->role_end; role++)
        if (!kind->demands[role].is_literal)
            FP_REQUIRE(check_type(m, m->values[role], &kind->demands[role], shared));
    for (uint32_t i = 0; i < kind->operands.count; i++) {
        uint32_t operand = m->values[kind->operands.items[i]];

        if (fp_find_id((fp_ids){m->members, m->counts.members},
                       fp_tensor_at(m, operand)->producer) != FP_NONE)
            return FP_REFUSE(OPERAND, operand, "is both an operand and an inner value");
    }
    for (uint32_t i = 1; i < kind->results.count; i++)
        fp_keep(m, m->values[kind->results.items[i]]);

    fp_custom_match found = {kind, tensors_of(m, kind->operands), tensors_of(m, kind->results)};

    m->custom = fp_arena_copy(&m->model->arena, &found, 1, sizeof found);
    if (m->model->arena.failed)
        return FP_IGNORE;

    const char *objection = kind->guard ? kind->guard(kind->context, m, &found) : NULL;

    return objection ? FP_REFUSE(GUARD, FP_NONE, objection) : FP_ACCEPT;
}
