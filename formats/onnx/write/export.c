/* Writes a node of the IR as an ONNX operator, by the table in exports.def. */
#include <inttypes.h>
#include <string.h>

#include "formats/onnx/write/writer.h"

#define DOMAIN_DEFAULT ""
#define DOMAIN_MICROSOFT "com.microsoft"

typedef struct {
    const char *domain, *name;
    int since;
    fp_op op;
    const char *attributes;
    const char *order; /* or NULL */
} export_row;

static const export_row rows[] = {
#define ROW(domain, name, since, op, ...) {DOMAIN_##domain, #name, since, FP_OP_##op, __VA_ARGS__},
#include "formats/onnx/write/exports.def"
};

typedef struct {
    fp_blob name;          /* empty when it is not written */
    const fp_field *field; /* or NULL */
    fp_blob fixed;
} attribute_rule;

static bool next_rule(const char **at, fp_op op, attribute_rule *rule)
{
    const char *word = *at + strspn(*at, " ");
    size_t length = strcspn(word, " "), name_length = strcspn(word, " =:-");
    size_t skipped = name_length < length ? name_length + 1 : 0;
    fp_blob rest = {word + skipped, length - skipped};

    *at = word + length;
    *rule = (attribute_rule){{word, name_length}};
    if (word[name_length] == ':')
        rule->fixed = rest;
    else
        rule->field = fp_find_field(op, rest.bytes, rest.size);
    return length > 0;
}

static bool mentions(const export_row *row, const fp_field *field)
{
    const char *at = row->attributes;

    for (attribute_rule rule; next_rule(&at, row->op, &rule);)
        if (rule.field == field)
            return true;
    return false;
}

static bool fits(const onnx_writer *w, const export_row *row, const fp_node *node)
{
    const fp_schema *schema = fp_ops[node->op].schema;
    int64_t opset = fp_onnx_imported_version(w, row->domain);
    bool has_own_label = strcmp(node->label, fp_ops[node->op].name) != 0;

    if ((opset != 0 && opset < row->since) ||
        (has_own_label && strcmp(node->label, row->name) != 0))
        return false;
    for (size_t i = 0; i < schema->field_count; i++)
        if (!fp_field_is_default(&schema->fields[i], node->params) &&
            !mentions(row, &schema->fields[i]))
            return false;
    return true;
}

static bool is_unset(const fp_field *field, const void *params)
{
    if (field->type == FP_FIELD_INT)
        return FP_FIELD_OF(int64_t, field, params) == FP_UNSET;
    return field->type != FP_FIELD_REAL && field->type != FP_FIELD_FLAG &&
           fp_field_is_default(field, params);
}

static onnx_attribute_type write_int(onnx_draft *out, int64_t value)
{
    fp_draft_number(out, ONNX_ATTRIBUTE_INT, (uint64_t)value);
    return ONNX_INT;
}

static onnx_attribute_type write_string(onnx_draft *out, fp_blob text)
{
    onnx_mark mark = fp_draft_open(out, ONNX_ATTRIBUTE_STRING);

    fp_draft_bytes(out, text);
    fp_draft_close(out, mark);
    return ONNX_STRING;
}

/* ONNX spells the words of auto_pad alone in capitals. */
static onnx_attribute_type write_word(onnx_draft *out, const fp_field *field, const char *word)
{
    bool in_capitals = strcmp(field->name, "auto_pad") == 0;
    onnx_mark mark = fp_draft_open(out, ONNX_ATTRIBUTE_STRING);

    for (; *word; word++)
        fp_text_append(&out->own, &(char){in_capitals && *word >= 'a' ? (char)(*word - 32) : *word},
                       1);
    fp_draft_close(out, mark);
    return ONNX_STRING;
}

/* An op kind goes by the name of its first operator, as the `activation` of FusedConv does. */
static const char *operator_name(fp_op op)
{
    for (size_t i = 0; i < FP_COUNT_OF(rows); i++)
        if (rows[i].op == op)
            return rows[i].name;
    return NULL;
}

/* ONNX_UNDEFINED when ONNX cannot say it. */
static onnx_attribute_type write_field(onnx_draft *out, const fp_field *field, const void *params)
{
    const char *text = NULL;

    switch (field->type) {
    case FP_FIELD_INT:
        return write_int(out, FP_FIELD_OF(int64_t, field, params));
    case FP_FIELD_FLAG:
        return write_int(out, FP_FIELD_OF(bool, field, params));
    case FP_FIELD_DTYPE:
        return write_int(out, FP_FIELD_OF(fp_dtype, field, params));
    case FP_FIELD_REAL:
        fp_draft_float(out, ONNX_ATTRIBUTE_FLOAT, FP_FIELD_OF(double, field, params));
        return ONNX_FLOAT;
    case FP_FIELD_INTS:
        for (size_t i = 0; i < FP_FIELD_OF(fp_ints, field, params).count; i++)
            fp_draft_number(out, ONNX_ATTRIBUTE_INTS,
                            (uint64_t)FP_FIELD_OF(fp_ints, field, params).items[i]);
        return ONNX_INTS;
    case FP_FIELD_REALS:
        for (size_t i = 0; i < FP_FIELD_OF(fp_reals, field, params).count; i++)
            fp_draft_float(out, ONNX_ATTRIBUTE_FLOATS,
                           FP_FIELD_OF(fp_reals, field, params).items[i]);
        return ONNX_FLOATS;
    case FP_FIELD_ENUM:
        return write_word(out, field, field->words[FP_FIELD_OF(int, field, params)]);
    case FP_FIELD_STRING:
        text = FP_FIELD_OF(const char *, field, params);
        break;
    case FP_FIELD_OP:
        text = operator_name(FP_FIELD_OF(fp_op, field, params));
        break;
    }
    return text ? write_string(out, (fp_blob){text, strlen(text)}) : ONNX_UNDEFINED;
}

static bool write_attribute(onnx_draft *out, const attribute_rule *rule, const void *params)
{
    if (!rule->field && !rule->fixed.bytes)
        return false;
    if (rule->name.size == 0 || (rule->field && is_unset(rule->field, params)))
        return true;

    onnx_mark attribute = fp_draft_open(out, ONNX_NODE_ATTRIBUTE);
    onnx_mark name = fp_draft_open(out, ONNX_ATTRIBUTE_NAME);

    fp_draft_bytes(out, rule->name);
    fp_draft_close(out, name);

    onnx_attribute_type type =
        rule->field ? write_field(out, rule->field, params) : write_string(out, rule->fixed);

    fp_draft_number(out, ONNX_ATTRIBUTE_TYPE, type);
    fp_draft_close(out, attribute);
    return type != ONNX_UNDEFINED;
}

static fp_status write_operator(onnx_writer *w, onnx_draft *out, const export_row *row,
                                const fp_node *node)
{
    const char *at = row->attributes;

    fp_draft_string(out, ONNX_NODE_OP_TYPE, row->name);
    for (attribute_rule rule; next_rule(&at, row->op, &rule);)
        if (!write_attribute(out, &rule, node->params))
            return fp_fail(w->error, FP_ERR_INTERNAL, "cannot write the attribute '%.*s' of %s",
                           ONNX_SHOW(rule.name), row->name);
    if (*row->domain)
        fp_draft_string(out, ONNX_NODE_DOMAIN, row->domain);
    return fp_onnx_import(w, row->domain, row->since);
}

static const export_row *row_of(const onnx_writer *w, const fp_node *node)
{
    for (size_t i = 0; i < FP_COUNT_OF(rows); i++)
        if (rows[i].op == node->op && fits(w, &rows[i], node))
            return &rows[i];
    return NULL;
}

uint32_t fp_onnx_exported_input(const onnx_writer *w, const fp_node *node, uint32_t position)
{
    const export_row *row = row_of(w, node);
    bool is_reordered = row && row->order && strlen(row->order) == node->operand_count;

    return node->inputs[is_reordered ? (uint32_t)(row->order[position] - '0') : position];
}

fp_status fp_onnx_export_operator(onnx_writer *w, onnx_draft *out, const fp_node *node)
{
    const export_row *row = row_of(w, node);

    if (row)
        return write_operator(w, out, row, node);
    return fp_fail(w->error, FP_ERR_UNSUPPORTED,
                   "opset %" PRId64 " of ONNX has no operator for this %s; write the text IR, or "
                   "--ban its kind",
                   fp_onnx_imported_version(w, ""), node->label);
}
