#include "ir/expr/polynomial.h"

/* Replacements may hold atoms that are replaced in turn. Each is solved from an equation that has
 * been substituted already, so real chains are short; this stops one that is not. */
enum { MAX_NESTING = 4 * FP_MAX_EXPR_DEPTH };

typedef struct {
    fp_subst *subst;
    int nesting;
} descent;

static fp_expr substitute(fp_exprs *x, fp_subst *subst, fp_expr e, int nesting);

static fp_expr replacement(const fp_subst *subst, uint32_t atom)
{
    return atom < subst->by_atom.count ? subst->by_atom.items[atom] : FP_UNKNOWN;
}

static fp_expr substitute_atom(fp_exprs *x, uint32_t id, const void *context)
{
    fp_subst *subst = ((const descent *)context)->subst;
    int nesting = ((const descent *)context)->nesting;
    fp_atom atom = fp_atom_at(x, id);

    if (replacement(subst, id) != FP_UNKNOWN)
        return substitute(x, subst, replacement(subst, id), nesting);
    if (atom.kind == FP_ATOM_SYMBOL)
        return x->symbols.items[atom.a].expr;

    fp_expr a = substitute(x, subst, atom.a, nesting), b = substitute(x, subst, atom.b, nesting);

    if (a == atom.a && b == atom.b)
        return fp_atom_expr(x, atom);
    /* The rebuilt atom may be one that has a replacement of its own. */
    return substitute(x, subst, fp_apply_atom(x, atom.kind, a, b), nesting);
}

static fp_expr substitute(fp_exprs *x, fp_subst *subst, fp_expr e, int nesting)
{
    if (!fp_is_known(e) || fp_is_small(e) || subst->equations == 0)
        return e;

    uint32_t index = fp_polynomial_index(e);

    if (nesting > MAX_NESTING || FP_EXTEND(x->arena, &subst->results, (size_t)index + 1) != FP_OK)
        return FP_UNKNOWN;
    if (subst->results.items[index].equations == subst->equations)
        return subst->results.items[index].result;

    fp_expr sum = fp_map_atoms(x, e, substitute_atom, &(descent){subst, nesting + 1});

    subst->results.items[index] = (fp_remembered){sum, subst->equations};
    return sum;
}

fp_expr fp_substitute(fp_exprs *x, fp_subst *subst, fp_expr e)
{
    return substitute(x, subst, e, 0);
}

static bool mentions(const fp_exprs *x, fp_expr e, uint32_t wanted)
{
    fp_atom_walk walk = {.e = e};

    for (uint32_t id; (id = fp_next_atom(x, &walk)) != FP_NONE;) {
        fp_atom atom = fp_atom_at(x, id);

        /* An atom is always newer than those inside it. */
        if (id == wanted || (id > wanted && atom.kind != FP_ATOM_SYMBOL &&
                             (mentions(x, atom.a, wanted) || mentions(x, atom.b, wanted))))
            return true;
    }
    return false;
}

/* Whether `e` has a data-dependent symbol that is atom `first` or a later one. */
static bool mentions_data_from(const fp_exprs *x, fp_expr e, uint32_t first)
{
    fp_atom_walk walk = {.e = e};

    for (uint32_t id; (id = fp_next_atom(x, &walk)) != FP_NONE;) {
        fp_atom atom = fp_atom_at(x, id);

        if (id < first || !x->atom_summaries.items[id].depends_on_data)
            continue;
        if (atom.kind == FP_ATOM_SYMBOL || mentions_data_from(x, atom.a, first) ||
            mentions_data_from(x, atom.b, first))
            return true;
    }
    return false;
}

/* Higher goes first: what is left should be the sizes that the user knows, added rather than
 * subtracted (total = past + sequence), so that they are still seen to be non-negative. */
static int urge_to_eliminate(const fp_exprs *x, uint32_t id, fp_expr value)
{
    fp_atom atom = fp_atom_at(x, id);
    int non_negative = fp_summary_of(x, value).range.low >= 0;

    if (atom.kind != FP_ATOM_SYMBOL)
        return 8 + non_negative;

    fp_symbol_origin origin = x->symbols.items[atom.a].origin;

    return 4 * (origin == FP_SYMBOL_DATA) + 2 * non_negative + (origin == FP_SYMBOL_UNNAMED);
}

/* The value of the term's only atom when `zero` is 0, or FP_UNKNOWN. */
static fp_expr solve(fp_exprs *x, fp_expr zero, const fp_term *term, uint32_t atom)
{
    fp_expr rest = fp_sub(x, zero, fp_term_expr(x, term->coefficient, (fp_ids){&atom, 1}));
    fp_expr value = fp_exact_div(x, rest, fp_wide_constant(x, -term->coefficient));

    if (!fp_is_known(value) || !fp_spend(x, fp_summary_of(x, value).weight) ||
        mentions(x, value, atom))
        return FP_UNKNOWN;
    /* A size is never restated in terms of ones that are only known later. */
    if (mentions_data_from(x, value, x->atom_summaries.items[atom].depends_on_data ? atom : 0))
        return FP_UNKNOWN;

    fp_interval allowed = x->atom_summaries.items[atom].range;
    fp_interval range = fp_summary_of(x, value).range;

    return range.high < allowed.low || range.low > allowed.high ? FP_UNKNOWN : value;
}

bool fp_subst_equate(fp_exprs *x, fp_subst *subst, fp_expr a, fp_expr b)
{
    if (a == b)
        return false;

    fp_expr zero = fp_sub(x, fp_substitute(x, subst, a), fp_substitute(x, subst, b));

    if (!fp_is_known(zero))
        return false;

    fp_term storage;
    fp_terms terms = fp_terms_of(x, zero, &storage);
    uint32_t best_atom = FP_NONE;
    fp_expr best_value = FP_UNKNOWN;
    int best_urge = -1;

    for (uint32_t i = 0; i < terms.count; i++) {
        uint32_t atom = fp_sole_atom(x, &terms.items[i]);
        fp_expr value = atom == FP_NONE ? FP_UNKNOWN : solve(x, zero, &terms.items[i], atom);

        if (value == FP_UNKNOWN)
            continue;

        int urge = urge_to_eliminate(x, atom, value);

        if (urge > best_urge || (urge == best_urge && atom > best_atom)) {
            best_atom = atom;
            best_value = value;
            best_urge = urge;
        }
    }
    if (best_atom == FP_NONE ||
        FP_EXTEND(x->arena, &subst->by_atom, (size_t)best_atom + 1) != FP_OK)
        return false;
    subst->by_atom.items[best_atom] = best_value;
    subst->equations++;
    return true;
}

fp_status fp_subst_detach(fp_arena *arena, fp_subst *subst)
{
    FP_TRY(FP_VEC_DETACH(arena, &subst->by_atom));
    return FP_VEC_DETACH(arena, &subst->results);
}
