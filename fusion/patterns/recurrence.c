#include "fusion/patterns/recurrence.h"

enum { MAX_FACTORS = 3, MAX_STEPS = 32 };

typedef struct {
    const fp_exprs *x;
    const fp_graph *body;
    const fp_type *state;
} reader;

typedef struct {
    fp_factor items[MAX_FACTORS];
    uint32_t count;
} product;

fp_axes fp_long_axes(const fp_type *type)
{
    fp_axes axes = 0;

    for (int i = 0; i < type->rank; i++)
        axes |= (fp_axes)(type->dims[i] != FP_ONE) << i;
    return axes;
}

static const fp_type *type_of(const reader *r, uint32_t tensor)
{
    return r->body->tensors.items[tensor].type;
}

static const fp_node *maker_of(const reader *r, fp_factor factor)
{
    uint32_t producer = r->body->tensors.items[factor.tensor].producer;

    return producer == FP_NONE ? NULL : &r->body->nodes.items[producer];
}

static const fp_node *made_by(const reader *r, fp_factor factor, fp_op op)
{
    const fp_node *node = maker_of(r, factor);

    return node && node->op == op ? node : NULL;
}

/* Whether its sizes, apart from 1s, are those of its axes of the state. */
static bool fits(const reader *r, fp_factor factor)
{
    const fp_type *type = type_of(r, factor.tensor);
    fp_axes left = factor.axes;

    for (int i = 0; i < type->rank; i++) {
        if (type->dims[i] == FP_ONE)
            continue;
        if (!left || type->dims[i] != r->state->dims[__builtin_ctz(left)])
            return false;
        left &= left - 1;
    }
    return fp_has_shape(type) && !left;
}

/* An operand that broadcasts to `result`, which fits. */
static fp_factor operand_of(const reader *r, fp_factor result, uint32_t slot)
{
    fp_factor operand = {maker_of(r, result)->inputs[slot], 0};
    const fp_type *whole = type_of(r, result.tensor), *part = type_of(r, operand.tensor);
    fp_axes left = result.axes;

    for (int i = 0; i < whole->rank; i++) {
        int own = i - (whole->rank - part->rank);

        if (whole->dims[i] == FP_ONE)
            continue;
        if (own >= 0 && part->dims[own] != FP_ONE)
            operand.axes |= left & -left;
        left &= left - 1;
    }
    return operand;
}

/* Splits a value through its Muls and views. False unless that gives exactly `count` factors. */
static bool factorise(const reader *r, fp_factor value, uint32_t count, product *p)
{
    *p = (product){{value}, 1};
    for (uint32_t done = 0, steps = 0; done < p->count; steps++) {
        fp_factor *factor = &p->items[done];
        const fp_node *node = maker_of(r, *factor);

        if (steps == MAX_STEPS || !fits(r, *factor))
            return false;
        if (node && fp_op_is(node->op, FP_TRAIT_VIEW)) {
            factor->tensor = node->inputs[0];
        } else if (node && node->op == FP_OP_MUL) {
            if (p->count == count)
                return false;
            p->items[p->count++] = operand_of(r, *factor, 1);
            *factor = operand_of(r, *factor, 0);
        } else {
            done++;
        }
    }
    return p->count == count;
}

/* Of a product of `known` and one more factor, gives that one. */
static bool cofactor(const reader *r, fp_factor value, fp_factor known, fp_factor *other)
{
    product p;

    if (!factorise(r, value, 2, &p))
        return false;

    int at = p.items[1].tensor == known.tensor;

    *other = p.items[!at];
    return p.items[at].tensor == known.tensor && p.items[at].axes == known.axes;
}

static bool read_terms(const reader *r, fp_factor sum, uint32_t decayed_slot, fp_factor state,
                       fp_recurrence *found)
{
    fp_factor gate;
    product decay, update;

    if (!cofactor(r, operand_of(r, sum, decayed_slot), state, &gate) ||
        !made_by(r, gate, FP_OP_EXP) ||
        !factorise(r, operand_of(r, gate, 0), FP_COUNT_OF(found->decay), &decay) ||
        !factorise(r, operand_of(r, sum, !decayed_slot), FP_COUNT_OF(found->update), &update))
        return false;
    for (uint32_t i = 0; i < decay.count; i++)
        found->decay[i] = decay.items[i];
    for (uint32_t i = 0; i < update.count; i++)
        found->update[i] = update.items[i];
    return true;
}

static bool read_readout(const reader *r, uint32_t result, fp_factor sum, fp_factor *readout)
{
    fp_axes last = 1U << (r->state->rank - 1), reduced;
    product y;

    if (!factorise(r, (fp_factor){result, sum.axes & ~last}, 1, &y))
        return false;

    const fp_node *reduce = made_by(r, y.items[0], FP_OP_REDUCE_SUM);

    return reduce && fp_same_shape(type_of(r, reduce->inputs[0]), r->state) &&
           fp_reduced_axes(r->x, r->body, reduce, &reduced) && reduced == last &&
           cofactor(r, (fp_factor){reduce->inputs[0], sum.axes}, sum, readout);
}

bool fp_read_recurrence(const fp_exprs *x, const fp_graph *body, fp_recurrence_step step,
                        fp_recurrence *found)
{
    reader r = {x, body, body->tensors.items[step.state].type};
    fp_factor state = {step.state, fp_long_axes(r.state)};
    product next;

    if (r.state->rank < 1 || !fp_same_shape(r.state, type_of(&r, step.next)) ||
        !factorise(&r, (fp_factor){step.next, state.axes}, 1, &next))
        return false;

    fp_factor sum = next.items[0];

    return made_by(&r, sum, FP_OP_ADD) &&
           (read_terms(&r, sum, 0, state, found) || read_terms(&r, sum, 1, state, found)) &&
           read_readout(&r, step.result, sum, &found->readout);
}
