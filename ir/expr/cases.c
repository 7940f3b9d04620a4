/* Identities between min and max that only show when the cases are told apart. */
#include "ir/expr/polynomial.h"

/* Both searches multiply the work, so they are for small expressions. */
enum { MAX_WEIGHT = 200, MAX_CHOICES = 3, MAX_SYMBOLS = 4 };

static bool is_choice(fp_atom atom)
{
    return atom.kind != FP_ATOM_SYMBOL && atom.kind != FP_ATOM_FLOORDIV;
}

/* min(n, 2) + max(n - 2, 0) is n: take an operand of each, and try to prove that nothing changed.
 */
static fp_expr without_opposed_choices(fp_exprs *x, fp_expr e)
{
    fp_term storage, choices[MAX_CHOICES];
    fp_terms terms = fp_terms_of(x, e, &storage);
    uint32_t count = 0;

    for (uint32_t i = 0; i < terms.count && count < MAX_CHOICES; i++) {
        uint32_t id = fp_sole_atom(x, &terms.items[i]);

        if (id != FP_NONE && is_choice(fp_atom_at(x, id)))
            choices[count++] = terms.items[i];
    }
    for (uint32_t picks = 0; count > 1 && picks < 1U << count; picks++) {
        fp_expr guess = e;

        for (uint32_t i = 0; i < count; i++) {
            fp_atom atom = fp_atom_at(x, fp_sole_atom(x, &choices[i]));
            fp_expr change = fp_sub(x, picks >> i & 1 ? atom.b : atom.a, fp_atom_expr(x, atom));

            guess =
                fp_add(x, guess, fp_mul(x, fp_wide_constant(x, choices[i].coefficient), change));
        }
        if (fp_proves_le(x, guess, e) && fp_proves_le(x, e, guess))
            return guess;
    }
    return e;
}

typedef struct {
    fp_expr symbol, value;
} replacement;

static fp_expr replace(fp_exprs *x, fp_expr e, fp_expr symbol, fp_expr value);

static fp_expr replace_atom(fp_exprs *x, uint32_t id, const void *context)
{
    const replacement *r = context;
    fp_atom atom = fp_atom_at(x, id);

    if (atom.kind != FP_ATOM_SYMBOL)
        return fp_apply_atom(x, atom.kind, replace(x, atom.a, r->symbol, r->value),
                             replace(x, atom.b, r->symbol, r->value));

    fp_expr symbol = x->symbols.items[atom.a].expr;

    return symbol == r->symbol ? r->value : symbol;
}

/* Unlike fp_substitute it replaces once, so `value` may mention the symbol. */
static fp_expr replace(fp_exprs *x, fp_expr e, fp_expr symbol, fp_expr value)
{
    if (!fp_is_known(e) || fp_is_small(e))
        return e;
    return fp_map_atoms(x, e, replace_atom, &(replacement){symbol, value});
}

typedef struct {
    fp_expr items[MAX_SYMBOLS];
    uint32_t count;
} symbol_set;

static void find_symbols_in_choices(const fp_exprs *x, fp_expr e, bool inside, symbol_set *found)
{
    fp_atom_walk walk = {.e = e};

    for (uint32_t id; (id = fp_next_atom(x, &walk)) != FP_NONE;) {
        fp_atom atom = fp_atom_at(x, id);

        if (atom.kind != FP_ATOM_SYMBOL) {
            find_symbols_in_choices(x, atom.a, inside || is_choice(atom), found);
            find_symbols_in_choices(x, atom.b, inside || is_choice(atom), found);
        } else if (inside && found->count < MAX_SYMBOLS &&
                   fp_find_id(FP_IDS(*found), x->symbols.items[atom.a].expr) == FP_NONE) {
            found->items[found->count++] = x->symbols.items[atom.a].expr;
        }
    }
}

/* max(min(n, 1) + n - 1, 0) is n: simplify for n >= 1, and see whether that holds at 0 too. */
static fp_expr without_empty_case(fp_exprs *x, fp_expr e, fp_expr symbol)
{
    fp_expr shifted = replace(x, e, symbol, fp_add(x, symbol, FP_ONE));
    fp_expr guess = replace(x, shifted, symbol, fp_sub(x, symbol, FP_ONE));

    if (!fp_is_known(guess) || fp_summary_of(x, guess).weight >= fp_summary_of(x, e).weight)
        return e;
    return fp_proves_equal(replace(x, guess, symbol, FP_NOUGHT), replace(x, e, symbol, FP_NOUGHT))
               ? guess
               : e;
}

fp_expr fp_simplify(fp_exprs *x, fp_expr e)
{
    symbol_set symbols = {.count = 0};

    if (!fp_is_known(e) || fp_summary_of(x, e).weight > MAX_WEIGHT)
        return e;
    e = without_opposed_choices(x, e);
    find_symbols_in_choices(x, e, false, &symbols);
    for (uint32_t i = 0; i < symbols.count; i++)
        e = without_empty_case(x, e, symbols.items[i]);
    return e;
}
