#include "fusion/guard.h"

#include <math.h>
#include <string.h>

const fp_node *fp_made_by(const fp_match *m, uint32_t tensor, fp_op op)
{
    uint32_t producer = tensor == FP_NONE ? FP_NONE : fp_tensor_at(m, tensor)->producer;

    if (producer == FP_NONE || m->graph->nodes.items[producer].op != op)
        return NULL;
    return &m->graph->nodes.items[producer];
}

static void add_once(fp_match *m, uint32_t *ids, uint32_t *count, size_t capacity, uint32_t id)
{
    if (fp_find_id((fp_ids){ids, *count}, id) != FP_NONE)
        return;
    if (*count == capacity)
        m->overflowed = true;
    else
        ids[(*count)++] = id;
}

void fp_include(fp_match *m, uint32_t node)
{
    add_once(m, m->members, &m->counts.members, FP_COUNT_OF(m->members), node);
}

void fp_absorb(fp_match *m, uint32_t tensor)
{
    add_once(m, m->absorbed, &m->counts.absorbed, FP_COUNT_OF(m->absorbed), tensor);
}

void fp_keep(fp_match *m, uint32_t tensor)
{
    add_once(m, m->kept, &m->counts.kept, FP_COUNT_OF(m->kept), tensor);
}

void fp_set_operand(fp_sketch *sketch, uint32_t slot, uint32_t tensor)
{
    if (tensor == FP_NONE && slot >= sketch->operand_count)
        return;
    while (sketch->operand_count <= slot)
        sketch->operands[sketch->operand_count++] = FP_NONE;
    sketch->operands[slot] = tensor;
    sketch->types[slot] = NULL;
}

void fp_set_vector_operand(fp_match *m, fp_sketch *sketch, uint32_t slot, uint32_t tensor)
{
    const fp_type *type = fp_tensor_at(m, tensor)->type;
    fp_expr elements = fp_elements(m->x, type);
    fp_type vector = fp_tensor_type(type->dtype, 1, &elements);

    fp_set_operand(sketch, slot, tensor);
    sketch->types[slot] = fp_intern_type(m->model, &vector);
}

fp_sketch *fp_sketch_node(fp_match *m, fp_op op, const uint32_t *operands, uint32_t count)
{
    fp_sketch *sketch = &m->sketches[m->sketch_count++];

    *sketch = (fp_sketch){.op = op, .params = fp_default_params(op)};
    for (uint32_t slot = 0; slot < count && slot < FP_MAX_FUSED_OPERANDS; slot++)
        fp_set_operand(sketch, slot, operands[slot]);
    return sketch;
}

fp_sketch *fp_sketch_from(fp_match *m, int role)
{
    const fp_node *node = m->nodes[role];
    const fp_type *const *types = m->nested[role] ? m->nested[role]->types : NULL;
    fp_sketch *sketch = fp_sketch_node(m, node->op, node->inputs, node->operand_count);

    if (node->params)
        memcpy(&sketch->params, node->params, fp_ops[node->op].schema->size);
    for (uint32_t slot = 0; types && slot < sketch->operand_count; slot++)
        sketch->types[slot] = types[slot];
    /* The root may be a view of this node's result. */
    sketch->result_type =
        types && types[node->operand_count] ? types[node->operand_count] : fp_role_type(m, role);
    return sketch;
}

bool fp_passes(fp_match *m, const fp_tensor *tensor, fp_element_test *test, uint64_t argument)
{
    const uint64_t trial[] = {(uintptr_t)tensor, (uintptr_t)test, argument};

    if (tensor->values || !tensor->payload)
        return test(m->x, tensor, argument);
    if (fp_pool_find(&m->passed, trial, sizeof trial) != FP_NONE)
        return true;
    if (fp_pool_find(&m->failed, trial, sizeof trial) != FP_NONE)
        return false;

    bool passes = test(m->x, tensor, argument);

    /* A failed allocation marks the arena, which the planner reports. */
    fp_pool_intern(&m->model->arena, passes ? &m->passed : &m->failed, trial, sizeof trial);
    return passes;
}

static bool is_one_number(fp_exprs *x, const fp_tensor *tensor, uint64_t unused)
{
    (void)unused;
    return fp_known_splat(x, tensor, &(double){0});
}

bool fp_is_splat(fp_match *m, uint32_t tensor, double *value)
{
    return fp_passes(m, fp_tensor_at(m, tensor), is_one_number, 0) &&
           fp_known_element(m->x, fp_tensor_at(m, tensor), 0, value);
}

fp_refusal fp_read_constant(fp_match *m, uint32_t tensor, double *value)
{
    const fp_tensor *constant = fp_tensor_at(m, tensor);

    if (constant->role == FP_ROLE_OVERRIDABLE)
        return FP_REFUSE(OVERRIDABLE, tensor, "is also a graph input, so its value may change");
    if (constant->stage == FP_STAGE_DATA)
        return FP_IGNORE;
    if (!fp_is_splat(m, tensor, value))
        return FP_REFUSE(CONSTANT, tensor, "is not one known number");
    fp_absorb(m, tensor);
    return FP_ACCEPT;
}

static fp_refusal check_value(fp_match *m, uint32_t tensor, double expected, double tolerance)
{
    double value;

    FP_REQUIRE(fp_read_constant(m, tensor, &value));
    if (value == fp_dtype_round(fp_tensor_at(m, tensor)->type->dtype, expected) ||
        fabs(value - expected) <= tolerance * fabs(expected))
        return FP_ACCEPT;
    return FP_REFUSE(CONSTANT, tensor, "is not the number that the pattern has there");
}

fp_refusal fp_check_exactly(fp_match *m, uint32_t tensor, double expected)
{
    return check_value(m, tensor, expected, 0);
}

fp_refusal fp_check_roughly(fp_match *m, uint32_t tensor, double expected)
{
    return check_value(m, tensor, expected, 1e-5);
}

static fp_refusal read_bound(fp_match *m, uint32_t tensor, double *bound)
{
    if (tensor == FP_NONE)
        return FP_ACCEPT;

    fp_refusal refusal = fp_read_constant(m, tensor, bound);

    if (refusal.reason == FP_ACCEPTED || refusal.reason == FP_REJECT_OVERRIDABLE)
        return refusal;
    return FP_REFUSE(CLIP_BOUNDS, tensor, "is a bound that is not a constant");
}

fp_refusal fp_read_activation(fp_match *m, int role, fp_op *activation, fp_reals *numbers)
{
    const fp_node *node = m->nodes[role];
    const fp_schema *schema = fp_ops[node->op].schema;

    *activation = node->op;
    *numbers = (fp_reals){m->reals, schema->field_count};
    for (size_t i = 0; i < schema->field_count; i++)
        m->reals[i] = FP_FIELD_OF(const double, &schema->fields[i], node->params);
    if (node->op != FP_OP_CLAMP)
        return node->operand_count == 1 ? FP_ACCEPT : FP_IGNORE;
    numbers->count = 2;
    m->reals[0] = -INFINITY;
    m->reals[1] = INFINITY;
    FP_REQUIRE(read_bound(m, fp_operand(node, 1), &m->reals[0]));
    return read_bound(m, fp_operand(node, 2), &m->reals[1]);
}

fp_refusal fp_check_known_shape(const fp_match *m, uint32_t tensor)
{
    if (fp_has_shape(fp_tensor_at(m, tensor)->type))
        return FP_ACCEPT;
    return FP_REFUSE(UNPROVEN_DIM, tensor, "has a size that is not known");
}

/* Two sizes that differ as expressions may yet be equal at run time, unless both are numbers. */
static fp_refusal size_mismatch(const fp_match *m, uint32_t tensor, fp_expr size, fp_expr expected)
{
    int64_t number;

    if (size == FP_ONE || expected == FP_ONE ||
        (fp_as_int(m->x, size, &number) && fp_as_int(m->x, expected, &number)))
        return FP_REFUSE(BROADCAST, tensor, "does not lie on the axes that the kernel expects");
    return FP_REFUSE(UNPROVEN_DIM, tensor,
                     "has a size that is not provably the one it meets: either may be 1");
}

fp_refusal fp_check_same_shape(const fp_match *m, uint32_t tensor, const fp_type *expected)
{
    const fp_type *type = fp_tensor_at(m, tensor)->type;

    FP_REQUIRE(fp_check_known_shape(m, tensor));
    if (type->rank != expected->rank)
        return FP_REFUSE(BROADCAST, tensor, "has another rank than the kernel would give it");
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] != expected->dims[i])
            return size_mismatch(m, tensor, type->dims[i], expected->dims[i]);
    return FP_ACCEPT;
}

fp_refusal fp_check_lies_along(const fp_match *m, uint32_t tensor, const fp_type *whole,
                               fp_axes axes)
{
    const fp_type *type = fp_tensor_at(m, tensor)->type;

    FP_REQUIRE(fp_check_known_shape(m, tensor));
    if (type->rank > whole->rank)
        return FP_REFUSE(BROADCAST, tensor, "has more axes than what it is applied to");
    for (int i = 0; i < type->rank; i++) {
        int axis = whole->rank - type->rank + i;
        fp_expr expected = axes >> axis & 1 ? whole->dims[axis] : FP_ONE;

        if (type->dims[i] != FP_ONE && type->dims[i] != expected)
            return size_mismatch(m, tensor, type->dims[i], expected);
    }
    return FP_ACCEPT;
}

fp_refusal fp_check_maps_floats(const fp_match *m, uint32_t tensor)
{
    const fp_type *type = fp_tensor_at(m, tensor)->type;
    const fp_node *root = &m->graph->nodes.items[m->members[0]];

    if (!fp_dtype_is_float(type->dtype))
        return FP_IGNORE;
    if (fp_output(m->graph, root, 0)->type->dtype != type->dtype)
        return FP_REFUSE(CAST, root->outputs[0], "has another dtype than the kernel's input");
    FP_REQUIRE(fp_check_known_shape(m, tensor));
    for (uint32_t i = 0; i < m->counts.absorbed; i++)
        FP_REQUIRE(fp_check_lies_along(m, m->absorbed[i], type, fp_axes_from(0, type->rank)));
    return FP_ACCEPT;
}

fp_refusal fp_read_axes(const fp_match *m, const fp_node *node, fp_axes *axes)
{
    FP_REQUIRE(fp_check_known_shape(m, node->inputs[0]));
    if (!fp_reduced_axes(m->x, m->graph, node, axes))
        return FP_REFUSE(OPSET_SEMANTICS, node->outputs[0], "reduces axes that are not constant");
    if (*axes == 0)
        return FP_REFUSE(OPSET_SEMANTICS, node->outputs[0], "reduces no axis at all");
    return FP_ACCEPT;
}
