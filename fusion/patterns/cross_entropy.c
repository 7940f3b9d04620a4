/* Softmax and cross-entropy in one kernel, which normalises only each row's target logit (L24).
 * Where the logarithm of a softmax underflows to -Inf, the kernel gives the finite value (L16). */
#include "fusion/guard.h"

enum {
    LOSS = FP_ROOT,
    TOTAL, /* of the losses */
    PICKED_SUM_VIEW,
    PICKED_SUM, /* of log-probabilities, negated afterwards */
    EACH_VIEW,
    EACH, /* one loss for each row */
    PICKED_VIEW,
    PICKED, /* the target's log-probability */
    CHANCE_VIEW,
    CHANCE, /* the target's probability */
    LOGS_VIEW,
    LOGS,
    CHANCES_VIEW,
    CHANCES,
    LOGITS,
    LABELS,
    PAIRS, /* logs[arange(rows), labels] */
    ROWS_VIEW,
    ROWS,
};

static const fp_rule rules[] = {
    FP_ALIAS(LOSS, EACH),
    FP_ALIAS(LOSS, TOTAL),
    FP_RULE(LOSS, NEG, PICKED_SUM_VIEW),
    FP_RULE(TOTAL, REDUCE_MEAN, EACH_VIEW),
    FP_RULE(TOTAL, REDUCE_SUM, EACH_VIEW),
    FP_ALIAS(PICKED_SUM_VIEW, PICKED_SUM),
    FP_RULE(PICKED_SUM_VIEW, RESHAPE, PICKED_SUM),
    FP_RULE(PICKED_SUM, REDUCE_MEAN, PICKED_VIEW),
    FP_RULE(PICKED_SUM, REDUCE_SUM, PICKED_VIEW),
    FP_ALIAS(EACH_VIEW, EACH),
    FP_RULE(EACH_VIEW, RESHAPE, EACH),
    FP_RULE(EACH, NLL_LOSS, LOGS_VIEW, LABELS),
    FP_RULE(EACH, NEG, PICKED_VIEW),
    FP_ALIAS(PICKED_VIEW, PICKED),
    FP_RULE(PICKED_VIEW, RESHAPE, PICKED),
    FP_RULE(PICKED, GATHER, LOGS_VIEW, LABELS),
    FP_RULE(PICKED, GATHER_ND, LOGS_VIEW, LABELS),
    FP_RULE(PICKED, GATHER_ND, LOGS_VIEW, PAIRS),
    FP_RULE(PICKED, LOG, CHANCE_VIEW),
    FP_ALIAS(CHANCE_VIEW, CHANCE),
    FP_RULE(CHANCE_VIEW, RESHAPE, CHANCE),
    FP_RULE(CHANCE, GATHER, CHANCES_VIEW, LABELS),
    FP_ALIAS(LOGS_VIEW, LOGS),
    FP_RULE(LOGS_VIEW, RESHAPE, LOGS),
    FP_RULE(LOGS, LOG_SOFTMAX, LOGITS),
    FP_RULE(LOGS, LOG, CHANCES_VIEW),
    FP_ALIAS(CHANCES_VIEW, CHANCES),
    FP_RULE(CHANCES_VIEW, RESHAPE, CHANCES),
    FP_RULE(CHANCES, SOFTMAX, LOGITS),
    FP_RULE(PAIRS, CONCAT, ROWS_VIEW, LABELS),
    FP_RULE(ROWS_VIEW, RESHAPE, ROWS),
    FP_RULE(ROWS, RANGE, FP_ANY),
};

static const fp_node *picking_node(const fp_match *m)
{
    if (fp_has(m, CHANCE))
        return m->nodes[CHANCE];
    return m->nodes[fp_has(m, PICKED) ? PICKED : EACH];
}

/* Whether the index pairs each row's number with its label. */
static bool pairs_rows_with_labels(const fp_match *m, const fp_type *table)
{
    const fp_node *range = m->nodes[ROWS];
    fp_type column = fp_tensor_type(table->dtype, 2, (fp_expr[]){table->dims[0], FP_ONE});
    int64_t start, step;

    return table->rank == 2 && fp_dim(fp_role_type(m, PAIRS), 1) == FP_SMALL(2) &&
           fp_same_shape(fp_role_type(m, ROWS_VIEW), &column) &&
           fp_known_int(m->x, fp_input(m->graph, range, 0), &start) && start == 0 &&
           fp_known_int(m->x, fp_input(m->graph, range, 2), &step) && step == 1;
}

/* The axis that the node takes one class from in every row, or -1. */
static int class_axis(const fp_match *m, const fp_node *pick)
{
    const fp_type *table = fp_input(m->graph, pick, 0)->type, *labels = fp_role_type(m, LABELS);
    int axis = table->rank - 1;

    if (pick->op == FP_OP_NLL_LOSS)
        return table->rank >= 2 ? 1 : -1;
    if (fp_has(m, PAIRS) && !pairs_rows_with_labels(m, table))
        return -1;
    if (pick->op == FP_OP_GATHER)
        axis = fp_resolve_axis(((const fp_axis_params *)pick->params)->axis, table->rank);
    else if (((const fp_gather_nd_params *)pick->params)->batch_dims !=
             (fp_has(m, PAIRS) ? 0 : axis))
        return -1;
    for (int i = 0; i < table->rank; i++)
        if (labels->rank != table->rank || labels->dims[i] != (i == axis ? FP_ONE : table->dims[i]))
            return -1;
    return axis;
}

/* Views between the softmax and the pick may regroup the rows, but not the classes. */
static fp_refusal check_classes(const fp_match *m, const fp_type *table, int axis)
{
    const fp_node *softmax = m->nodes[fp_has(m, CHANCES) ? CHANCES : LOGS];
    const fp_type *logits = fp_role_type(m, LOGITS);
    fp_axes axes;

    FP_REQUIRE(fp_read_axes(m, softmax, &axes));

    int first = __builtin_ctz(axes), end = first + __builtin_popcount(axes);

    if (fp_dims_product(m->x, logits, first, end) != table->dims[axis] ||
        fp_dims_product(m->x, logits, end, logits->rank) !=
            fp_dims_product(m->x, table, axis + 1, table->rank))
        return end - first > 1
                   ? FP_REFUSE(OPSET_SEMANTICS, softmax->outputs[0],
                               "is normalised over every axis from its own on, as before opset 13")
                   : FP_REFUSE(LOSS, softmax->outputs[0],
                               "is not normalised over the axis that the labels index");
    return FP_ACCEPT;
}

static fp_refusal absorb_total(const fp_match *m, const fp_node *total, fp_sketch *sketch)
{
    fp_loss_params *params = &sketch->params.loss_params;
    bool is_mean = total->op == FP_OP_REDUCE_MEAN;
    bool has_weights = sketch->operand_count > 2;
    fp_axes axes;

    if (params->reduction != FP_LOSS_NONE)
        return FP_IGNORE;
    FP_REQUIRE(fp_read_axes(m, total, &axes));
    if (fp_elements(m->x, fp_output(m->graph, total, 0)->type) != FP_ONE)
        return FP_REFUSE(LOSS, total->outputs[0], "reduces only some of the losses");
    if (is_mean && (params->ignore_index != FP_UNSET || has_weights))
        return FP_REFUSE(LOSS, total->outputs[0],
                         "divides by the number of rows, and the kernel by the weight of the "
                         "labels that it does not ignore");
    params->reduction = is_mean ? FP_LOSS_MEAN : FP_LOSS_SUM;
    return FP_ACCEPT;
}

static fp_refusal guard(fp_match *m)
{
    const fp_node *pick = picking_node(m);
    const fp_node *total = m->nodes[fp_has(m, TOTAL) ? TOTAL : PICKED_SUM];
    const fp_type *table = fp_input(m->graph, pick, 0)->type;
    bool is_nll = pick->op == FP_OP_NLL_LOSS;

    FP_REQUIRE(fp_check_known_shape(m, pick->inputs[0]));
    FP_REQUIRE(fp_check_known_shape(m, m->values[LABELS]));

    int axis = class_axis(m, pick);

    if (axis < 0)
        return FP_REFUSE(LOSS, m->values[LABELS], "does not provably pick one class of each row");
    FP_REQUIRE(check_classes(m, table, axis));

    fp_sketch *sketch = FP_SKETCH(m, SOFTMAX_CROSS_ENTROPY, m->values[LOGITS], m->values[LABELS],
                                  is_nll ? fp_operand(pick, 2) : FP_NONE);
    /* The kernel has its classes on axis 1. */
    fp_expr rows = fp_dims_product(m->x, table, 0, axis);
    fp_expr inner = fp_dims_product(m->x, table, axis + 1, table->rank);
    fp_type logits = fp_tensor_type(table->dtype, 3, (fp_expr[]){rows, table->dims[axis], inner});
    fp_type labels = fp_tensor_type(fp_role_type(m, LABELS)->dtype, 2, (fp_expr[]){rows, inner});

    sketch->types[0] = fp_intern_type(m->model, &logits);
    sketch->types[1] = fp_intern_type(m->model, &labels);
    if (is_nll)
        sketch->params.loss_params = *(const fp_loss_params *)pick->params;
    else
        sketch->params.loss_params = (fp_loss_params){FP_LOSS_NONE, FP_UNSET, .wrap_labels = true};
    return total ? absorb_total(m, total, sketch) : FP_ACCEPT;
}

const fp_pattern fp_pattern_softmax_cross_entropy = {"softmax_cross_entropy", FP_RULES(rules),
                                                     .guard = guard};
