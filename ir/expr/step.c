#include "ir/expr/polynomial.h"

static fp_expr_step atom_step(fp_atom atom)
{
    switch ((fp_atom_kind)atom.kind) {
    case FP_ATOM_FLOORDIV:
        return (fp_expr_step){FP_STEP_FLOORDIV, atom.a, atom.b};
    case FP_ATOM_MIN:
        return (fp_expr_step){FP_STEP_MIN, atom.a, atom.b};
    case FP_ATOM_MAX:
        return (fp_expr_step){FP_STEP_MAX, atom.a, atom.b};
    case FP_ATOM_BROADCAST:
        return (fp_expr_step){FP_STEP_BROADCAST, atom.a, atom.b};
    case FP_ATOM_SYMBOL:
        break;
    }
    return (fp_expr_step){FP_STEP_LEAF};
}

fp_expr_step fp_last_step(fp_exprs *x, fp_expr e)
{
    fp_term storage;
    fp_terms terms = fp_is_known(e) ? fp_terms_of(x, e, &storage) : (fp_terms){0};

    if (terms.count > 1) {
        fp_expr half = fp_intern_terms(x, (fp_terms){terms.items, terms.count / 2});

        return (fp_expr_step){FP_STEP_ADD, fp_sub(x, e, half), half};
    }
    if (terms.count == 0 || terms.items[0].monomial == FP_UNIT_MONOMIAL)
        return (fp_expr_step){FP_STEP_LEAF};

    fp_ids factors = fp_factors(x, terms.items[0].monomial);
    uint32_t half = factors.count / 2;

    if (terms.items[0].coefficient != 1)
        return (fp_expr_step){FP_STEP_MUL, fp_term_expr(x, 1, factors),
                              fp_wide_constant(x, terms.items[0].coefficient)};
    if (half > 0)
        return (fp_expr_step){
            FP_STEP_MUL, fp_term_expr(x, 1, (fp_ids){factors.items, half}),
            fp_term_expr(x, 1, (fp_ids){factors.items + half, factors.count - half})};
    return atom_step(fp_atom_at(x, factors.items[0]));
}
