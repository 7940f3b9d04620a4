/* The representation of expressions, for the files of this folder alone. */
#ifndef FP_IR_EXPR_POLYNOMIAL_H
#define FP_IR_EXPR_POLYNOMIAL_H

#include "ir/expr.h"

__extension__ typedef __int128 fp_wide;

#define FP_UNBOUNDED ((fp_wide)1 << 100)

enum {
    FP_MAX_TERMS = 1024,
    FP_MAX_DEGREE = 32,
    FP_MAX_EXPR_DEPTH = 100,
    /* Atoms are shared, so without this limit printing could take exponential time. */
    FP_MAX_EXPR_LENGTH = 250000,
};

typedef enum {
    FP_ATOM_SYMBOL,
    FP_ATOM_FLOORDIV,
    FP_ATOM_MIN,
    FP_ATOM_MAX,
    FP_ATOM_BROADCAST,
} fp_atom_kind;

typedef struct {
    uint32_t kind; /* fp_atom_kind */
    uint32_t a, b; /* expressions; of a symbol, `a` is its index */
} fp_atom;

/* A monomial is the id of an ascending list of atoms, with repeats for powers. */
enum { FP_UNIT_MONOMIAL = 0 };

typedef struct {
    fp_wide coefficient;
    uint64_t monomial;
    uint64_t zero; /* instead of padding, since terms are hashed as bytes */
} fp_term;

/* By ascending monomial, without zero coefficients. */
typedef struct {
    const fp_term *items;
    uint32_t count;
} fp_terms;

typedef struct {
    fp_wide low, high; /* +-FP_UNBOUNDED when unbounded */
} fp_interval;

/* What is worked out once, when an atom or polynomial is made. */
typedef struct {
    fp_interval range;
    uint32_t weight; /* atoms and numbers when printed */
    uint32_t length; /* roughly, characters when printed */
    uint16_t depth;
    bool depends_on_data;
} fp_summary;

struct fp_exprs {
    fp_arena *arena;
    fp_meter *meter;
    fp_pool atoms, monomials, polynomials;
    FP_VEC(fp_summary) atom_summaries, polynomial_summaries;
    FP_VEC(fp_symbol_info) symbols;
    fp_pool names, identifiers; /* both numbered as the symbols are */
    FP_VEC(fp_term) pending;
};

/* The index of an expression that is neither small nor a sentinel. */
static inline uint32_t fp_polynomial_index(fp_expr e)
{
    return e - (FP_OVERFLOW + 1);
}

static inline bool fp_is_small(fp_expr e)
{
    return (e & FP_SMALL_TAG) != 0;
}

/* The result when an operand is not known. An unknown times a huge number may still be 0. */
static inline fp_expr fp_not_known(fp_expr a, fp_expr b)
{
    return a == FP_UNKNOWN || b == FP_UNKNOWN ? FP_UNKNOWN : FP_OVERFLOW;
}

static inline fp_atom fp_atom_at(const fp_exprs *x, uint32_t atom)
{
    return *(const fp_atom *)x->atoms.blobs.items[atom].bytes;
}

static inline fp_ids fp_factors(const fp_exprs *x, uint64_t monomial)
{
    fp_blob blob = x->monomials.blobs.items[monomial];

    return (fp_ids){blob.bytes, (uint32_t)(blob.size / sizeof(uint32_t))};
}

/* Of a known expression. A small constant's one term is put in `storage`. */
fp_terms fp_terms_of(const fp_exprs *x, fp_expr e, fp_term *storage);
fp_summary fp_summary_of(const fp_exprs *x, fp_expr e);
bool fp_as_wide(const fp_exprs *x, fp_expr e, fp_wide *value);
/* The atom that `e` is, or that a term has as its only factor; else FP_NONE. */
uint32_t fp_as_atom(const fp_exprs *x, fp_expr e);
uint32_t fp_sole_atom(const fp_exprs *x, const fp_term *term);

/* Yields each factor of each term, then FP_NONE. Start from (fp_atom_walk){.e = e}. */
typedef struct {
    fp_expr e;
    uint32_t term, factor;
} fp_atom_walk;

uint32_t fp_next_atom(const fp_exprs *x, fp_atom_walk *walk);

/* A known expression, rebuilt with what `map` makes of each factor. */
fp_expr fp_map_atoms(fp_exprs *x, fp_expr e,
                     fp_expr (*map)(fp_exprs *x, uint32_t atom, const void *context),
                     const void *context);

fp_expr fp_intern_terms(fp_exprs *x, fp_terms terms);
fp_expr fp_wide_constant(fp_exprs *x, fp_wide value);
fp_expr fp_term_expr(fp_exprs *x, fp_wide coefficient, fp_ids factors);
/* With no simplification: the caller has done that. */
fp_expr fp_atom_expr(fp_exprs *x, fp_atom atom);
/* With simplification. */
fp_expr fp_apply_atom(fp_exprs *x, fp_atom_kind kind, fp_expr a, fp_expr b);

fp_summary fp_summarise_atom(const fp_exprs *x, fp_atom atom);
fp_summary fp_summarise_terms(const fp_exprs *x, fp_terms terms);

static inline fp_wide fp_wide_floordiv(fp_wide a, fp_wide b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

#endif
