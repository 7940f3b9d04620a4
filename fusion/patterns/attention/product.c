#include "fusion/patterns/attention/product.h"

#include "fusion/patterns/attention/strides.h"
#include "ir/equation.h"

/* A label for each axis. Batch axes without a letter are numbered from the right. */
typedef struct {
    int labels[FP_MAX_RANK];
    int rank;
} labelling;

enum { NO_LABEL = -1 };

static int find_label(const labelling *side, int label)
{
    for (int axis = 0; axis < side->rank; axis++)
        if (side->labels[axis] == label)
            return axis;
    return FP_NO_SOURCE_AXIS;
}

static bool label_axes(const fp_einsum_term *term, labelling *side)
{
    int spare = side->rank - term->count;
    int first_spare = term->ellipsis == FP_NO_ELLIPSIS ? term->count : term->ellipsis;

    if (spare < 0 || (spare > 0 && term->ellipsis == FP_NO_ELLIPSIS))
        return false;
    for (int i = 0; i < term->count; i++)
        side->labels[i < first_spare ? i : i + spare] = term->labels[i];
    for (int i = 0; i < spare; i++)
        side->labels[first_spare + i] = spare - i;
    return true;
}

static const char *equation_of(const fp_node *node)
{
    static const char *const equations[2][2] = {
        {"...mk,...kn->...mn", "...mk,...nk->...mn"},
        {"...km,...kn->...mn", "...km,...nk->...mn"},
    };

    if (node->op == FP_OP_EINSUM)
        return ((const fp_einsum_params *)node->params)->equation;

    const fp_matmul_params *params = node->params;

    if (params->trans_batch_a || params->trans_batch_b || params->activation != FP_OP_OPAQUE)
        return "";
    return equations[params->trans_a][params->trans_b];
}

static bool label_sides(const char *at, labelling sides[FP_SIDE_COUNT])
{
    static const char *const endings[FP_SIDE_COUNT] = {",", "->", ""};

    for (int side = 0; side < FP_SIDE_COUNT; side++) {
        fp_einsum_term term;

        at = fp_read_einsum_term(at, &term);
        if (!at || !label_axes(&term, &sides[side]))
            return false;
        for (const char *ending = endings[side]; *ending; ending++)
            if (*at++ != *ending)
                return false;
    }
    return true;
}

static int label_only_in(const labelling *side, const labelling *other)
{
    for (int axis = 0; axis < side->rank; axis++)
        if (find_label(other, side->labels[axis]) < 0)
            return side->labels[axis];
    return NO_LABEL;
}

/* Every axis of the tensor must be a row, a column or one of the batch, and only one of them. */
static bool arrange(const fp_type *type, const labelling *side, const labelling *order,
                    fp_matrices *matrices)
{
    fp_axes found = 0;

    matrices->shape = fp_tensor_type(type->dtype, order->rank, NULL);
    for (int i = 0; i < order->rank; i++) {
        int axis = matrices->axes[i] = find_label(side, order->labels[i]);

        if (axis < 0 ? i >= order->rank - 2 : found >> axis & 1)
            return false;
        if (axis >= 0) {
            found |= 1U << axis;
            matrices->shape.dims[i] = type->dims[axis];
        }
    }
    return found == fp_axes_from(0, side->rank);
}

static bool arrange_sides(const fp_match *m, const labelling sides[FP_SIDE_COUNT], fp_side anchor,
                          fp_product *product)
{
    labelling order = sides[anchor];
    int rank = order.rank, row = order.labels[rank - 2], last = order.labels[rank - 1];
    int depth = anchor == FP_LEFT ? last : label_only_in(&sides[FP_LEFT], &order);
    int column = anchor == FP_LEFT ? label_only_in(&sides[FP_RIGHT], &order) : last;
    const int pairs[FP_SIDE_COUNT][2] = {{row, depth}, {depth, column}, {row, column}};

    for (int side = FP_SIDE_COUNT; side-- > 0;) {
        fp_matrices *matrices = &product->sides[side];

        order.labels[rank - 2] = pairs[side][0];
        order.labels[rank - 1] = pairs[side][1];
        if (!arrange(fp_tensor_at(m, matrices->tensor)->type, &sides[side], &order, matrices))
            return false;
        for (int axis = 0; axis < rank - 2; axis++)
            matrices->shape.dims[axis] = product->sides[FP_RESULT].shape.dims[axis];
    }
    return true;
}

/* An einsum may name the keys before the queries. */
static bool arrange_einsum(const fp_match *m, const labelling sides[FP_SIDE_COUNT], fp_side anchor,
                           fp_product *product)
{
    const labelling swapped[FP_SIDE_COUNT] = {sides[FP_RIGHT], sides[FP_LEFT], sides[FP_RESULT]};

    if (arrange_sides(m, sides, anchor, product))
        return true;
    *product = (fp_product){
        {product->sides[FP_RIGHT], product->sides[FP_LEFT], product->sides[FP_RESULT]}, 1};
    return anchor == FP_RESULT && arrange_sides(m, swapped, anchor, product);
}

fp_refusal fp_read_product(const fp_match *m, const fp_node *node, fp_side scores,
                           fp_product *product)
{
    bool is_einsum = node->op == FP_OP_EINSUM;
    labelling sides[FP_SIDE_COUNT] = {0};

    for (int side = 0; side < FP_SIDE_COUNT; side++) {
        uint32_t tensor = side == FP_RESULT ? node->outputs[0] : node->inputs[side];

        FP_REQUIRE(fp_check_known_shape(m, tensor));
        product->sides[side].tensor = tensor;
        sides[side].rank = fp_tensor_at(m, tensor)->type->rank;
        if (sides[side].rank < 2)
            return FP_REFUSE(RANK, tensor, "is a vector, and the kernel multiplies matrices");
    }
    product->alpha = is_einsum ? 1 : ((const fp_matmul_params *)node->params)->alpha;
    if (!label_sides(equation_of(node), sides) ||
        !(is_einsum ? arrange_einsum(m, sides, scores, product)
                    : arrange_sides(m, sides, FP_RESULT, product)))
        return FP_REFUSE(ATTENTION, node->outputs[0], "is not a batch of matrix products");
    /* An einsum may broadcast the axis that it sums over. */
    if (is_einsum &&
        fp_dim(&product->sides[FP_LEFT].shape, -1) != fp_dim(&product->sides[FP_RIGHT].shape, -2))
        return FP_REFUSE(UNPROVEN_DIM, node->outputs[0], "sums over axes that may differ in size");
    return FP_ACCEPT;
}

fp_matrices fp_transposed(fp_matrices matrices)
{
    fp_matrices swapped = matrices;
    int last = matrices.shape.rank - 1;

    for (int i = 0; i < 2; i++) {
        swapped.axes[last - i] = matrices.axes[last - 1 + i];
        swapped.shape.dims[last - i] = matrices.shape.dims[last - 1 + i];
    }
    return swapped;
}

fp_product fp_mirrored(const fp_product *product)
{
    return (fp_product){{fp_transposed(product->sides[FP_RIGHT]),
                         fp_transposed(product->sides[FP_LEFT]),
                         fp_transposed(product->sides[FP_RESULT])},
                        product->alpha};
}

bool fp_is_as_stored(const fp_match *m, const fp_matrices *matrices)
{
    for (int i = 0; i < matrices->shape.rank; i++)
        if (matrices->axes[i] != i)
            return false;
    return fp_same_shape(&matrices->shape, fp_tensor_at(m, matrices->tensor)->type);
}
