#include "fusion/patterns/attention/scores.h"

#include <math.h>

#include "fusion/patterns/attention/product.h"

/* Both operands of a sum may look like scores, so the search has a budget. */
enum { MAX_VISITS = 48 };

fp_refusal fp_check_guarded_softmax(fp_match *m)
{
    const fp_type *scores = fp_role_type(m, FP_SCORES);
    fp_axes axes;

    FP_REQUIRE(fp_read_axes(m, m->nodes[FP_SOFTMAX], &axes));
    if (axes != 1U << (scores->rank - 1))
        return FP_REFUSE(ATTENTION, m->values[FP_SOFTMAX], "is not a softmax over the keys alone");
    if (!fp_has(m, FP_NANS))
        return FP_ACCEPT;
    FP_REQUIRE(fp_check_exactly(m, m->values[FP_NAN_FILL], 0));
    return fp_check_same_shape(m, m->values[FP_GUARDED], scores);
}

/* ---- Finding the steps ----------------------------------------------------------------------- */

uint32_t fp_scaled_slot(const fp_match *m, const fp_node *node)
{
    return node->op == FP_OP_MUL && fp_input(m->graph, node, 0)->stage != FP_STAGE_DATA;
}

/* Which operands may be the scores, the likelier first. Returns their number. */
static int score_slots(const fp_match *m, const fp_node *node, uint32_t slots[2])
{
    uint32_t first = node->op == FP_OP_WHERE;

    slots[0] = 0;
    if (node->op == FP_OP_SUB || node->op == FP_OP_DIV || node->op == FP_OP_TANH ||
        node->op == FP_OP_CAST || node->op == FP_OP_RESHAPE || node->op == FP_OP_MASKED_FILL)
        return 1;
    if (node->op != FP_OP_ADD && node->op != FP_OP_MUL && node->op != FP_OP_WHERE &&
        (node->op != FP_OP_MAXIMUM || node->operand_count != 2))
        return 0;

    const fp_tensor *operand = fp_input(m->graph, node, first);
    bool likely = operand->stage == FP_STAGE_DATA &&
                  fp_same_shape(operand->type, fp_output(m->graph, node, 0)->type);

    slots[0] = first + !likely;
    slots[1] = first + likely;
    return 2;
}

/* Depth first, no deeper than FP_MAX_SCORE_STEPS. With `branch` off it takes the likelier way. */
static void descend(const fp_match *m, uint32_t tensor, bool branch, fp_score_steps *steps,
                    int *visits)
{
    uint32_t producer = fp_tensor_at(m, tensor)->producer, depth = steps->count, slots[2];

    if (producer == FP_NONE || ++*visits > MAX_VISITS)
        return;

    const fp_node *node = &m->graph->nodes.items[producer];
    int count = depth < FP_MAX_SCORE_STEPS ? score_slots(m, node, slots) : 0;

    if (fp_is_product(node))
        steps->product = node;
    for (int i = 0; i < count && !steps->product && (branch || i == 0); i++) {
        steps->items[depth] = (fp_score_step){node, slots[i]};
        steps->count = depth + 1;
        descend(m, node->inputs[slots[i]], branch, steps, visits);
    }
}

fp_score_steps fp_find_score_steps(const fp_match *m, uint32_t scores)
{
    fp_score_steps steps = {0};

    descend(m, scores, true, &steps, &(int){0});
    if (!steps.product) {
        steps.count = 0;
        descend(m, scores, false, &steps, &(int){0});
    }
    return steps;
}

/* ---- Reading them ---------------------------------------------------------------------------- */

fp_scoring fp_no_scoring(void)
{
    return (fp_scoring){.scale = 1, .floor = -INFINITY};
}

static fp_refusal read_number(fp_match *m, uint32_t tensor, fp_refusal if_data, double *value)
{
    fp_refusal refusal = fp_read_constant(m, tensor, value);

    return refusal.reason == FP_UNRELATED ? if_data : refusal;
}

fp_refusal fp_read_scale(fp_match *m, const fp_node *node, uint32_t slot, double *scale)
{
    const fp_type *scaled = fp_input(m->graph, node, slot)->type;
    uint32_t factor = node->inputs[!slot];

    FP_REQUIRE(
        read_number(m, factor, FP_REFUSE(ATTENTION, factor, "is not a constant scale"), scale));
    FP_REQUIRE(fp_check_known_shape(m, node->inputs[slot]));
    FP_REQUIRE(fp_check_same_shape(m, node->outputs[0], scaled));
    if (!fp_dtype_is_float(scaled->dtype))
        return FP_REFUSE(DTYPE, factor, "scales integers");
    if (!isnormal(*scale))
        return FP_REFUSE(NUMERICS, factor, "is a scale of zero, or one that is not finite");
    if (node->op == FP_OP_DIV)
        *scale = 1 / *scale;
    return FP_ACCEPT;
}

bool fp_have_equal_matrices(const fp_type *a, const fp_type *b)
{
    return fp_has_shape(a) && fp_has_shape(b) && fp_proves_equal(fp_dim(a, -1), fp_dim(b, -1)) &&
           fp_proves_equal(fp_dim(a, -2), fp_dim(b, -2));
}

fp_refusal fp_check_keeps_matrices(const fp_match *m, const fp_node *reshape)
{
    if (fp_have_equal_matrices(fp_input(m->graph, reshape, 0)->type,
                               fp_output(m->graph, reshape, 0)->type))
        return FP_ACCEPT;
    return FP_REFUSE(ATTENTION, reshape->outputs[0], "regroups the queries or keys of the scores");
}

static fp_refusal read_mask(fp_match *m, fp_score_step step, fp_mask *mask)
{
    const fp_node *node = step.node;

    mask->tensor = node->inputs[node->op == FP_OP_WHERE ? 0 : !step.slot];
    mask->hides = node->op == FP_OP_MASKED_FILL || step.slot == 2;
    if (node->op == FP_OP_WHERE) {
        uint32_t fill = node->inputs[mask->hides ? 1 : 2];

        return read_number(m, fill, FP_REFUSE(MASK, fill, "is a fill that is not a constant"),
                           &mask->value);
    }
    if (node->op == FP_OP_MASKED_FILL)
        mask->value = ((const fp_fill_params *)node->params)->value;
    else
        mask->value = node->op == FP_OP_SUB ? -1 : 1;
    return FP_ACCEPT;
}

static fp_refusal add_mask(fp_match *m, fp_score_step step, fp_scoring *scoring)
{
    fp_mask mask = {.scores = fp_input(m->graph, step.node, step.slot)->type};

    FP_REQUIRE(read_mask(m, step, &mask));
    FP_REQUIRE(fp_check_known_shape(m, mask.tensor));
    FP_REQUIRE(fp_check_known_shape(m, step.node->inputs[step.slot]));

    fp_reason fit = fp_check_same_shape(m, step.node->outputs[0], mask.scores).reason;
    bool is_boolean = fp_tensor_at(m, mask.tensor)->type->dtype == FP_DTYPE_BOOL;

    if (fit == FP_REJECT_UNPROVEN_DIM)
        return FP_REFUSE(UNPROVEN_DIM, mask.tensor, "is a mask that may enlarge the scores");
    if (fit != FP_ACCEPTED)
        return FP_REFUSE(MASK, mask.tensor, "enlarges the scores");
    if (is_boolean != (step.node->op == FP_OP_WHERE || step.node->op == FP_OP_MASKED_FILL))
        return FP_REFUSE(MASK, mask.tensor, "has a dtype that does not suit its use");
    if (scoring->softcap != 0)
        return FP_REFUSE(MASK, mask.tensor, "comes before the softcap, and the kernel caps first");
    if (scoring->mask_count == FP_MAX_ATTENTION_MASKS)
        return FP_REFUSE(MASK, mask.tensor, "is one mask more than the kernel takes");
    if (scoring->mask_count > 0 && scoring->masks->scores->dtype != mask.scores->dtype)
        return FP_REFUSE(CAST, mask.tensor, "applies in another dtype than the next mask");
    mask.value *= scoring->scale;
    scoring->masks[scoring->mask_count++] = mask;
    return FP_ACCEPT;
}

/* Some models raise masked scores to the lowest float, so that no row is all -Inf. */
static fp_refusal add_floor(fp_match *m, fp_score_step step, fp_scoring *scoring)
{
    uint32_t bound = step.node->inputs[!step.slot];
    fp_refusal misplaced = FP_REFUSE(ATTENTION, bound, "is not a constant floor that comes last");

    if (scoring->scale != 1 || scoring->softcap != 0 || scoring->mask_count > 0 ||
        scoring->floor != -INFINITY)
        return misplaced;
    FP_REQUIRE(read_number(m, bound, misplaced, &scoring->floor));
    return fp_check_same_shape(m, step.node->outputs[0],
                               fp_input(m->graph, step.node, step.slot)->type);
}

static fp_refusal check_widens(const fp_match *m, const fp_node *cast)
{
    fp_dtype from = fp_input(m->graph, cast, 0)->type->dtype;

    if ((from == FP_DTYPE_F16 || from == FP_DTYPE_BF16) &&
        fp_output(m->graph, cast, 0)->type->dtype == FP_DTYPE_F32)
        return FP_ACCEPT;
    return FP_REFUSE(CAST, cast->outputs[0], "casts the scores other than up to f32");
}

fp_refusal fp_read_score_step(fp_match *m, fp_score_step step, fp_scoring *scoring)
{
    const fp_node *node = step.node;
    double factor = 1;

    switch (node->op) {
    case FP_OP_MUL:
    case FP_OP_DIV:
        FP_REQUIRE(fp_read_scale(m, node, step.slot, &factor));
        scoring->scale *= factor;
        return FP_ACCEPT;
    case FP_OP_TANH:
        if (scoring->softcap != 0)
            return FP_REFUSE(ATTENTION, node->outputs[0], "is capped a second time");
        /* c tanh(a s) is |c| tanh(c a s / |c|), so the scale carries on through it. */
        scoring->softcap = fabs(scoring->scale);
        return FP_ACCEPT;
    case FP_OP_MAXIMUM:
        return add_floor(m, step, scoring);
    case FP_OP_CAST:
        return check_widens(m, node);
    case FP_OP_RESHAPE:
        return fp_check_keeps_matrices(m, node);
    default:
        return add_mask(m, step, scoring);
    }
}
