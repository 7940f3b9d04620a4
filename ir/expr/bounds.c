/* Proofs of order, and the operations that they simplify: min, max and broadcast. */
#include "ir/expr/polynomial.h"

enum { PROOF_STEPS = 48, MAX_OPERANDS = 16 };

static bool proves_non_negative(fp_exprs *x, fp_expr e, int *steps);

/* Tries to prove e = factor * atom + rest >= 0 from what the atom lies between. */
static bool proves_through_atom(fp_exprs *x, fp_expr e, const fp_term *term, int *steps)
{
    uint32_t id = fp_sole_atom(x, term);

    if (id == FP_NONE || fp_atom_at(x, id).kind == FP_ATOM_SYMBOL)
        return false;

    fp_atom atom = fp_atom_at(x, id);
    bool positive = term->coefficient > 0;
    fp_expr factor = fp_wide_constant(x, term->coefficient);
    fp_expr rest = fp_sub(x, e, fp_term_expr(x, term->coefficient, (fp_ids){&id, 1}));

    if (atom.kind == FP_ATOM_FLOORDIV) {
        /* a - (b - 1) <= b * (a // b) <= a; and b * e > -b is enough for a whole number e. */
        fp_expr slack = fp_sub(x, atom.b, FP_ONE);
        fp_expr worst = positive ? fp_sub(x, atom.a, slack) : atom.a;
        fp_expr scaled = fp_add(x, fp_mul(x, atom.b, rest), fp_mul(x, factor, worst));

        return fp_summary_of(x, atom.b).range.low > 0 &&
               proves_non_negative(x, fp_add(x, scaled, slack), steps);
    }

    /* The atom is one of its operands. Either will do when both bound it from the right side. */
    bool either = atom.kind == (positive ? FP_ATOM_MAX : FP_ATOM_MIN);
    bool first = proves_non_negative(x, fp_add(x, rest, fp_mul(x, factor, atom.a)), steps);

    if (first == either)
        return first;
    return proves_non_negative(x, fp_add(x, rest, fp_mul(x, factor, atom.b)), steps);
}

static bool proves_non_negative(fp_exprs *x, fp_expr e, int *steps)
{
    if (!fp_is_known(e))
        return false;

    fp_interval range = fp_summary_of(x, e).range;

    if (range.low >= 0 || range.high < 0 || --*steps < 0)
        return range.low >= 0;

    fp_term storage;
    fp_terms terms = fp_terms_of(x, e, &storage);

    for (uint32_t i = terms.count; i-- > 0 && *steps > 0;)
        if (proves_through_atom(x, e, &terms.items[i], steps))
            return true;
    return false;
}

bool fp_proves_le(fp_exprs *x, fp_expr a, fp_expr b)
{
    int steps = PROOF_STEPS;

    if (!fp_is_known(a) || !fp_is_known(b))
        return false;
    /* Also settles constants whose difference would overflow. */
    if (fp_summary_of(x, a).range.high <= fp_summary_of(x, b).range.low)
        return true;
    if (fp_summary_of(x, a).range.low > fp_summary_of(x, b).range.high)
        return false;
    return proves_non_negative(x, fp_sub(x, b, a), &steps);
}

bool fp_proves_lt(fp_exprs *x, fp_expr a, fp_expr b)
{
    return fp_proves_le(x, fp_add(x, a, FP_ONE), b);
}

/* min, max and broadcast are associative, commutative and idempotent. So each is kept as a sorted
 * set of operands, nested to the left. */
typedef struct {
    fp_expr items[2 * MAX_OPERANDS];
    uint32_t count;
} operand_set;

static void add_operands(const fp_exprs *x, fp_atom_kind kind, fp_expr e, operand_set *set)
{
    for (uint32_t room = MAX_OPERANDS; room > 1; room--) {
        uint32_t atom = fp_as_atom(x, e);

        if (atom == FP_NONE || fp_atom_at(x, atom).kind != kind)
            break;
        set->items[set->count++] = fp_atom_at(x, atom).b;
        e = fp_atom_at(x, atom).a;
    }
    set->items[set->count++] = e;
}

/* Whether broadcasting `kept` with `other`, if that is valid at all, gives `kept`. */
static bool broadcast_keeps(fp_exprs *x, fp_expr kept, fp_expr other)
{
    if (other == FP_ONE || kept == FP_NOUGHT || fp_summary_of(x, kept).range.low > 1)
        return true;
    /* Only kept = 1 could differ, and there the bounds pin `other` to 1 as well. This is the
     * slice of a position table, min(sequence, 512), meeting the sequence. */
    return fp_proves_le(x, other, kept) && fp_proves_le(x, fp_min(x, kept, FP_ONE), other);
}

static bool makes_redundant(fp_exprs *x, fp_atom_kind kind, fp_expr kept, fp_expr other)
{
    if (kept == other)
        return true;
    if (!fp_spend(x, 1))
        return false;
    if (kind == FP_ATOM_BROADCAST)
        return broadcast_keeps(x, kept, other);
    return kind == FP_ATOM_MIN ? fp_proves_le(x, kept, other) : fp_proves_le(x, other, kept);
}

/* Sorts the operands of both sides, and makes the redundant ones FP_UNKNOWN. Those of one side were
 * compared when it was made. */
static operand_set join_operands(fp_exprs *x, fp_atom_kind kind, fp_expr a, fp_expr b)
{
    operand_set of_a = {.count = 0};
    bool is_of_a[FP_COUNT_OF(of_a.items)];

    add_operands(x, kind, a, &of_a);

    operand_set set = of_a;

    add_operands(x, kind, b, &set);
    fp_sort_ids(set.items, set.count);
    for (uint32_t i = 0; i < set.count; i++)
        is_of_a[i] = fp_find_id(FP_IDS(of_a), set.items[i]) != FP_NONE;
    for (uint32_t i = 0; i < set.count; i++)
        for (uint32_t j = 0; j < set.count && set.items[i] != FP_UNKNOWN; j++)
            if (j != i && set.items[j] != FP_UNKNOWN &&
                (is_of_a[i] != is_of_a[j] || set.items[i] == set.items[j]) &&
                makes_redundant(x, kind, set.items[j], set.items[i]))
                set.items[i] = FP_UNKNOWN;
    return set;
}

static fp_expr combine(fp_exprs *x, fp_atom_kind kind, fp_expr a, fp_expr b)
{
    fp_expr result = FP_UNKNOWN;

    if (!fp_is_known(a) || !fp_is_known(b))
        return fp_not_known(a, b);
    if (makes_redundant(x, kind, a, b))
        return a;
    if (makes_redundant(x, kind, b, a))
        return b;

    operand_set set = join_operands(x, kind, a, b);

    for (uint32_t i = 0; i < set.count; i++) {
        if (set.items[i] == FP_UNKNOWN)
            continue;
        result = result == FP_UNKNOWN ? set.items[i]
                                      : fp_atom_expr(x, (fp_atom){kind, result, set.items[i]});
        if (!fp_is_known(result))
            break;
    }
    return result;
}

fp_expr fp_min(fp_exprs *x, fp_expr a, fp_expr b)
{
    return combine(x, FP_ATOM_MIN, a, b);
}

fp_expr fp_max(fp_exprs *x, fp_expr a, fp_expr b)
{
    return combine(x, FP_ATOM_MAX, a, b);
}

fp_expr fp_broadcast(fp_exprs *x, fp_expr a, fp_expr b)
{
    fp_wide value;

    if (a == b || b == FP_ONE)
        return a;
    if (a == FP_ONE)
        return b;

    /* A constant other than 1 decides the result, even against an unknown size. */
    bool a_fixed = fp_as_wide(x, a, &value), b_fixed = fp_as_wide(x, b, &value);

    if (a_fixed && b_fixed)
        return FP_UNKNOWN;
    if (a_fixed || b_fixed)
        return a_fixed ? a : b;
    return combine(x, FP_ATOM_BROADCAST, a, b);
}

fp_expr fp_apply_atom(fp_exprs *x, fp_atom_kind kind, fp_expr a, fp_expr b)
{
    if (kind == FP_ATOM_FLOORDIV)
        return fp_floordiv(x, a, b);
    return kind == FP_ATOM_BROADCAST ? fp_broadcast(x, a, b) : combine(x, kind, a, b);
}
