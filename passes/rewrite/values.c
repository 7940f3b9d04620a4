/* Finds or makes the value of one of the user's tensors.
 *
 * Constants and sizes are made when first needed, so unused ones go. The user's own arithmetic on
 * sizes is kept wherever the tensors that it reads still exist. */
#include "passes/rewrite/rewriter.h"

static fp_status remember(fp_rewriter *r, fp_scope *scope, uint32_t *table, uint32_t original,
                          uint32_t id)
{
    table[original] = id;
    return scope == &r->body ? FP_PUSH(r->scratch, &scope->touched, original) : FP_OK;
}

static fp_status add_like(fp_rewriter *r, fp_scope *scope, uint32_t original, fp_role role,
                          uint32_t *id)
{
    fp_tensor like = r->source->tensors.items[original];

    FP_TRY(fp_add_tensor(r->model, scope->graph, "", role, NULL, id));
    like.role = (uint8_t)role;
    like.producer = FP_NONE;
    like.scope = 0;
    /* Inference gives a body's input its type, and a weight has to state its own. */
    if (scope == &r->body && role == FP_ROLE_INPUT)
        like.declared = NULL;
    else if (role == FP_ROLE_WEIGHT)
        like.declared = fp_stored_type(&like);
    like.hides_strides = false;
    scope->graph->tensors.items[*id] = like;
    return FP_OK;
}

fp_status fp_declare(fp_rewriter *r, fp_scope *scope, uint32_t original, fp_role role, uint32_t *id)
{
    FP_TRY(add_like(r, scope, original, role, id));

    /* An alias keeps the name, and a view that was copied ahead of its turn gives it back. */
    uint32_t renamed = scope->aliases[original] != FP_NONE ? *id : scope->made[original];

    if (renamed != FP_NONE) {
        const char *name = fp_fresh_name(r, "view");

        FP_TRY_ALLOC(name);
        scope->graph->tensors.items[renamed].name = name;
        scope->graph->tensors.items[renamed].declared = NULL;
    }
    return remember(r, scope, scope->made, original, *id);
}

static bool is_folded(const fp_rewriter *r, uint32_t original)
{
    return fp_is_folded(&r->canonical->tensors.items[original]);
}

/* Whether it is made, or can be without a kernel. */
static bool is_at_hand(const fp_rewriter *r, uint32_t original)
{
    while (r->current->made[original] == FP_NONE && !is_folded(r, original)) {
        if (fp_captured(r->source, original) == FP_NONE)
            return false;
        original = fp_merged(r, fp_captured(r->source, original));
    }
    return true;
}

/* A view keeps its operand's elements, even where its own sizes are symbolic. */
static bool has_fixed_shape(const fp_rewriter *r, const fp_type *type)
{
    int64_t size;

    for (int axis = 0; axis < type->rank; axis++)
        if (!fp_as_int(r->x, type->dims[axis], &size))
            return false;
    return fp_has_shape(type);
}

static bool has_numbers(const fp_rewriter *r, const fp_tensor *tensor)
{
    const fp_values *values = tensor->values;
    fp_dtype dtype = tensor->type->dtype;
    int64_t number;

    if (!values || values->count == 0 || !has_fixed_shape(r, tensor->type))
        return false;
    if (fp_dtype_is_float(dtype))
        return values->reals && fp_dtype_bits(dtype) >= 16;
    for (uint32_t i = 0; i < values->count; i++)
        if (!values->ints || !fp_as_int(r->x, values->ints[i], &number))
            return false;
    return fp_dtype_is_integral(dtype) && fp_dtype_bits(dtype) >= 8;
}

/* The first operand that has yet to be made, or FP_NONE. `lost` when one cannot be. */
static uint32_t missing_operand(const fp_rewriter *r, const fp_node *node, bool *lost)
{
    uint32_t missing = FP_NONE;

    for (uint32_t i = node->input_count; i-- > 0;) {
        uint32_t operand = node->inputs[i] == FP_NONE ? FP_NONE : fp_merged(r, node->inputs[i]);

        if (operand == FP_NONE || r->current->made[operand] != FP_NONE)
            continue;
        missing = operand;
        *lost |= !is_at_hand(r, operand);
    }
    return missing;
}

static fp_status fold_into_weight(fp_rewriter *r, uint32_t original)
{
    uint32_t id;

    FP_TRY(fp_declare(r, r->current, original, FP_ROLE_WEIGHT, &id));

    fp_tensor *weight = &r->current->graph->tensors.items[id];

    weight->stage = FP_STAGE_CONSTANT;
    weight->type = weight->declared = fp_proven(weight)->type;
    weight->values = fp_proven(weight)->values;
    /* Not every runtime takes a stored tensor as an output. */
    if (r->is_output[original])
        weight->name = fp_fresh_name(r, "folded");
    return weight->name ? FP_OK : FP_ERR_NOMEM;
}

/* Makes a constant, a size or a capture, unless `*first` has to be made before it. */
static fp_status make_folded(fp_rewriter *r, uint32_t original, uint32_t *first)
{
    const fp_tensor *tensor = &r->source->tensors.items[original];
    bool lost = false;
    uint32_t id;

    if (fp_captured(r->source, original) != FP_NONE)
        return fp_capture_original(r, original, &id);
    if (tensor->role != FP_ROLE_RESULT)
        return fp_declare(r, r->current, original, tensor->role, &id);

    const fp_node *node = &r->source->nodes.items[tensor->producer];
    const fp_tensor *proven = fp_proven(tensor);
    const fp_values *values = proven->values;
    uint32_t missing = missing_operand(r, node, &lost);
    /* A runtime may run a misfit, and yet refuse to load it once it can see the numbers. */
    bool may_fold = node->output_count == 1 && !r->source->has_misfit && !tensor->is_replaceable &&
                    tensor->stage != FP_STAGE_DATA;

    if (has_numbers(r, proven) && node->op != FP_OP_CONSTANT && (may_fold || lost))
        return fold_into_weight(r, original);
    if (lost && values && (values->ints || values->count == 0))
        return fp_emit_sizes(r, proven->type, values->ints, values->count,
                             &r->current->made[original]);
    if (lost)
        return fp_fail(r->error, FP_ERR_UNSUPPORTED,
                       "cannot recompute '%s' without '%s', which is fused away; --ban that node",
                       tensor->name, r->source->tensors.items[missing].name);
    *first = missing;
    return missing == FP_NONE ? fp_copy_original(r, r->current, tensor->producer, (fp_ids){0})
                              : FP_OK;
}

static fp_status need_in_current(fp_rewriter *r, uint32_t original, uint32_t *id)
{
    uint32_t bottom = r->stack.count;

    if (r->source->tensors.items[original].scope != r->current->id)
        return fp_borrow_input(r, original, id);
    if (!is_at_hand(r, original))
        return fp_fail(r->error, FP_ERR_INTERNAL, "'%s' is needed before its kernel has run",
                       r->source->tensors.items[original].name);
    FP_TRY(FP_PUSH(r->scratch, &r->stack, original));
    while (r->stack.count > bottom) {
        uint32_t top = r->stack.items[r->stack.count - 1], first = FP_NONE;

        if (r->current->made[top] != FP_NONE)
            r->stack.count--;
        else
            FP_TRY(make_folded(r, top, &first));
        if (first != FP_NONE)
            FP_TRY(FP_PUSH(r->scratch, &r->stack, first));
    }
    *id = r->current->made[original];
    return FP_OK;
}

/* Whether a size follows from the shape of a tensor that the fusion has made. Each node on the way
 * takes a step from the budget, which bounds the recursion. */
static bool follows_from_body(const fp_rewriter *r, uint32_t original, int *budget)
{
    const fp_tensor *tensor = &r->source->tensors.items[original];
    uint32_t made = r->body.made[original];

    if (made != FP_NONE)
        return r->body.graph->tensors.items[made].producer != FP_NONE;
    if (tensor->stage != FP_STAGE_SIZE || tensor->producer == FP_NONE || !is_folded(r, original) ||
        r->current->made[original] != FP_NONE || has_numbers(r, fp_proven(tensor)) || --*budget < 0)
        return false;

    const fp_node *node = &r->source->nodes.items[tensor->producer];
    bool follows = false, is_plain = node->output_count == 1 && fp_body_count(node) == 0;

    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t operand = node->inputs[i] == FP_NONE ? FP_NONE : fp_merged(r, node->inputs[i]);

        if (operand == FP_NONE)
            continue;
        is_plain &= node->input_count == 1 || is_folded(r, operand);
        follows |= follows_from_body(r, operand, budget);
    }
    return follows && is_plain;
}

/* A generated kernel knows such a size from its operands' shapes, which it checks. So only the
 * original nodes need it, and the runtime is spared its arithmetic. */
static bool belongs_in_body(const fp_rewriter *r, uint32_t original)
{
    int budget = 64;

    return r->body.is_generated && follows_from_body(r, original, &budget) && budget >= 0;
}

fp_status fp_need(fp_rewriter *r, fp_scope *scope, uint32_t original, uint32_t *id)
{
    uint32_t argument;

    *id = FP_NONE;
    if (original == FP_NONE)
        return FP_OK;
    original = fp_merged(r, original);
    if (scope == r->current)
        return need_in_current(r, original, id);
    *id = scope->made[original];
    if (*id != FP_NONE)
        return FP_OK;
    if (r->source->tensors.items[original].role == FP_ROLE_LITERAL)
        return fp_declare(r, scope, original, FP_ROLE_LITERAL, id);
    if (belongs_in_body(r, original)) {
        FP_TRY(
            fp_copy_original(r, scope, r->source->tensors.items[original].producer, (fp_ids){0}));
        *id = scope->made[original];
        return FP_OK;
    }
    FP_TRY(need_in_current(r, original, &argument));
    FP_TRY(FP_PUSH(r->scratch, &scope->arguments, argument));
    return fp_declare(r, scope, original, FP_ROLE_INPUT, id);
}

fp_status fp_pass_to_body(fp_rewriter *r, uint32_t argument, uint32_t *id)
{
    const fp_tensor *outer = &r->current->graph->tensors.items[argument];

    FP_TRY(FP_PUSH(r->scratch, &r->body.arguments, argument));
    FP_TRY(fp_add_tensor(r->model, r->body.graph, outer->name, FP_ROLE_INPUT, NULL, id));
    r->body.graph->tensors.items[*id].type = outer->type;
    return FP_OK;
}

fp_status fp_need_by_name(fp_rewriter *r, fp_scope *scope, uint32_t original, uint32_t *id)
{
    uint32_t value;

    /* Where two captures were merged, the graph around them still has both names. */
    if (fp_captured(r->source, original) != FP_NONE && scope == r->current) {
        *id = scope->made[original];
        return *id == FP_NONE ? fp_capture_original(r, original, id) : FP_OK;
    }
    FP_TRY(fp_need(r, scope, original, &value));

    /* One that was merged away is still made, if its node was copied for another result. */
    uint32_t own = scope->made[original] == FP_NONE ? value : scope->made[original];

    *id = scope->graph->tensors.items[own].name == r->source->tensors.items[original].name
              ? own
              : scope->aliases[original];
    if (*id != FP_NONE)
        return FP_OK;
    FP_TRY(add_like(r, scope, original, FP_ROLE_RESULT, id));
    FP_TRY(remember(r, scope, scope->aliases, original, *id));

    fp_node_spec identity = {FP_OP_IDENTITY, .operands = {&value, 1}, .outputs = {id, 1}};

    return fp_add_node(r->model, scope->graph, &identity, r->error);
}
