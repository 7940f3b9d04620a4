/* An op's params, through its schema. */
#include "formats/text/syntax.h"

#include <inttypes.h>

#include "base/quote.h"
#include "base/suggest.h"
#include "ir/real.h"

/* A single number stands for a list of one. */
static bool next_number(fp_scanner *s, bool is_list, size_t count)
{
    return is_list ? fp_scan_next_item(s, ']', count) : count == 0;
}

static fp_status read_ints(fp_scanner *s, fp_ints *list)
{
    FP_VEC(int64_t) items = {0};
    bool is_list = fp_scan_accept(s, '[');

    for (int64_t value; next_number(s, is_list, items.count);) {
        FP_TRY(fp_scan_int(s, &value));
        FP_TRY(FP_PUSH(s->scratch, &items, value));
    }
    *list = (fp_ints){items.items, items.count};
    return is_list ? fp_scan_expect(s, ']') : FP_OK;
}

static fp_status read_reals(fp_scanner *s, fp_reals *list)
{
    FP_VEC(double) items = {0};
    bool is_list = fp_scan_accept(s, '[');

    for (double value; next_number(s, is_list, items.count);) {
        FP_TRY(fp_scan_real(s, &value));
        FP_TRY(FP_PUSH(s->scratch, &items, value));
    }
    *list = (fp_reals){items.items, items.count};
    return is_list ? fp_scan_expect(s, ']') : FP_OK;
}

/* 0 and 1 are how ONNX spells them. */
static fp_status read_flag(fp_scanner *s, bool *flag)
{
    *flag = fp_scan_keyword(s, "true") || fp_scan_accept(s, '1');
    if (*flag || fp_scan_keyword(s, "false") || fp_scan_accept(s, '0'))
        return FP_OK;
    return fp_scan_expected(s, "true or false");
}

static fp_status read_enum(fp_scanner *s, const fp_field *field, unsigned *value)
{
    const char *at = fp_scan_position(s);
    fp_text words = {.arena = s->scratch};
    fp_blob word;

    FP_TRY(fp_scan_name(s, "a word", &word));

    int index = fp_field_word(field, word.bytes, word.size);

    *value = (unsigned)index;
    if (index >= 0)
        return FP_OK;
    for (int i = 0; field->words[i]; i++)
        fp_text_format(&words, "%s%s", i ? ", " : "", field->words[i]);
    return fp_scan_fail(s, at, FP_ERR_FORMAT, "%s cannot be '%.*s'; it is one of %s", field->name,
                        FP_WORD(word), fp_text_string(&words));
}

static fp_status read_value(fp_scanner *s, const fp_field *field, void *value)
{
    switch (field->type) {
    case FP_FIELD_INT:
        return fp_scan_int(s, value);
    case FP_FIELD_REAL:
        return fp_scan_real(s, value);
    case FP_FIELD_FLAG:
        return read_flag(s, value);
    case FP_FIELD_INTS:
        return read_ints(s, value);
    case FP_FIELD_REALS:
        return read_reals(s, value);
    case FP_FIELD_STRING:
        return fp_scan_string(s, "a string", value);
    case FP_FIELD_DTYPE:
        return fp_scan_dtype(s, value);
    case FP_FIELD_OP:
        return fp_scan_op(s, value);
    case FP_FIELD_ENUM:
        break;
    }
    return read_enum(s, field, value);
}

static fp_status no_such_field(fp_scanner *s, fp_op op, fp_blob word)
{
    const fp_schema *schema = fp_ops[op].schema;
    fp_suggestion suggestion = fp_suggest_for(word.bytes, word.size);
    fp_text all = {.arena = s->scratch};

    fp_text_add(&all, schema->field_count ? "; it has " : "; it has operands only");
    for (size_t i = 0; i < schema->field_count; i++) {
        fp_suggest(&suggestion, schema->fields[i].name);
        fp_text_format(&all, "%s%s", i ? ", " : "", schema->fields[i].name);
    }
    return fp_scan_fail(s, word.bytes, FP_ERR_FORMAT, "%s has no parameter '%.*s'%s",
                        fp_ops[op].name, FP_WORD(word),
                        fp_did_you_mean(&suggestion, fp_text_string(&all)));
}

fp_status fp_read_field(fp_scanner *s, fp_op op, fp_any_params *params, uint64_t *given)
{
    fp_blob word = fp_scan_word(s);
    const fp_field *field = fp_find_field(op, word.bytes, word.size);

    if (!field)
        return no_such_field(s, op, word);

    uint64_t bit = 1ULL << (field - fp_ops[op].schema->fields);

    if (*given & bit)
        return fp_scan_fail(s, word.bytes, FP_ERR_FORMAT, "%s is given twice", field->name);
    *given |= bit;
    FP_TRY(fp_scan_expect(s, '='));
    return read_value(s, field, &FP_FIELD_OF(char, field, params));
}

static void print_ints(fp_text *out, const fp_ints *list)
{
    for (size_t i = 0; i < list->count; i++)
        fp_text_format(out, "%s%" PRId64, i ? ", " : "[", list->items[i]);
    fp_text_add(out, "]");
}

static void print_reals(fp_text *out, const fp_reals *list)
{
    for (size_t i = 0; i < list->count; i++) {
        fp_text_add(out, i ? ", " : "[");
        fp_real_print_tersely(list->items[i], out);
    }
    fp_text_add(out, "]");
}

static void print_value(fp_text *out, const fp_field *field, const void *value)
{
    switch (field->type) {
    case FP_FIELD_INT:
        fp_text_format(out, "%" PRId64, *(const int64_t *)value);
        break;
    case FP_FIELD_REAL:
        fp_real_print_tersely(*(const double *)value, out);
        break;
    case FP_FIELD_FLAG:
        fp_text_add(out, *(const bool *)value ? "true" : "false");
        break;
    case FP_FIELD_INTS:
        print_ints(out, value);
        break;
    case FP_FIELD_REALS:
        print_reals(out, value);
        break;
    case FP_FIELD_STRING:
        fp_text_add_quoted(out, *(const char *const *)value);
        break;
    case FP_FIELD_DTYPE:
        fp_text_add(out, fp_dtype_name(*(const fp_dtype *)value));
        break;
    case FP_FIELD_OP:
        fp_text_add(out, fp_ops[*(const fp_op *)value].name);
        break;
    case FP_FIELD_ENUM:
        fp_text_add(out, field->words[*(const unsigned *)value]);
        break;
    }
}

void fp_print_fields(fp_printer *p, const fp_node *node)
{
    const fp_schema *schema = fp_ops[node->op].schema;
    const char *separator = node->operand_count ? ", " : "";

    for (size_t i = 0; i < schema->field_count; i++) {
        const fp_field *field = &schema->fields[i];

        if (fp_field_is_default(field, node->params))
            continue;
        fp_text_format(p->out, "%s%s=", separator, field->name);
        print_value(p->out, field, &FP_FIELD_OF(const char, field, node->params));
        separator = ", ";
    }
}

const char *fp_default_label(fp_op op, const void *params)
{
    const char *type = op == FP_OP_OPAQUE ? ((const fp_opaque_params *)params)->type : "";

    return *type ? type : fp_ops[op].name;
}
