#include "formats/text/scanner.h"

#include <stdio.h>
#include <string.h>

#include "base/quote.h"
#include "base/suggest.h"
#include "ir/build.h"
#include "ir/expr/parse.h"
#include "ir/real.h"

fp_scanner fp_scanner_over(fp_blob bytes)
{
    const char *start = bytes.size ? bytes.bytes : "", *end = start + bytes.size;

    start += fp_byte_order_mark(start, bytes.size);
    return (fp_scanner){.start = start, .at = start, .end = end};
}

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

int fp_scan_peek(fp_scanner *s)
{
    for (bool in_comment = false; s->at < s->end; s->at++) {
        if (is_line_end(*s->at)) {
            if (s->open_brackets == 0)
                return '\n';
            in_comment = false;
        } else if (*s->at == '#') {
            in_comment = true;
        } else if (fp_blank_length(s->at, s->end)) {
            s->at += fp_blank_length(s->at, s->end) - 1;
        } else if (!in_comment) {
            return (unsigned char)*s->at;
        }
    }
    return FP_END_OF_TEXT;
}

const char *fp_scan_position(fp_scanner *s)
{
    fp_scan_peek(s);
    return s->at;
}

bool fp_scan_accept(fp_scanner *s, char token)
{
    if (fp_scan_peek(s) != token)
        return false;
    s->at++;
    s->open_brackets += (token == '(' || token == '[') - (token == ')' || token == ']');
    return true;
}

fp_status fp_scan_expect(fp_scanner *s, char token)
{
    char what[16];

    if (fp_scan_accept(s, token))
        return FP_OK;
    snprintf(what, sizeof what, token == ')' || token == ']' ? "',' or '%c'" : "'%c'", token);
    return fp_scan_expected(s, what);
}

void fp_scan_to_statement(fp_scanner *s)
{
    while (fp_scan_peek(s) == '\n' || fp_scan_peek(s) == ';')
        s->at++;
}

bool fp_scan_next_item(fp_scanner *s, char close, size_t items_read)
{
    return (items_read == 0 || fp_scan_accept(s, ',')) && fp_scan_peek(s) != close;
}

static bool continues_word(const char *at, const char *end)
{
    return at < end && !fp_blank_length(at, end) &&
           (fp_is_letter((unsigned char)*at) || fp_is_digit(*at) || *at == '.' || *at == '/');
}

static bool starts_word(int c)
{
    return fp_is_letter(c) || c == '/';
}

fp_blob fp_scan_word(fp_scanner *s)
{
    const char *start = fp_scan_position(s);

    if (starts_word(fp_scan_peek(s)))
        while (continues_word(s->at, s->end))
            s->at++;
    return (fp_blob){start, (size_t)(s->at - start)};
}

bool fp_scan_keyword(fp_scanner *s, const char *keyword)
{
    fp_blob word = fp_scan_word(s);

    if (fp_same_word(word.bytes, word.size, keyword))
        return true;
    s->at = word.bytes;
    return false;
}

static fp_status scan_any_name(fp_scanner *s, const char *what, fp_blob *name)
{
    fp_text text = {.arena = s->scratch};

    if (fp_scan_peek(s) != '"') {
        *name = fp_scan_word(s);
        return name->size ? FP_OK : fp_scan_expected(s, what);
    }
    if (!fp_unquote(&s->at, s->end, &text))
        return fp_scan_fail(s, s->at, FP_ERR_FORMAT,
                            "a quoted name ends with '\"' on its own line, and its only escapes "
                            "are \\\", \\\\ and \\xHH");
    *name = (fp_blob){fp_text_string(&text), text.length};
    return fp_text_status(&text);
}

fp_status fp_scan_name(fp_scanner *s, const char *what, fp_blob *name)
{
    const char *at = fp_scan_position(s);

    FP_TRY(scan_any_name(s, what, name));

    fp_status status = fp_check_name(name->size, s->error);

    if (status != FP_OK)
        fp_scan_locate(s, at);
    return status;
}

fp_status fp_scan_string(fp_scanner *s, const char *what, const char **string)
{
    fp_blob name;

    FP_TRY(fp_scan_name(s, what, &name));
    *string = fp_arena_string(&s->model->arena, name.bytes, name.size);
    FP_TRY_ALLOC(*string);
    return FP_OK;
}

bool fp_is_literal_word(const char *name)
{
    static const char *const literals[] = {"_", "true", "false", "inf", "nan"};
    size_t size = strlen(name);

    for (size_t i = 0; i < FP_COUNT_OF(literals); i++)
        if (fp_same_word(name, size, literals[i]))
            return true;
    return false;
}

bool fp_needs_quotes(const char *name)
{
    size_t size = strlen(name);

    for (size_t i = 0, length; i < size; i += length)
        if (!continues_word(name + i, name + size) || (length = fp_printable_length(name + i)) == 0)
            return true;
    return !starts_word((unsigned char)*name) || fp_is_literal_word(name);
}

/* The length of the number that comes next, or 0. */
static size_t number_length(fp_scanner *s, double *value)
{
    const char *at = fp_scan_position(s);
    size_t length = fp_real_parse(at, (size_t)(s->end - at), value);

    return continues_word(at + length, s->end) ? 0 : length;
}

bool fp_scan_at_number(fp_scanner *s)
{
    double value;

    return number_length(s, &value) > 0;
}

fp_status fp_scan_real(fp_scanner *s, double *value)
{
    size_t length = number_length(s, value);

    s->at += length;
    return length ? FP_OK : fp_scan_expected(s, "a number");
}

fp_status fp_scan_int(fp_scanner *s, int64_t *value)
{
    const char *start = fp_scan_position(s);
    int sign = fp_scan_peek(s) == '-' ? -1 : 1;
    const char *first = start + (sign < 0), *at = first;

    for (*value = 0; at < s->end && fp_is_digit(*at); at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, sign * (*at - '0'), value))
            return fp_scan_fail(s, start, FP_ERR_FORMAT, "this integer does not fit i64");
    if (at == first || continues_word(at, s->end))
        return fp_scan_expected(s, "an integer");
    s->at = at;
    return FP_OK;
}

fp_status fp_scan_size(fp_scanner *s, fp_expr *size)
{
    const char *start = fp_scan_position(s);
    size_t length;
    fp_status status = fp_expr_parse(s->model->exprs, (fp_blob){start, (size_t)(s->end - start)},
                                     FP_SYMBOL_INPUT, size, &length, s->error);

    s->at += length;
    if (status == FP_ERR_FORMAT || status == FP_ERR_LIMIT)
        fp_scan_locate(s, s->at);
    if (status == FP_OK && *size == FP_OVERFLOW)
        return fp_scan_fail(s, start, FP_ERR_OVERFLOW, "overflow: this size does not fit 64 bits");
    return status;
}

fp_status fp_scan_dtype(fp_scanner *s, fp_dtype *dtype)
{
    *dtype = FP_DTYPE_UNKNOWN;
    if (fp_scan_accept(s, '?'))
        return FP_OK;

    fp_blob word = fp_scan_word(s);

    if (word.size == 0)
        return fp_scan_expected(s, "a dtype, such as f32");
    if (fp_dtype_parse(word.bytes, word.size, dtype)) {
        s->saw_other_float |= fp_dtype_is_float(*dtype) && *dtype != FP_DTYPE_F32;
        return FP_OK;
    }

    fp_suggestion suggestion = fp_suggest_for(word.bytes, word.size);

    for (int i = 1; i < FP_DTYPE_COUNT; i++)
        fp_suggest(&suggestion, fp_dtype_name((fp_dtype)i));
    return fp_scan_fail(s, word.bytes, FP_ERR_FORMAT, "unknown dtype '%.*s'%s", FP_WORD(word),
                        fp_did_you_mean(&suggestion, "; write one such as f32, i64 or bool"));
}

fp_status fp_scan_op(fp_scanner *s, fp_op *op)
{
    fp_blob word = fp_scan_word(s);

    if (word.size == 0)
        return fp_scan_expected(s, "an op, such as relu");

    fp_op *recent = &s->recent_ops[fp_hash(word.bytes, word.size) % FP_RECENT_OPS];

    if (fp_same_word(word.bytes, word.size, fp_ops[*recent].name) ||
        fp_op_parse(word.bytes, word.size, recent)) {
        *op = *recent;
        return FP_OK;
    }

    fp_suggestion suggestion = fp_suggest_for(word.bytes, word.size);

    for (int i = 0; i < FP_OP_COUNT; i++)
        fp_suggest(&suggestion, fp_ops[i].name);
    return fp_scan_fail(s, word.bytes, FP_ERR_FORMAT, "unknown op '%.*s'%s", FP_WORD(word),
                        fp_did_you_mean(&suggestion, "; `fuseplan formulas` lists the ops"));
}

void fp_scan_locate(const fp_scanner *s, const char *at)
{
    size_t line = 1, column = 1;

    if (!s->error)
        return;
    for (const char *c = s->start; c < at; c++) {
        bool ends_crlf = *c == '\n' && c > s->start && c[-1] == '\r';

        line += is_line_end(*c) && !ends_crlf;
        column = is_line_end(*c) ? 1 : column + ((*c & 0xC0) != 0x80);
    }

    fp_error cause = *s->error;

    fp_error_set(s->error, cause.status, "%.250s%s%zu:%zu: %s", s->model->name,
                 *s->model->name ? ":" : "", line, column, cause.message);
}

void fp_scan_complain(fp_scanner *s, const char *what)
{
    int next = fp_scan_peek(s);
    fp_blob token = {s->at, 1};

    if (next == '\n' || next == FP_END_OF_TEXT) {
        fp_error_set(s->error, FP_ERR_FORMAT, "expected %s, found the end of the %s", what,
                     next == '\n' ? "line" : "file");
    } else if (next < ' ') {
        fp_error_set(s->error, FP_ERR_FORMAT, "expected %s, found the byte 0x%02x", what, next);
    } else {
        while ((continues_word(s->at, s->end) || next == '-') &&
               continues_word(s->at + token.size, s->end))
            token.size++;
        fp_error_set(s->error, FP_ERR_FORMAT, "expected %s, found '%.*s'", what, FP_WORD(token));
    }
    fp_scan_locate(s, s->at);
}
