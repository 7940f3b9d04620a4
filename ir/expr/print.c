/* Parts are sorted by their text, never by their ids, so that equal values print the same. */
#include "ir/expr/polynomial.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const fp_exprs *x;
    fp_spelling spelling;
    fp_arena *scratch;
} printer;

typedef struct {
    const char *text;
    uint32_t degree;
    fp_wide coefficient;
} piece;

typedef FP_VEC(piece) piece_vec;

static const char *spell_expr(const printer *p, fp_expr e);

static int compare_pieces(const void *left, const void *right)
{
    const piece *a = left, *b = right;

    return a->degree != b->degree ? (a->degree < b->degree) - (a->degree > b->degree)
                                  : strcmp(a->text, b->text);
}

/* Running out of memory marks the scratch arena, which fp_expr_print checks. */
static void add_piece(const printer *p, piece_vec *pieces, piece added)
{
    (void)FP_PUSH(p->scratch, pieces, added);
}

static void sort_pieces(piece_vec *pieces)
{
    if (pieces->count > 1)
        qsort(pieces->items, pieces->count, sizeof(piece), compare_pieces);
}

static void print_operand(const printer *p, fp_expr e, fp_text *out)
{
    bool bare = fp_is_small(e) || fp_as_symbol(p->x, e) != FP_NONE;

    fp_text_format(out, bare ? "%s" : "(%s)", spell_expr(p, e));
}

static void print_call(const printer *p, fp_atom atom, fp_text *out)
{
    piece_vec operands = {0};
    bool exact = atom.kind == FP_ATOM_BROADCAST && p->spelling == FP_SPELL_EXACT;

    fp_text_add(out, atom.kind == FP_ATOM_MIN ? "min(" : exact ? "broadcast(" : "max(");
    for (;;) {
        uint32_t inner = fp_as_atom(p->x, atom.a);

        add_piece(p, &operands, (piece){spell_expr(p, atom.b), !fp_is_small(atom.b), 0});
        if (inner == FP_NONE || fp_atom_at(p->x, inner).kind != atom.kind)
            break;
        atom = fp_atom_at(p->x, inner);
    }
    add_piece(p, &operands, (piece){spell_expr(p, atom.a), !fp_is_small(atom.a), 0});
    sort_pieces(&operands);
    for (uint32_t i = 0; i < operands.count; i++)
        fp_text_format(out, "%s%s", i ? ", " : "", operands.items[i].text);
    fp_text_add(out, ")");
}

static const char *spell_atom(const printer *p, uint32_t id, bool stands_alone)
{
    fp_atom atom = fp_atom_at(p->x, id);
    fp_text out = {.arena = p->scratch};

    if (atom.kind == FP_ATOM_SYMBOL)
        return p->x->symbols.items[atom.a].identifier;
    if (atom.kind == FP_ATOM_FLOORDIV) {
        fp_text_add(&out, stands_alone ? "" : "(");
        print_operand(p, atom.a, &out);
        fp_text_add(&out, "//");
        print_operand(p, atom.b, &out);
        fp_text_add(&out, stands_alone ? "" : ")");
    } else {
        print_call(p, atom, &out);
    }
    return fp_text_string(&out);
}

static piece spell_term(const printer *p, const fp_term *term)
{
    fp_ids factors = fp_factors(p->x, term->monomial);
    bool stands_alone = factors.count == 1 && term->coefficient == 1;
    piece_vec powers = {0};
    fp_text out = {.arena = p->scratch};

    for (uint32_t i = 0, power; i < factors.count; i += power) {
        bool is_symbol = fp_atom_at(p->x, factors.items[i]).kind == FP_ATOM_SYMBOL;

        for (power = 1; i + power < factors.count && factors.items[i + power] == factors.items[i];)
            power++;
        add_piece(p, &powers,
                  (piece){spell_atom(p, factors.items[i], stands_alone), is_symbol, power});
    }
    sort_pieces(&powers);
    for (uint32_t i = 0; i < powers.count; i++) {
        fp_text_format(&out, "%s%s", i ? "*" : "", powers.items[i].text);
        if (powers.items[i].coefficient > 1)
            fp_text_format(&out, "**%d", (int)powers.items[i].coefficient);
    }
    return (piece){fp_text_string(&out), factors.count, term->coefficient};
}

static const char *spell_expr(const printer *p, fp_expr e)
{
    fp_term storage;
    fp_terms terms = fp_terms_of(p->x, e, &storage);
    piece_vec pieces = {0};
    fp_text out = {.arena = p->scratch};

    for (uint32_t i = 0; i < terms.count; i++)
        add_piece(p, &pieces, spell_term(p, &terms.items[i]));
    sort_pieces(&pieces);
    for (uint32_t i = 0; i < pieces.count; i++) {
        const piece *term = &pieces.items[i];
        bool negative = term->coefficient < 0;
        uint64_t magnitude = (uint64_t)(negative ? -term->coefficient : term->coefficient);

        fp_text_add(&out, i ? (negative ? " - " : " + ") : (negative ? "-" : ""));
        if (magnitude != 1 || term->degree == 0)
            fp_text_format(&out, "%" PRIu64 "%s", magnitude, term->degree ? "*" : "");
        fp_text_add(&out, term->text);
    }
    return terms.count ? fp_text_string(&out) : "0";
}

void fp_expr_print(const fp_exprs *x, fp_expr e, fp_spelling spelling, fp_text *out)
{
    if (!fp_is_known(e)) {
        fp_text_add(out, e == FP_UNKNOWN ? "?" : "overflow");
    } else if (fp_is_small(e)) {
        fp_text_format(out, "%" PRIu32, e & ~FP_SMALL_TAG);
    } else {
        fp_arena scratch = fp_arena_make(&out->arena->allocator);

        fp_text_add(out, spell_expr(&(printer){x, spelling, &scratch}, e));
        out->arena->failed |= scratch.failed;
        fp_arena_free(&scratch);
    }
}
