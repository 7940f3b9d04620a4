/* The normal form, and the ring operations on it. */
#include "ir/expr/polynomial.h"

#include <stdlib.h>
#include <string.h>

enum { TERM_COUNT_BITS = 10 };

_Static_assert(FP_MAX_TERMS <= 1 << TERM_COUNT_BITS, "fp_map_atoms keeps a sum for each bit");

fp_exprs *fp_exprs_create(fp_arena *arena)
{
    fp_exprs *x = FP_NEW(arena, fp_exprs, 1);

    if (!x || fp_pool_intern(arena, &x->monomials, "", 0) != FP_UNIT_MONOMIAL)
        return NULL;
    x->arena = arena;
    return x;
}

fp_arena *fp_exprs_arena(const fp_exprs *x)
{
    return x->arena;
}

fp_exprs *fp_exprs_fork(fp_arena *arena, const fp_exprs *parent)
{
    fp_exprs *x = fp_arena_copy(arena, parent, 1, sizeof *parent);

    if (!x)
        return NULL;
    x->arena = arena;
    memset(&x->pending, 0, sizeof x->pending);

    fp_pool *pools[] = {&x->atoms, &x->monomials, &x->polynomials, &x->names, &x->identifiers};

    for (size_t i = 0; i < FP_COUNT_OF(pools); i++)
        if (fp_pool_detach(arena, pools[i]) != FP_OK)
            return NULL;

    bool copied = FP_VEC_DETACH(arena, &x->atom_summaries) == FP_OK &&
                  FP_VEC_DETACH(arena, &x->polynomial_summaries) == FP_OK &&
                  FP_VEC_DETACH(arena, &x->symbols) == FP_OK;

    return copied ? x : NULL;
}

fp_terms fp_terms_of(const fp_exprs *x, fp_expr e, fp_term *storage)
{
    if (fp_is_small(e)) {
        *storage = (fp_term){.coefficient = e & ~FP_SMALL_TAG};
        return (fp_terms){storage, e != FP_NOUGHT};
    }

    fp_blob blob = x->polynomials.blobs.items[fp_polynomial_index(e)];

    return (fp_terms){blob.bytes, (uint32_t)(blob.size / sizeof(fp_term))};
}

fp_summary fp_summary_of(const fp_exprs *x, fp_expr e)
{
    if (fp_is_small(e))
        return (fp_summary){.range = {e & ~FP_SMALL_TAG, e & ~FP_SMALL_TAG}, .weight = 1};
    return x->polynomial_summaries.items[fp_polynomial_index(e)];
}

static bool fits(fp_wide coefficient)
{
    return coefficient <= (fp_wide)UINT64_MAX && coefficient >= -(fp_wide)UINT64_MAX;
}

/* What is new costs steps for its memory. FP_NONE when either runs out. */
static uint32_t intern(fp_exprs *x, fp_pool *pool, const void *bytes, size_t size)
{
    enum { BYTES_PER_STEP = 4, ENTRY_SIZE = 64 };
    uint32_t known = pool->blobs.count;
    uint32_t id = fp_spend(x, 1) ? fp_pool_intern(x->arena, pool, bytes, size) : FP_NONE;

    if (id == known)
        fp_spend(x, (ENTRY_SIZE + size) / BYTES_PER_STEP);
    return id;
}

fp_expr fp_intern_terms(fp_exprs *x, fp_terms terms)
{
    if (terms.count == 0)
        return FP_NOUGHT;
    for (uint32_t i = 0; i < terms.count; i++)
        if (!fits(terms.items[i].coefficient))
            return FP_OVERFLOW;
    if (terms.count == 1 && terms.items[0].monomial == FP_UNIT_MONOMIAL &&
        terms.items[0].coefficient >= 0 && terms.items[0].coefficient < FP_SMALL_TAG)
        return FP_SMALL(terms.items[0].coefficient);

    uint32_t known = x->polynomial_summaries.count;

    if (terms.count > FP_MAX_TERMS ||
        FP_RESERVE(x->arena, &x->polynomial_summaries, (size_t)known + 1) != FP_OK)
        return FP_UNKNOWN;

    uint32_t index = intern(x, &x->polynomials, terms.items, terms.count * sizeof(fp_term));

    if (index == FP_NONE)
        return FP_UNKNOWN;
    if (index == known)
        x->polynomial_summaries.items[x->polynomial_summaries.count++] =
            fp_summarise_terms(x, terms);

    const fp_summary *summary = &x->polynomial_summaries.items[index];

    if (summary->length > FP_MAX_EXPR_LENGTH || summary->depth > FP_MAX_EXPR_DEPTH)
        return FP_UNKNOWN;
    return index + FP_OVERFLOW + 1;
}

fp_expr fp_wide_constant(fp_exprs *x, fp_wide value)
{
    if (value >= 0 && value < FP_SMALL_TAG)
        return FP_SMALL(value);
    return fp_intern_terms(x, (fp_terms){&(fp_term){.coefficient = value}, 1});
}

fp_expr fp_int(fp_exprs *x, int64_t value)
{
    return fp_wide_constant(x, value);
}

fp_expr fp_count(fp_exprs *x, uint64_t value)
{
    return fp_wide_constant(x, value);
}

static uint32_t intern_monomial(fp_exprs *x, fp_ids factors)
{
    return intern(x, &x->monomials, factors.items, factors.count * sizeof(uint32_t));
}

fp_expr fp_term_expr(fp_exprs *x, fp_wide coefficient, fp_ids factors)
{
    fp_term term = {coefficient, intern_monomial(x, factors), 0};

    if (term.monomial == FP_NONE)
        return FP_UNKNOWN;
    return fp_intern_terms(x, (fp_terms){&term, coefficient != 0});
}

fp_expr fp_atom_expr(fp_exprs *x, fp_atom atom)
{
    uint32_t known = x->atom_summaries.count;

    if (FP_RESERVE(x->arena, &x->atom_summaries, (size_t)known + 1) != FP_OK)
        return FP_UNKNOWN;

    uint32_t id = intern(x, &x->atoms, &atom, sizeof atom);

    if (id == FP_NONE)
        return FP_UNKNOWN;
    if (id == known)
        x->atom_summaries.items[x->atom_summaries.count++] = fp_summarise_atom(x, atom);
    return fp_term_expr(x, 1, (fp_ids){&id, 1});
}

bool fp_as_wide(const fp_exprs *x, fp_expr e, fp_wide *value)
{
    if (fp_is_small(e)) {
        *value = e & ~FP_SMALL_TAG;
        return true;
    }
    if (!fp_is_known(e))
        return false;

    fp_term storage;
    fp_terms terms = fp_terms_of(x, e, &storage);

    if (terms.count != 1 || terms.items[0].monomial != FP_UNIT_MONOMIAL)
        return false;
    *value = terms.items[0].coefficient;
    return true;
}

bool fp_as_int(const fp_exprs *x, fp_expr e, int64_t *value)
{
    fp_wide wide;

    if (!fp_as_wide(x, e, &wide) || wide < INT64_MIN || wide > INT64_MAX)
        return false;
    *value = (int64_t)wide;
    return true;
}

bool fp_as_count(const fp_exprs *x, fp_expr e, uint64_t *value)
{
    fp_wide wide;

    if (!fp_as_wide(x, e, &wide) || wide < 0)
        return false;
    *value = (uint64_t)wide;
    return true;
}

fp_expr fp_constant_term(fp_exprs *x, fp_expr e)
{
    if (!fp_is_known(e) || fp_is_small(e))
        return e;

    fp_term storage;
    const fp_term *first = fp_terms_of(x, e, &storage).items;

    return fp_wide_constant(x, first->monomial == FP_UNIT_MONOMIAL ? first->coefficient : 0);
}

uint32_t fp_next_atom(const fp_exprs *x, fp_atom_walk *walk)
{
    fp_term storage;
    fp_terms terms = fp_is_known(walk->e) ? fp_terms_of(x, walk->e, &storage) : (fp_terms){0};

    for (; walk->term < terms.count; walk->term++, walk->factor = 0) {
        fp_ids factors = fp_factors(x, terms.items[walk->term].monomial);

        if (walk->factor < factors.count)
            return factors.items[walk->factor++];
    }
    return FP_NONE;
}

fp_expr fp_map_atoms(fp_exprs *x, fp_expr e,
                     fp_expr (*map)(fp_exprs *x, uint32_t atom, const void *context),
                     const void *context)
{
    fp_term storage;
    fp_terms terms = fp_terms_of(x, e, &storage);
    fp_expr sums[TERM_COUNT_BITS + 1], sum = FP_NOUGHT;
    uint32_t count = 0;

    if (!fp_spend(x, terms.count))
        return FP_UNKNOWN;
    for (uint32_t t = 0; t < terms.count; t++) {
        fp_ids factors = fp_factors(x, terms.items[t].monomial);
        fp_expr product = fp_wide_constant(x, terms.items[t].coefficient);

        for (uint32_t f = 0; f < factors.count; f++)
            product = fp_mul(x, product, map(x, factors.items[f], context));
        /* Summed in pairs, as a counter carries: every partial sum is interned, so adding one
         * term at a time would take quadratic memory. */
        for (uint32_t carry = t; carry & 1; carry >>= 1)
            product = fp_add(x, sums[--count], product);
        sums[count++] = product;
    }
    while (count > 0)
        sum = fp_add(x, sums[--count], sum);
    return sum;
}

uint32_t fp_sole_atom(const fp_exprs *x, const fp_term *term)
{
    fp_ids factors = fp_factors(x, term->monomial);

    return factors.count == 1 ? factors.items[0] : FP_NONE;
}

uint32_t fp_as_atom(const fp_exprs *x, fp_expr e)
{
    if (!fp_is_known(e))
        return FP_NONE;

    fp_term storage;
    fp_terms terms = fp_terms_of(x, e, &storage);

    return terms.count == 1 && terms.items[0].coefficient == 1 ? fp_sole_atom(x, terms.items)
                                                               : FP_NONE;
}

static int compare_terms(const void *left, const void *right)
{
    uint64_t a = ((const fp_term *)left)->monomial, b = ((const fp_term *)right)->monomial;

    return (a > b) - (a < b);
}

/* Sorts the first `count` pending terms and adds up the like ones. */
static fp_expr collect_pending(fp_exprs *x, uint32_t count)
{
    fp_term *terms = x->pending.items;
    uint32_t kept = 0;

    if (!fp_spend(x, count))
        return FP_UNKNOWN;
    if (count > 1)
        qsort(terms, count, sizeof *terms, compare_terms);
    for (uint32_t i = 0; i < count;) {
        fp_term sum = terms[i++];

        for (; i < count && terms[i].monomial == sum.monomial; i++)
            sum.coefficient += terms[i].coefficient;
        if (sum.coefficient != 0)
            terms[kept++] = sum;
    }
    return fp_intern_terms(x, (fp_terms){terms, kept});
}

static fp_expr add_signed(fp_exprs *x, fp_expr a, int sign, fp_expr b)
{
    if (fp_is_small(a) && fp_is_small(b))
        return fp_int(x, (int64_t)(a & ~FP_SMALL_TAG) + sign * (int64_t)(b & ~FP_SMALL_TAG));
    if (!fp_is_known(a) || !fp_is_known(b))
        return fp_not_known(a, b);
    if (b == FP_NOUGHT)
        return a;

    fp_term left_storage, right_storage;
    fp_terms left = fp_terms_of(x, a, &left_storage), right = fp_terms_of(x, b, &right_storage);
    uint32_t count = 0;

    if (FP_RESERVE(x->arena, &x->pending, (size_t)left.count + right.count) != FP_OK)
        return FP_UNKNOWN;
    for (uint32_t i = 0; i < left.count; i++)
        x->pending.items[count++] = left.items[i];
    for (uint32_t i = 0; i < right.count; i++)
        x->pending.items[count++] =
            (fp_term){sign * right.items[i].coefficient, right.items[i].monomial, 0};
    return collect_pending(x, count);
}

fp_expr fp_add(fp_exprs *x, fp_expr a, fp_expr b)
{
    return add_signed(x, a, 1, b);
}

fp_expr fp_sub(fp_exprs *x, fp_expr a, fp_expr b)
{
    return add_signed(x, a, -1, b);
}

static uint32_t multiply_monomials(fp_exprs *x, uint64_t a, uint64_t b)
{
    if (a == FP_UNIT_MONOMIAL || b == FP_UNIT_MONOMIAL)
        return (uint32_t)(a + b);

    fp_ids left = fp_factors(x, a), right = fp_factors(x, b);
    uint32_t factors[FP_MAX_DEGREE];
    uint32_t count = left.count + right.count;

    if (count > FP_MAX_DEGREE)
        return FP_NONE;
    memcpy(factors, left.items, left.count * sizeof *factors);
    memcpy(factors + left.count, right.items, right.count * sizeof *factors);
    fp_sort_ids(factors, count);
    return intern_monomial(x, (fp_ids){factors, count});
}

fp_expr fp_mul(fp_exprs *x, fp_expr a, fp_expr b)
{
    if (fp_is_small(a) && fp_is_small(b))
        return fp_count(x, (uint64_t)(a & ~FP_SMALL_TAG) * (b & ~FP_SMALL_TAG));
    /* An empty tensor has no elements, however large its other sizes. */
    if ((a == FP_NOUGHT && b == FP_OVERFLOW) || (a == FP_OVERFLOW && b == FP_NOUGHT))
        return FP_NOUGHT;
    if (!fp_is_known(a) || !fp_is_known(b))
        return fp_not_known(a, b);
    if (a == FP_ONE || b == FP_ONE)
        return a == FP_ONE ? b : a;

    fp_term left_storage, right_storage;
    fp_terms left = fp_terms_of(x, a, &left_storage), right = fp_terms_of(x, b, &right_storage);
    uint32_t count = left.count * right.count;

    if (count > 4 * FP_MAX_TERMS || FP_RESERVE(x->arena, &x->pending, count) != FP_OK)
        return FP_UNKNOWN;
    for (uint32_t i = 0; i < count; i++) {
        const fp_term *p = &left.items[i / right.count], *q = &right.items[i % right.count];
        fp_term product = {.monomial = multiply_monomials(x, p->monomial, q->monomial)};

        if (product.monomial == FP_NONE)
            return FP_UNKNOWN;
        if (__builtin_mul_overflow(p->coefficient, q->coefficient, &product.coefficient) ||
            !fits(product.coefficient))
            return FP_OVERFLOW;
        x->pending.items[i] = product;
    }
    return collect_pending(x, count);
}

fp_expr fp_scale(fp_exprs *x, int64_t factor, fp_expr a)
{
    return fp_mul(x, fp_int(x, factor), a);
}
