#include "ir/expr/polynomial.h"

#include <string.h>

#include "base/quote.h"

enum { STEPS_PER_SYMBOL = 256 };

/* Python's keywords, and the functions that a printed expression calls. */
static const char *const reserved_words[] = {
    "False",   "None",     "True",     "and",    "as",   "assert",    "async",  "await",
    "break",   "class",    "continue", "def",    "del",  "elif",      "else",   "except",
    "finally", "for",      "from",     "global", "if",   "import",    "in",     "is",
    "lambda",  "nonlocal", "not",      "or",     "pass", "raise",     "return", "try",
    "while",   "with",     "yield",    "min",    "max",  "broadcast",
};

static bool is_word_character(char c)
{
    return fp_is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool is_taken(const fp_exprs *x, const fp_text *word)
{
    for (size_t i = 0; i < FP_COUNT_OF(reserved_words); i++)
        if (strcmp(fp_text_string(word), reserved_words[i]) == 0)
            return true;
    return fp_pool_find(&x->identifiers, word->bytes, word->length) != FP_NONE;
}

/* "past length + 1" becomes past_length_1. */
static void make_identifier(const fp_exprs *x, const char *name, fp_text *word)
{
    bool gap = false;

    for (const char *at = name; *at; at++) {
        if (!is_word_character(*at)) {
            gap = word->length > 0;
            continue;
        }
        if (gap || (word->length == 0 && fp_is_digit(*at)))
            fp_text_add(word, "_");
        fp_text_append(word, at, 1);
        gap = false;
    }
    if (word->length == 0)
        fp_text_add(word, "size");
    while (is_taken(x, word) && fp_text_status(word) == FP_OK)
        fp_text_format(word, "_%u", (unsigned)x->symbols.count);
}

fp_expr fp_symbol(fp_exprs *x, const char *name, fp_symbol_origin origin)
{
    uint32_t index = fp_pool_find(&x->names, name, strlen(name));
    fp_text word = {.arena = x->arena};

    /* After a failed allocation the three tables may be out of step. */
    if (x->arena->failed)
        return FP_UNKNOWN;
    if (index != FP_NONE)
        return x->symbols.items[index].expr;
    if (!fp_spend(x, STEPS_PER_SYMBOL))
        return FP_UNKNOWN;
    index = x->symbols.count;
    make_identifier(x, name, &word);
    if (FP_RESERVE(x->arena, &x->symbols, (size_t)index + 1) != FP_OK || x->arena->failed ||
        fp_pool_intern(x->arena, &x->names, name, strlen(name)) != index ||
        fp_pool_intern(x->arena, &x->identifiers, word.bytes, word.length) != index)
        return FP_UNKNOWN;

    fp_symbol_info *symbol = &x->symbols.items[x->symbols.count++];

    *symbol = (fp_symbol_info){
        .name = x->names.blobs.items[index].bytes,
        .identifier = x->identifiers.blobs.items[index].bytes,
        .origin = origin,
    };
    symbol->expr = fp_atom_expr(x, (fp_atom){FP_ATOM_SYMBOL, index, 0});
    return symbol->expr;
}

uint32_t fp_symbol_count(const fp_exprs *x)
{
    return x->symbols.count;
}

const fp_symbol_info *fp_symbol_at(const fp_exprs *x, uint32_t index)
{
    return &x->symbols.items[index];
}

uint32_t fp_find_symbol(const fp_exprs *x, const char *name)
{
    uint32_t index = fp_pool_find(&x->names, name, strlen(name));

    if (index == FP_NONE)
        index = fp_pool_find(&x->identifiers, name, strlen(name));
    return index < x->symbols.count ? index : FP_NONE;
}

uint32_t fp_as_symbol(const fp_exprs *x, fp_expr e)
{
    uint32_t atom = fp_as_atom(x, e);

    if (atom == FP_NONE || fp_atom_at(x, atom).kind != FP_ATOM_SYMBOL)
        return FP_NONE;
    return fp_atom_at(x, atom).a;
}

void fp_mark_symbols(const fp_exprs *x, fp_expr e, bool *used)
{
    fp_atom_walk walk = {.e = e};

    for (uint32_t id; (id = fp_next_atom(x, &walk)) != FP_NONE;) {
        fp_atom atom = fp_atom_at(x, id);

        if (atom.kind == FP_ATOM_SYMBOL) {
            used[atom.a] = true;
            continue;
        }
        fp_mark_symbols(x, atom.a, used);
        fp_mark_symbols(x, atom.b, used);
    }
}

bool fp_depends_on_data(const fp_exprs *x, fp_expr e)
{
    return fp_is_known(e) && fp_summary_of(x, e).depends_on_data;
}
