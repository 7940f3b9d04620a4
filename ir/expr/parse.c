#include "ir/expr/parse.h"

#include <string.h>

#include "base/quote.h"
#include "ir/expr/polynomial.h"

typedef struct {
    fp_exprs *x;
    const char *at, *end;
    fp_symbol_origin origin;
    int depth;
    fp_text name;
    fp_error *error;
} parser;

typedef fp_expr binary_function(fp_exprs *x, fp_expr a, fp_expr b);

static fp_status parse_sum(parser *p, fp_expr *result);

static int peek(parser *p)
{
    while (fp_blank_length(p->at, p->end))
        p->at += fp_blank_length(p->at, p->end);
    return p->at < p->end ? (unsigned char)*p->at : '\0';
}

static bool accept(parser *p, const char *token)
{
    size_t length = strlen(token);

    if (peek(p) != *token || (size_t)(p->end - p->at) < length || memcmp(p->at, token, length) != 0)
        return false;
    p->at += length;
    return true;
}

static fp_status close_parenthesis(parser *p)
{
    return accept(p, ")") ? FP_OK : fp_fail(p->error, FP_ERR_FORMAT, "expected ')' in this size");
}

static fp_status parse_number(parser *p, uint64_t *value)
{
    const char *start = p->at;

    for (*value = 0; p->at < p->end && fp_is_digit(*p->at); p->at++) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *p->at - '0', value)) {
            p->at = start;
            return fp_fail(p->error, FP_ERR_FORMAT, "this number does not fit 64 bits");
        }
    }
    return FP_OK;
}

static fp_status parse_call(parser *p, binary_function *function, fp_expr *result)
{
    FP_TRY(parse_sum(p, result));
    if (peek(p) != ',')
        return fp_fail(p->error, FP_ERR_FORMAT, "expected ',' and a second size");
    while (accept(p, ",")) {
        fp_expr next;

        FP_TRY(parse_sum(p, &next));
        *result = function(p->x, *result, next);
    }
    return close_parenthesis(p);
}

static fp_status parse_name(parser *p, fp_expr *result)
{
    const char *start = p->at;

    fp_text_clear(&p->name);
    if (*p->at == '"') {
        if (!fp_unquote(&p->at, p->end, &p->name))
            return fp_fail(p->error, FP_ERR_FORMAT, "this quoted name has a bad escape, or no end");
    } else {
        while (p->at < p->end && (fp_is_letter((unsigned char)*p->at) || fp_is_digit(*p->at)) &&
               !fp_blank_length(p->at, p->end))
            p->at++;
        fp_text_append(&p->name, start, (size_t)(p->at - start));
    }
    FP_TRY(fp_text_status(&p->name));
    if (p->name.length > FP_MAX_SYMBOL_LENGTH) {
        p->at = start;
        return fp_fail(p->error, FP_ERR_LIMIT,
                       "the name of a size has at most %d bytes; shorten it", FP_MAX_SYMBOL_LENGTH);
    }

    const char *name = fp_text_string(&p->name);
    binary_function *function = strcmp(name, "min") == 0         ? fp_min
                                : strcmp(name, "max") == 0       ? fp_max
                                : strcmp(name, "broadcast") == 0 ? fp_broadcast
                                                                 : NULL;

    if (function && accept(p, "("))
        return parse_call(p, function, result);
    *result = fp_symbol(p->x, name, p->origin);
    return FP_OK;
}

static fp_status parse_atom(parser *p, fp_expr *result)
{
    uint64_t number;

    *result = FP_UNKNOWN;
    if (accept(p, "?"))
        return FP_OK;
    if (accept(p, "(")) {
        FP_TRY(parse_sum(p, result));
        return close_parenthesis(p);
    }
    if (peek(p) == '"' || fp_is_letter(peek(p)))
        return parse_name(p, result);
    if (!fp_is_digit(peek(p)))
        return fp_fail(p->error, FP_ERR_FORMAT, "expected a size: a number, a name or '?'");
    FP_TRY(parse_number(p, &number));
    *result = fp_count(p->x, number);
    return FP_OK;
}

static fp_status parse_factor(parser *p, fp_expr *result)
{
    bool negative = false;
    uint64_t exponent = UINT64_MAX;

    while (accept(p, "-"))
        negative = !negative;
    FP_TRY(parse_atom(p, result));
    if (accept(p, "**")) {
        fp_expr base = *result;

        if (fp_is_digit(peek(p)))
            FP_TRY(parse_number(p, &exponent));
        if (exponent > 64)
            return fp_fail(p->error, FP_ERR_FORMAT, "an exponent must be a number up to 64");
        for (*result = FP_ONE; exponent > 0; exponent--)
            *result = fp_mul(p->x, *result, base);
    }
    if (negative)
        *result = fp_scale(p->x, -1, *result);
    return FP_OK;
}

static fp_status parse_product(parser *p, fp_expr *result)
{
    FP_TRY(parse_factor(p, result));
    for (;;) {
        binary_function *function = accept(p, "*")    ? fp_mul
                                    : accept(p, "//") ? fp_floordiv
                                    : accept(p, "%")  ? fp_mod
                                                      : NULL;
        fp_expr next;

        if (!function)
            return FP_OK;
        FP_TRY(parse_factor(p, &next));
        *result = function(p->x, *result, next);
    }
}

static fp_status parse_sum(parser *p, fp_expr *result)
{
    /* A printed atom takes up to two pairs of parentheses. */
    if (++p->depth > 2 * FP_MAX_EXPR_DEPTH + 1)
        return fp_fail(p->error, FP_ERR_LIMIT, "this size nests too deeply; simplify it");
    FP_TRY(parse_product(p, result));
    for (;;) {
        binary_function *function = accept(p, "+") ? fp_add : accept(p, "-") ? fp_sub : NULL;
        fp_expr next;

        if (!function)
            break;
        FP_TRY(parse_product(p, &next));
        *result = function(p->x, *result, next);
    }
    p->depth--;
    return FP_OK;
}

fp_status fp_expr_parse(fp_exprs *x, fp_blob text, fp_symbol_origin origin, fp_expr *result,
                        size_t *length, fp_error *error)
{
    const char *start = text.bytes;
    fp_arena scratch = fp_arena_make(&x->arena->allocator);
    parser p = {x, start, start + text.size, origin, .name = {.arena = &scratch}, .error = error};
    fp_status status = parse_sum(&p, result);

    *length = (size_t)(p.at - start);
    fp_arena_free(&scratch);
    FP_TRY(fp_arena_status(x->arena));
    return status;
}
