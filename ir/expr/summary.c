/* The range and the printed size of a new atom or polynomial, from those of its parts. */
#include "ir/expr/polynomial.h"

#include <string.h>

/* What a term or a compound atom prints besides its parts. */
enum { PUNCTUATION = 6 };

static fp_wide lower_of(fp_wide a, fp_wide b)
{
    return a < b ? a : b;
}

static fp_wide higher_of(fp_wide a, fp_wide b)
{
    return a > b ? a : b;
}

static bool is_infinite(fp_wide value)
{
    return value >= FP_UNBOUNDED || value <= -FP_UNBOUNDED;
}

/* A bound that has left the finite range no longer bounds anything on its own side. */
static fp_interval widened(fp_wide low, fp_wide high)
{
    return (fp_interval){is_infinite(low) ? (low > 0 ? 1 : -FP_UNBOUNDED) : low,
                         is_infinite(high) ? (high < 0 ? -1 : FP_UNBOUNDED) : high};
}

static fp_wide bound_product(fp_wide a, fp_wide b)
{
    fp_wide product;

    if (__builtin_mul_overflow(a, b, &product) || is_infinite(product))
        return (a < 0) != (b < 0) ? -FP_UNBOUNDED : FP_UNBOUNDED;
    return product;
}

static fp_interval interval_product(fp_interval a, fp_interval b)
{
    fp_wide p = bound_product(a.low, b.low), q = bound_product(a.low, b.high);
    fp_wide r = bound_product(a.high, b.low), s = bound_product(a.high, b.high);

    return widened(lower_of(lower_of(p, q), lower_of(r, s)),
                   higher_of(higher_of(p, q), higher_of(r, s)));
}

static fp_interval interval_sum(fp_interval a, fp_interval b)
{
    return widened(is_infinite(a.low) || is_infinite(b.low) ? -FP_UNBOUNDED : a.low + b.low,
                   is_infinite(a.high) || is_infinite(b.high) ? FP_UNBOUNDED : a.high + b.high);
}

static fp_interval interval_quotient(fp_interval a, fp_interval b)
{
    if (b.low < 0)
        return (fp_interval){-FP_UNBOUNDED, FP_UNBOUNDED};

    /* A model that runs does not divide by zero. */
    fp_wide least = higher_of(b.low, 1), most = higher_of(b.high, 1);

    return (fp_interval){
        is_infinite(a.low) ? a.low : fp_wide_floordiv(a.low, a.low < 0 ? least : most),
        is_infinite(a.high) ? a.high : fp_wide_floordiv(a.high, a.high < 0 ? most : least),
    };
}

static fp_interval atom_range(fp_atom_kind kind, fp_interval a, fp_interval b)
{
    switch (kind) {
    case FP_ATOM_FLOORDIV:
        return interval_quotient(a, b);
    case FP_ATOM_MIN:
        return (fp_interval){lower_of(a.low, b.low), lower_of(a.high, b.high)};
    case FP_ATOM_MAX:
        return (fp_interval){higher_of(a.low, b.low), higher_of(a.high, b.high)};
    case FP_ATOM_BROADCAST:
        return (fp_interval){higher_of(0, lower_of(a.low, b.low)), higher_of(a.high, b.high)};
    case FP_ATOM_SYMBOL:
        break;
    }
    return (fp_interval){0, FP_UNBOUNDED};
}

static void absorb(fp_summary *whole, const fp_summary *part)
{
    /* Past the limit it is of no use, and the sums might wrap. */
    if (whole->length > FP_MAX_EXPR_LENGTH)
        return;
    whole->weight += part->weight;
    whole->length += part->length;
    if (part->depth > whole->depth)
        whole->depth = part->depth;
    whole->depends_on_data |= part->depends_on_data;
}

fp_summary fp_summarise_atom(const fp_exprs *x, fp_atom atom)
{
    if (atom.kind == FP_ATOM_SYMBOL)
        return (fp_summary){
            .range = {0, FP_UNBOUNDED},
            .weight = 1,
            .length =
                1 + (uint32_t)strnlen(x->symbols.items[atom.a].identifier, FP_MAX_EXPR_LENGTH),
            .depends_on_data = x->symbols.items[atom.a].origin == FP_SYMBOL_DATA,
        };

    fp_summary a = fp_summary_of(x, atom.a), b = fp_summary_of(x, atom.b);
    fp_summary summary = {.range = atom_range(atom.kind, a.range, b.range), .length = PUNCTUATION};

    absorb(&summary, &a);
    absorb(&summary, &b);
    summary.depth++;
    return summary;
}

fp_summary fp_summarise_terms(const fp_exprs *x, fp_terms terms)
{
    fp_summary summary = {.weight = terms.count, .length = PUNCTUATION * terms.count};

    for (uint32_t t = 0; t < terms.count; t++) {
        fp_ids factors = fp_factors(x, terms.items[t].monomial);
        fp_interval range = {terms.items[t].coefficient, terms.items[t].coefficient};

        for (uint32_t f = 0; f < factors.count; f++) {
            const fp_summary *atom = &x->atom_summaries.items[factors.items[f]];

            range = interval_product(range, atom->range);
            absorb(&summary, atom);
        }
        summary.range = interval_sum(summary.range, range);
    }
    return summary;
}
