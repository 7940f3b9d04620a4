/* Symbolic sizes and counts.
 *
 * An expression is a polynomial over atoms (symbols, floor divisions, min, max and broadcast),
 * kept in one normal form and hash-consed: equal ids mean equal values. Symbols are non-negative.
 * Every operation is total. FP_UNKNOWN and FP_OVERFLOW spread through arithmetic, and an
 * expression that grows past the limits, or meets a failed allocation, becomes FP_UNKNOWN. */
#ifndef FP_IR_EXPR_H
#define FP_IR_EXPR_H

#include "base/index.h"
#include "base/text.h"

typedef uint32_t fp_expr;
typedef struct fp_exprs fp_exprs;

#define FP_UNKNOWN ((fp_expr)0)
#define FP_OVERFLOW ((fp_expr)1) /* a coefficient left the range of +-(2^64 - 1) */

/* A constant in [0, 2^31) lives in the id itself. */
#define FP_SMALL_TAG 0x80000000U
#define FP_SMALL(value) ((fp_expr)(FP_SMALL_TAG | (uint32_t)(value)))
#define FP_NOUGHT FP_SMALL(0) /* FP_ZERO is taken, by math.h */
#define FP_ONE FP_SMALL(1)

/* NULL when out of memory. A fork knows every id of `parent`, which must outlive it. */
fp_exprs *fp_exprs_create(fp_arena *arena);
fp_exprs *fp_exprs_fork(fp_arena *arena, const fp_exprs *parent);
/* The one that it lives in, and marks when it runs out of memory. */
fp_arena *fp_exprs_arena(const fp_exprs *x);

static inline bool fp_is_known(fp_expr e)
{
    return e > FP_OVERFLOW;
}

/* Two unknowns are not equal (L11). */
static inline bool fp_proves_equal(fp_expr a, fp_expr b)
{
    return a == b && fp_is_known(a);
}

/* ---- The work that arithmetic may do; see ir/meter.h ----------------------------------------- */

typedef struct {
    uint64_t left;
    bool ran_out;
} fp_meter;

/* With none, which is NULL, work is free. */
fp_meter *fp_meter_of(const fp_exprs *x);
void fp_set_meter(fp_exprs *x, fp_meter *meter);
void fp_earn(fp_exprs *x, uint64_t steps);
/* False from when the steps run out. That marks the arena, as a failed allocation does. */
bool fp_spend(fp_exprs *x, uint64_t steps);
/* Pays ahead for what a report may print, since a report should not fail halfway. */
void fp_spend_on_printing(fp_exprs *x, fp_expr e);

/* ---- Symbols --------------------------------------------------------------------------------- */

enum { FP_MAX_SYMBOL_LENGTH = 255 }; /* readers keep names within it */

typedef enum {
    FP_SYMBOL_INPUT,   /* a size of a graph input, named by the model */
    FP_SYMBOL_UNNAMED, /* a size of a graph input, named by us */
    FP_SYMBOL_DATA,    /* known only once some node has run: NonZero's count, a trip count */
} fp_symbol_origin;

typedef struct {
    const char *name;       /* as the model spells it */
    const char *identifier; /* unique, and valid in Python; `name` where that allows */
    fp_symbol_origin origin;
    fp_expr expr;
} fp_symbol_info;

/* The symbol of that name, made on first use. */
fp_expr fp_symbol(fp_exprs *x, const char *name, fp_symbol_origin origin);
uint32_t fp_symbol_count(const fp_exprs *x);
const fp_symbol_info *fp_symbol_at(const fp_exprs *x, uint32_t index);
/* By name, else by identifier: its index, or FP_NONE. */
uint32_t fp_find_symbol(const fp_exprs *x, const char *name);
/* The index of the symbol that `e` is, or FP_NONE. */
uint32_t fp_as_symbol(const fp_exprs *x, fp_expr e);
/* Sets used[i] for each symbol i in `e`. */
void fp_mark_symbols(const fp_exprs *x, fp_expr e, bool *used);
bool fp_depends_on_data(const fp_exprs *x, fp_expr e);

/* ---- Arithmetic ------------------------------------------------------------------------------ */

fp_expr fp_int(fp_exprs *x, int64_t value);
fp_expr fp_count(fp_exprs *x, uint64_t value);
/* False unless `e` is a constant that fits. */
bool fp_as_int(const fp_exprs *x, fp_expr e, int64_t *value);
bool fp_as_count(const fp_exprs *x, fp_expr e, uint64_t *value);

fp_expr fp_add(fp_exprs *x, fp_expr a, fp_expr b);
fp_expr fp_sub(fp_exprs *x, fp_expr a, fp_expr b);
fp_expr fp_mul(fp_exprs *x, fp_expr a, fp_expr b);
fp_expr fp_scale(fp_exprs *x, int64_t factor, fp_expr a);
/* Rounding as in Python. Dividing by the constant 0 gives FP_UNKNOWN. */
fp_expr fp_floordiv(fp_exprs *x, fp_expr a, fp_expr b);
fp_expr fp_ceildiv(fp_exprs *x, fp_expr a, fp_expr b);
fp_expr fp_mod(fp_exprs *x, fp_expr a, fp_expr b);
/* a / b when b divides a as polynomials, else FP_UNKNOWN. */
fp_expr fp_exact_div(fp_exprs *x, fp_expr a, fp_expr b);
fp_expr fp_min(fp_exprs *x, fp_expr a, fp_expr b);
fp_expr fp_max(fp_exprs *x, fp_expr a, fp_expr b);
/* The size that a and b broadcast to, given that they do. It never concludes that a = b. Two
 * constants that cannot broadcast give FP_UNKNOWN. */
fp_expr fp_broadcast(fp_exprs *x, fp_expr a, fp_expr b);

/* An equal expression, with the min, max and broadcast gone that a search by cases can remove. It
 * is slow beside the operations above: remember the result. */
fp_expr fp_simplify(fp_exprs *x, fp_expr e);
/* The term without symbols: -2 of n - 2. */
fp_expr fp_constant_term(fp_exprs *x, fp_expr e);

/* True only with a proof, for every value of the symbols. */
bool fp_proves_le(fp_exprs *x, fp_expr a, fp_expr b);
bool fp_proves_lt(fp_exprs *x, fp_expr a, fp_expr b);

/* The last step in computing an expression from its symbols. */
typedef struct {
    enum {
        FP_STEP_LEAF, /* a constant, a symbol, or not known */
        FP_STEP_ADD,
        FP_STEP_MUL,
        FP_STEP_FLOORDIV,
        FP_STEP_MIN,
        FP_STEP_MAX,
        FP_STEP_BROADCAST,
    } op;
    fp_expr a, b;
} fp_expr_step;

/* Sums and products are halved, so that following the steps stays shallow. */
fp_expr_step fp_last_step(fp_exprs *x, fp_expr e);

/* ---- Substitution ---------------------------------------------------------------------------- */

typedef struct {
    fp_expr result;
    uint32_t equations; /* it holds while the substitution has this many */
} fp_remembered;

/* Replaces atoms by expressions: bound sizes, and equalities that a graph proves. It lives in the
 * arena of its fp_exprs. Zero is the empty substitution. */
typedef struct {
    FP_VEC(fp_expr) by_atom;
    uint32_t equations;
    FP_VEC(fp_remembered) results; /* by polynomial */
} fp_subst;

fp_expr fp_substitute(fp_exprs *x, fp_subst *subst, fp_expr e);

/* Records a = b by solving for one atom: a compound one or a data-dependent symbol if possible,
 * else the newest symbol. Returns whether the substitution changed; it does not when the sides are
 * already equal, are different constants, or have no atom to solve for. */
bool fp_subst_equate(fp_exprs *x, fp_subst *subst, fp_expr a, fp_expr b);
fp_status fp_subst_detach(fp_arena *arena, fp_subst *subst);

/* A copy for fp_substitute alone, which leaves the original as it is. */
static inline fp_subst fp_subst_borrow(const fp_subst *subst)
{
    return (fp_subst){subst->by_atom, subst->equations};
}

/* ---- Printing -------------------------------------------------------------------------------- */

typedef enum {
    FP_SPELL_PYTHON, /* a Python expression; broadcast prints as max */
    FP_SPELL_EXACT,  /* the same, but with broadcast(a, b) */
} fp_spelling;

/* Symbols print as their identifiers, unknown as "?". The text depends on the value alone, not on
 * the order in which expressions were built. */
void fp_expr_print(const fp_exprs *x, fp_expr e, fp_spelling spelling, fp_text *out);

#endif
