/* GELU, x (1 + curve) / 2, where the curve is erf(x / sqrt 2) or its approximation by tanh. */
#include <math.h>

#include "fusion/guard.h"

#define SQRT_2_OVER_PI 0.7978845608028654
#define CUBIC_WEIGHT 0.044715

enum {
    GELU = FP_ROOT,
    CHANCE, /* (1 + curve) / 2 */
    HALF_CURVE,
    HALF_X,
    DOUBLED,
    X_CURVE,
    RAISED, /* 1 + curve */
    CURVE,
    ARGUMENT,
    X,
    HALF,
    OTHER_HALF,
    ONE,
    TWO,

    ROOT_TWO,
    ROOT_HALF,

    CUBIC,  /* x + w x^3 */
    FACTOR, /* 1 + w x^2 */
    SLOPED_X,
    SLOPED_FACTOR,
    CUBE_TERM,
    SQUARE_TERM,
    WEIGHTED_X,
    SLOPED_CUBE,
    SLOPED_SQUARE,
    CUBE,
    SQUARE,
    SLOPE,
    WEIGHT,
    SLOPED_WEIGHT,
    OTHER_ONE,
    SECOND,
    THIRD,
};

/* clang-format off */
#define PRODUCT_RULES                                                                              \
    FP_RULE(GELU, MUL, CHANCE, X),                                                                 \
    FP_RULE(GELU, MUL, RAISED, HALF_X),                                                            \
    FP_RULE(GELU, MUL, DOUBLED, HALF),                                                             \
    FP_RULE(GELU, DIV, DOUBLED, TWO),                                                              \
    FP_RULE(CHANCE, MUL, RAISED, HALF),                                                            \
    FP_RULE(CHANCE, DIV, RAISED, TWO),                                                             \
    FP_RULE(CHANCE, ADD, HALF_CURVE, OTHER_HALF),                                                  \
    FP_RULE(HALF_CURVE, MUL, CURVE, HALF),                                                         \
    FP_RULE(HALF_X, MUL, X, HALF),                                                                 \
    FP_RULE(HALF_X, DIV, X, TWO),                                                                  \
    FP_RULE(DOUBLED, MUL, RAISED, X),                                                              \
    FP_RULE(DOUBLED, ADD, X_CURVE, X),                                                             \
    FP_RULE(X_CURVE, MUL, CURVE, X),                                                               \
    FP_RULE(RAISED, ADD, CURVE, ONE),                                                              \
    FP_EXACTLY(HALF, 0.5),                                                                         \
    FP_EXACTLY(OTHER_HALF, 0.5),                                                                   \
    FP_EXACTLY(ONE, 1),                                                                            \
    FP_EXACTLY(TWO, 2)
/* clang-format on */

static const fp_rule erf_rules[] = {
    PRODUCT_RULES,
    FP_RULE(CURVE, ERF, ARGUMENT),
    FP_RULE(ARGUMENT, DIV, X, ROOT_TWO),
    FP_RULE(ARGUMENT, MUL, X, ROOT_HALF),
    FP_ROUGHLY(ROOT_TWO, M_SQRT2),
    FP_ROUGHLY(ROOT_HALF, M_SQRT1_2),
};

static const fp_rule tanh_rules[] = {
    PRODUCT_RULES,
    FP_RULE(CURVE, TANH, ARGUMENT),
    FP_RULE(ARGUMENT, MUL, SLOPE, CUBIC),
    FP_RULE(ARGUMENT, MUL, FACTOR, SLOPED_X),
    FP_RULE(ARGUMENT, MUL, SLOPED_FACTOR, X),
    FP_RULE(ARGUMENT, ADD, SLOPED_X, SLOPED_CUBE),
    FP_RULE(CUBIC, ADD, CUBE_TERM, X),
    FP_RULE(CUBIC, MUL, FACTOR, X),
    FP_RULE(FACTOR, ADD, OTHER_ONE, SQUARE_TERM),
    FP_RULE(SLOPED_X, MUL, SLOPE, X),
    FP_RULE(SLOPED_FACTOR, MUL, SLOPE, FACTOR),
    FP_RULE(SLOPED_FACTOR, ADD, SLOPE, SLOPED_SQUARE),
    FP_RULE(SLOPED_CUBE, MUL, SLOPED_WEIGHT, CUBE),
    FP_RULE(SLOPED_SQUARE, MUL, SLOPED_WEIGHT, SQUARE),
    FP_RULE(CUBE_TERM, MUL, WEIGHT, CUBE),
    FP_RULE(CUBE_TERM, MUL, SQUARE_TERM, X),
    FP_RULE(CUBE_TERM, MUL, WEIGHTED_X, SQUARE),
    FP_RULE(SQUARE_TERM, MUL, WEIGHT, SQUARE),
    FP_RULE(SQUARE_TERM, MUL, WEIGHTED_X, X),
    FP_RULE(WEIGHTED_X, MUL, WEIGHT, X),
    FP_RULE(CUBE, POW, X, THIRD),
    FP_RULE(CUBE, POWI, X),
    FP_RULE(CUBE, MUL, SQUARE, X),
    FP_RULE(SQUARE, MUL, X, X),
    FP_RULE(SQUARE, SQR, X),
    FP_RULE(SQUARE, POW, X, SECOND),
    FP_ROUGHLY(SLOPE, SQRT_2_OVER_PI),
    FP_ROUGHLY(WEIGHT, CUBIC_WEIGHT),
    FP_ROUGHLY(SLOPED_WEIGHT, (SQRT_2_OVER_PI * CUBIC_WEIGHT)),
    FP_EXACTLY(OTHER_ONE, 1),
    FP_EXACTLY(SECOND, 2),
    FP_EXACTLY(THIRD, 3),
};

static fp_refusal guard(fp_match *m)
{
    const fp_node *cube = m->nodes[CUBE];
    fp_op op = m->nodes[CURVE]->op == FP_OP_ERF ? FP_OP_GELU : FP_OP_GELU_TANH;

    if (cube && cube->op == FP_OP_POWI && ((const fp_powi_params *)cube->params)->exp != 3)
        return FP_REFUSE(CONSTANT, m->values[CUBE], "is another power than the cube");
    fp_sketch_node(m, op, &m->values[X], 1);
    return fp_check_maps_floats(m, m->values[X]);
}

const fp_pattern fp_pattern_gelu = {"gelu", FP_RULES(erf_rules), .guard = guard};

const fp_pattern fp_pattern_gelu_tanh = {"gelu_tanh", FP_RULES(tanh_rules), .guard = guard};
