/* Rotary embeddings. The kernel turns each pair (a, b) of a row into (a c - b s, b c + a s), with
 * one entry of each table for the pair. Pairs are a row's halves, or its neighbours (L23). */
#include "fusion/patterns/rope/part.h"
#include "fusion/patterns/rope/table.h"

enum {
    /* x cos + concat(-b, a) sin, with tables as wide as x */
    SUM = FP_ROOT,
    STRAIGHT,
    CROSSED,
    X,
    TURNED,
    SWAPPED,
    LOW,
    HIGH,
    /* concat(a cos - b sin, b cos + a sin), with tables half as wide */
    JOINED,
    FIRST_VIEW,
    SECOND_VIEW,
    FIRST,
    SECOND,
    A_COS,
    B_SIN,
    B_COS,
    A_SIN,
    A,
    B,
    /* concat(rope(the start of x), the rest of x) */
    WHOLE,
    ROTATED_VIEW,
    ROTATED,
    REST,
    /* All of them */
    COS,
    SIN,
};

static const fp_rule rules[] = {
    FP_RULE(SUM, ADD, CROSSED, STRAIGHT),
    FP_RULE(CROSSED, MUL, TURNED, SIN),
    FP_RULE(STRAIGHT, MUL, X, COS),
    FP_ALIAS(TURNED, SWAPPED),
    FP_RULE(TURNED, RESHAPE, SWAPPED),
    FP_RULE(SWAPPED, CONCAT, LOW, HIGH),

    FP_RULE(JOINED, CONCAT, FIRST_VIEW, SECOND_VIEW),
    FP_ALIAS(FIRST_VIEW, FIRST),
    FP_RULE(FIRST_VIEW, RESHAPE, FIRST),
    FP_ALIAS(SECOND_VIEW, SECOND),
    FP_RULE(SECOND_VIEW, RESHAPE, SECOND),
    FP_RULE(FIRST, SUB, A_COS, B_SIN),
    FP_RULE(SECOND, ADD, B_COS, A_SIN),
    FP_RULE(A_COS, MUL, A, COS),
    FP_RULE(B_SIN, MUL, B, SIN),
    FP_RULE(B_COS, MUL, B, COS),
    FP_RULE(A_SIN, MUL, A, SIN),

    FP_RULE(WHOLE, CONCAT, ROTATED_VIEW, REST),
    FP_ALIAS(ROTATED_VIEW, ROTATED),
    FP_RULE(ROTATED_VIEW, RESHAPE, ROTATED),
    FP_RULE(ROTATED, ROPE, FP_ANY),
};

static bool joins_two_rows(const fp_match *m, const fp_node *concat)
{
    int rank = fp_output(m->graph, concat, 0)->type->rank;

    return concat->operand_count == 2 && rank > 0 &&
           fp_resolve_axis(((const fp_axis_params *)concat->params)->axis, rank) == rank - 1;
}

/* That `concat` puts its operands back where the parts a and b came from. */
static fp_refusal check_pairing(const fp_match *m, const fp_part *a, const fp_part *b,
                                const fp_node *concat)
{
    bool interleaved = a->step == 2;
    int64_t run = interleaved ? 1 : a->count;

    if (a->width != 2 * a->count || b->width != a->width || b->count != a->count ||
        b->step != a->step || a->step > 2)
        return FP_REFUSE(ROPE, a->source, "is not cut into two halves, nor into pairs");
    if (a->start != 0 || b->start != run)
        return FP_REFUSE(ROPE, concat->outputs[0], "has the two values of each pair swapped");
    if (!joins_two_rows(m, concat) ||
        fp_width_of(m->x, fp_input(m->graph, concat, 0)->type) != run ||
        fp_width_of(m->x, fp_input(m->graph, concat, 1)->type) != run)
        return FP_REFUSE(ROPE, concat->outputs[0], "is joined with another pairing than was cut");
    return FP_ACCEPT;
}

static fp_sketch *sketch_rope(fp_match *m, const fp_part *a, const fp_type *rows)
{
    fp_sketch *sketch = FP_SKETCH(m, ROPE, a->source, m->values[COS], m->values[SIN]);
    fp_type dense = fp_tensor_type(rows->dtype, rows->rank, rows->dims);

    dense.dims[dense.rank - 1] = fp_int(m->x, a->width);
    sketch->params.rope_params.interleaved = a->step == 2;
    sketch->result_type = fp_intern_type(m->model, &dense);
    if (!fp_same_shape(&dense, fp_tensor_at(m, a->source)->type))
        sketch->types[0] = sketch->result_type;
    return sketch;
}

static fp_refusal check_tables(const fp_match *m, int64_t width)
{
    if (fp_width_of(m->x, fp_role_type(m, COS)) != width)
        return FP_REFUSE(ROPE, m->values[COS], "is not as wide as what it rotates");
    if (!fp_same_shape(fp_role_type(m, SIN), fp_role_type(m, COS)))
        return FP_REFUSE(ROPE, m->values[SIN], "does not have the positions of the cosines");
    return FP_ACCEPT;
}

/* ---- x cos + turn(x) sin --------------------------------------------------------------------- */

/* Takes in a negation that makes `*tensor`, and steps back over it. */
static bool take_negation(fp_match *m, uint32_t *tensor)
{
    const fp_node *neg = fp_made_by(m, *tensor, FP_OP_NEG);
    const fp_node *mul = fp_made_by(m, *tensor, FP_OP_MUL);
    uint32_t slot = mul && fp_input(m->graph, mul, 0)->stage != FP_STAGE_DATA;

    if (!neg && (!mul || fp_elements(m->x, fp_input(m->graph, mul, !slot)->type) != FP_ONE ||
                 fp_check_exactly(m, mul->inputs[!slot], -1).reason != FP_ACCEPTED))
        return false;
    fp_include_node(m, neg ? neg : mul);
    *tensor = (neg ? neg : mul)->inputs[slot];
    return true;
}

static bool take_signed_part(fp_match *m, int role, fp_part *part, bool *negated)
{
    uint32_t tensor = fp_take_view(m, m->values[role]);

    *negated = take_negation(m, &tensor);
    return fp_take_part(m, tensor, part);
}

/* The first entry of each pair. */
static const fp_type *half_of(fp_match *m, int role, bool interleaved)
{
    fp_type half = *fp_role_type(m, role);
    int last = half.rank - 1;

    for (int axis = 0; !half.has_strides && axis <= last; axis++)
        half.strides[axis] = fp_dims_product(m->x, &half, axis + 1, half.rank);
    half.has_strides = true;
    half.dims[last] = fp_floordiv(m->x, half.dims[last], FP_SMALL(2));
    half.strides[last] = fp_scale(m->x, interleaved ? 2 : 1, half.strides[last]);
    return fp_intern_type(m->model, &half);
}

static fp_refusal guard_sum(fp_match *m)
{
    const fp_type *x = fp_role_type(m, X);
    bool negates_low, negates_high;
    fp_part a, b;

    if (!take_signed_part(m, LOW, &b, &negates_low) ||
        !take_signed_part(m, HIGH, &a, &negates_high) || a.source != b.source ||
        (a.source != m->values[X] && a.source != fp_take_view(m, m->values[X])))
        return FP_IGNORE;
    if (!negates_low || negates_high)
        return FP_REFUSE(ROPE, m->values[SWAPPED], "does not negate just its first part");
    FP_REQUIRE(check_pairing(m, &a, &b, m->nodes[SWAPPED]));
    if (fp_width_of(m->x, x) != a.width)
        return FP_REFUSE(ROPE, m->values[X], "has other rows than those that are turned");
    FP_REQUIRE(fp_check_same_shape(m, m->values[TURNED], x));
    FP_REQUIRE(fp_check_same_shape(m, m->values[SUM], x));
    FP_REQUIRE(check_tables(m, a.width));

    fp_sketch *sketch = sketch_rope(m, &a, x);

    for (int role = COS; role <= SIN; role++) {
        if (!fp_proves_paired(m, m->values[role], a.step == 2))
            return FP_REFUSE(ROPE, m->values[role],
                             "is not proven to have one entry for both values of a pair");
        sketch->types[1 + role - COS] = half_of(m, role, a.step == 2);
    }
    return FP_ACCEPT;
}

/* ---- concat(a cos - b sin, b cos + a sin) ---------------------------------------------------- */

static fp_refusal guard_joined(fp_match *m)
{
    const fp_type *half = fp_role_type(m, A);
    fp_part a, b;

    if (!fp_take_part(m, m->values[A], &a) || !fp_take_part(m, m->values[B], &b) ||
        a.source != b.source)
        return FP_IGNORE;
    FP_REQUIRE(check_pairing(m, &a, &b, m->nodes[JOINED]));
    if (fp_width_of(m->x, half) != a.count)
        return FP_REFUSE(ROPE, m->values[A], "has other rows than those that it was cut from");
    FP_REQUIRE(fp_check_same_shape(m, m->values[B], half));
    FP_REQUIRE(fp_check_same_shape(m, m->values[FIRST], half));
    FP_REQUIRE(check_tables(m, a.count));
    sketch_rope(m, &a, half);
    return FP_ACCEPT;
}

/* ---- Partial rotation ------------------------------------------------------------------------ */

static fp_refusal guard_partial(fp_match *m)
{
    const fp_rope_params *inner = m->nodes[ROTATED]->params;
    fp_part start, rest;

    if (!m->nested[ROTATED] || inner->rotary_embedding_dim != 0 ||
        !joins_two_rows(m, m->nodes[WHOLE]) ||
        !fp_take_part(m, m->nodes[ROTATED]->inputs[0], &start) ||
        !fp_take_part(m, m->values[REST], &rest) || start.source != rest.source)
        return FP_IGNORE;

    fp_sketch *sketch = fp_sketch_from(m, ROTATED);

    if (start.start != 0 || start.step != 1 || rest.step != 1 || rest.start != start.count ||
        start.count + rest.count != start.width ||
        fp_width_of(m->x, sketch->result_type) != start.count)
        return FP_REFUSE(ROPE, m->values[REST], "is not all that follows the rotated values");
    FP_REQUIRE(fp_check_same_shape(m, m->values[ROTATED_VIEW], sketch->result_type));
    FP_REQUIRE(fp_check_same_shape(m, m->values[WHOLE], fp_tensor_at(m, start.source)->type));
    fp_set_operand(sketch, 0, start.source);
    sketch->params.rope_params.rotary_embedding_dim = start.count;
    sketch->result_type = NULL;
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_rope = {"rope", FP_RULES(rules), SUM, guard_sum};
const fp_pattern fp_pattern_joined_rope = {"rope", FP_RULES(rules), JOINED, guard_joined};
const fp_pattern fp_pattern_partial_rope = {"rope", FP_RULES(rules), WHOLE, guard_partial};
