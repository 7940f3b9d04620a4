/* Turns a pattern's graph into rules: each of its values is a role. */
#include "fusion/custom/kind.h"

#include <string.h>

#include "ir/operand.h"

typedef struct {
    fp_model *home;
    const fp_exprs *x; /* the pattern's */
    const fp_graph *graph;
    fp_error *error;
} compiler;

static uint8_t role_of(uint32_t tensor)
{
    return (uint8_t)(FP_ROOT + tensor);
}

static const char *flaw_of(const fp_node *node)
{
    if (node->output_count != 1 || node->outputs[0] == FP_NONE || node->op == FP_OP_SPLIT)
        return "must have exactly one result";
    if (node->in_place || node->extra)
        return "cannot be in place, have a body, or run `after` another";
    if (fp_op_is(node->op, FP_TRAIT_VIEW))
        return "is a view, and planning rewrites those";
    if (node->op != FP_OP_OPAQUE && fp_op_is(node->op, FP_TRAIT_EFFECT | FP_TRAIT_UNMODELLED))
        return "is random, or has attributes that a pattern cannot compare";
    return NULL;
}

static fp_status compile_node(const compiler *c, uint32_t id, fp_rule *rule,
                              fp_role_demand *demands)
{
    const fp_node *node = &c->graph->nodes.items[id];
    const char *title = fp_node_title(c->graph, id), *flaw = flaw_of(node);

    if (flaw)
        return fp_fail(c->error, FP_ERR_UNSUPPORTED, "'%s' (%s) %s; leave it out of the pattern",
                       title, node->label, flaw);
    if (node->operand_count > FP_MAX_RULE_OPERANDS)
        return fp_fail(c->error, FP_ERR_LIMIT, "'%s' has more than the %d operands of a rule",
                       title, FP_MAX_RULE_OPERANDS);
    *rule = (fp_rule){role_of(node->outputs[0]), node->op};
    for (uint32_t i = 0; i < node->operand_count; i++)
        rule->operands[i] = node->inputs[i] == FP_NONE ? FP_ANY : role_of(node->inputs[i]);
    demands[rule->role].params = fp_intern_params(c->home, node->op, node->params);
    demands[rule->role].operand_count = node->operand_count;
    return FP_OK;
}

static fp_status compile_type(const compiler *c, const fp_tensor *tensor, fp_role_demand *demand)
{
    const fp_type *type = tensor->declared ? tensor->declared : &fp_unknown_type;
    fp_size_demand *sizes = FP_NEW(&c->home->arena, fp_size_demand, FP_MAX_RANK);

    FP_TRY_ALLOC(sizes);
    if (type->has_strides || type->container != FP_TENSOR)
        return fp_fail(c->error, FP_ERR_UNSUPPORTED,
                       "'%s' may declare a dtype and sizes only; check the rest in a guard",
                       tensor->name);
    *demand = (fp_role_demand){type->dtype, type->rank, sizes, tensor->role == FP_ROLE_WEIGHT};
    for (int i = 0; i < type->rank; i++) {
        uint32_t symbol = fp_as_symbol(c->x, type->dims[i]);

        if (fp_as_count(c->x, type->dims[i], &sizes[i].value))
            sizes[i].rule = FP_FIXED_SIZE;
        else if (symbol < FP_MAX_SHARED_SIZES)
            sizes[i] = (fp_size_demand){FP_SHARED_SIZE, symbol};
        else if (type->dims[i] != FP_UNKNOWN)
            return fp_fail(c->error, FP_ERR_UNSUPPORTED,
                           "each size of '%s' must be a number, `?` or one of at most %d names",
                           tensor->name, FP_MAX_SHARED_SIZES);
    }
    return FP_OK;
}

static fp_status compile_literal(const compiler *c, const fp_tensor *tensor, fp_role_demand *demand)
{
    uint32_t count = tensor->values ? tensor->values->count : 0;
    double *numbers = FP_NEW(&c->home->arena, double, count);
    bool known = tensor->values && tensor->type->rank <= 1;

    FP_TRY_ALLOC(numbers);
    for (uint32_t i = 0; known && i < count; i++)
        known = fp_known_element(c->x, tensor, i, &numbers[i]);
    if (!known)
        return fp_fail(c->error, FP_ERR_UNSUPPORTED,
                       "a constant in a pattern is a number or a list of at most %d",
                       FP_MAX_VALUES);
    *demand = (fp_role_demand){
        .rank = tensor->type->rank, .is_literal = true, .numbers = {numbers, count}};
    return FP_OK;
}

/* The matcher walks up from the root, so it would never see any other value. */
static fp_status check_leads_to_root(const compiler *c)
{
    const fp_graph *graph = c->graph;
    uint64_t reached = 1ULL << graph->outputs.items[0];

    for (uint32_t i = graph->nodes.count; i-- > 0;) {
        const fp_node *node = &graph->nodes.items[graph->order[i]];

        for (uint32_t slot = 0; reached >> node->outputs[0] & 1 && slot < node->operand_count;
             slot++)
            if (node->inputs[slot] != FP_NONE)
                reached |= 1ULL << node->inputs[slot];
    }
    for (uint32_t t = 0; t < graph->tensors.count; t++)
        if (!(reached >> t & 1) && *graph->tensors.items[t].name)
            return fp_fail(c->error, FP_ERR_ARGUMENT,
                           "'%s' does not lead to the first output; remove it, or list another "
                           "output first",
                           graph->tensors.items[t].name);
    return FP_OK;
}

static fp_status check_outline(const compiler *c)
{
    const fp_graph *graph = c->graph;

    if (graph->nodes.count < 2 || graph->outputs.count == 0)
        return fp_fail(c->error, FP_ERR_ARGUMENT, "a pattern needs two nodes and an `output`");
    if (graph->tensors.count > FP_MAX_ROLES - FP_ROOT || graph->outputs.count > FP_MAX_ROLES)
        return fp_fail(c->error, FP_ERR_LIMIT, "a pattern has at most %d values, literals included",
                       FP_MAX_ROLES - FP_ROOT);
    for (uint32_t i = 0; i < graph->outputs.count; i++)
        if (graph->tensors.items[graph->outputs.items[i]].producer == FP_NONE)
            return fp_fail(c->error, FP_ERR_ARGUMENT, "the output '%s' is not a node's result",
                           graph->tensors.items[graph->outputs.items[i]].name);
    return FP_OK;
}

static fp_status compile_values(const compiler *c, fp_role_demand *demands, fp_custom_kind *kind)
{
    const fp_graph *graph = c->graph;
    fp_id_vec operands = {0}, results = {0};

    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        const fp_tensor *tensor = &graph->tensors.items[t];
        bool is_literal = tensor->role == FP_ROLE_LITERAL || tensor->payload || tensor->values;

        FP_TRY((is_literal ? compile_literal : compile_type)(c, tensor, &demands[role_of(t)]));
        if (!is_literal && tensor->producer == FP_NONE)
            FP_TRY(FP_PUSH(&c->home->arena, &operands, role_of(t)));
    }
    for (uint32_t i = 0; i < graph->outputs.count; i++)
        FP_TRY(FP_PUSH(&c->home->arena, &results, role_of(graph->outputs.items[i])));
    kind->operands = FP_IDS(operands);
    kind->results = FP_IDS(results);
    return FP_OK;
}

fp_status fp_compile_kind(fp_model *home, const char *name, const fp_model *pattern,
                          fp_custom_kind *kind, fp_error *error)
{
    const fp_graph *graph = pattern->graph;
    const compiler c = {home, pattern->exprs, graph, error};

    FP_TRY(check_outline(&c));

    uint32_t role_end = FP_ROOT + graph->tensors.count;
    fp_rule *rules = FP_NEW(&home->arena, fp_rule, graph->nodes.count);
    fp_role_demand *demands = FP_NEW(&home->arena, fp_role_demand, role_end);

    name = fp_arena_string(&home->arena, name, strlen(name));
    FP_TRY(fp_arena_status(&home->arena));
    *kind = (fp_custom_kind){
        .pattern = {.name = name,
                    .rules = rules,
                    .rule_count = graph->nodes.count,
                    .root = role_of(graph->outputs.items[0]),
                    .guard = fp_check_custom_match},
        .demands = demands,
        .role_end = role_end,
    };
    FP_TRY(compile_values(&c, demands, kind));
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        FP_TRY(compile_node(&c, n, &rules[n], demands));
    FP_TRY(check_leads_to_root(&c));
    return fp_arena_status(&home->arena);
}
