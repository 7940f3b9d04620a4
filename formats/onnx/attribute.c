#include "formats/onnx/attribute.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The type of attribute that keeps its value in this field. */
static onnx_attribute_type type_held_by(uint32_t tag)
{
    switch (tag) {
    case ONNX_ATTRIBUTE_FLOAT:
        return ONNX_FLOAT;
    case ONNX_ATTRIBUTE_INT:
        return ONNX_INT;
    case ONNX_ATTRIBUTE_STRING:
        return ONNX_STRING;
    case ONNX_ATTRIBUTE_TENSOR:
        return ONNX_TENSOR;
    case ONNX_ATTRIBUTE_GRAPH:
        return ONNX_GRAPH;
    case ONNX_ATTRIBUTE_GRAPHS:
        return ONNX_GRAPHS;
    case ONNX_ATTRIBUTE_SPARSE_TENSOR:
        return ONNX_SPARSE_TENSOR;
    case ONNX_ATTRIBUTE_TYPE_PROTO:
        return ONNX_TYPE_PROTO;
    default:
        return ONNX_UNDEFINED;
    }
}

fp_status fp_onnx_read_attribute(const onnx_scope *scope, fp_wire message, fp_arena *arena,
                                 onnx_attributes *list)
{
    /* A writer may leave out a value that is zero or empty. */
    onnx_attribute attribute = {
        .name = {"", 0},
        .message = message,
        .value.inner = {message.end, message.end, message.fault},
    };
    fp_blob reference = {0};
    fp_wire_field field;

    while (fp_wire_next(&message, &field)) {
        if (field.tag == ONNX_ATTRIBUTE_NAME)
            attribute.name = fp_wire_rest(field.inner);
        else if (field.tag == ONNX_ATTRIBUTE_TYPE)
            attribute.type = (onnx_attribute_type)field.value;
        else if (field.tag == ONNX_ATTRIBUTE_REFERENCE)
            reference = fp_wire_rest(field.inner);
    }
    for (message = attribute.message; fp_wire_next(&message, &field);) {
        if (attribute.type == ONNX_UNDEFINED)
            attribute.type = type_held_by(field.tag);
        if (attribute.type == type_held_by(field.tag))
            attribute.value = field;
    }
    if (reference.size > 0 && scope->call) {
        const onnx_attribute *given = fp_onnx_call_attribute(scope->call, reference);

        if (!given)
            return FP_OK;
        FP_TRY(fp_onnx_count_part(scope, fp_wire_rest(given->message).size));
        attribute = (onnx_attribute){attribute.name, given->type, given->message, given->value};
    }
    return FP_PUSH(arena, list, attribute);
}

onnx_attribute *fp_onnx_find_attribute(const onnx_node *node, const char *name)
{
    for (uint32_t i = node->attributes.count; i-- > 0;)
        if (fp_blob_is(node->attributes.items[i].name, name))
            return &node->attributes.items[i];
    return NULL;
}

const onnx_attribute *fp_onnx_take(onnx_node *node, const char *name, onnx_attribute_type type)
{
    onnx_attribute *attribute = fp_onnx_find_attribute(node, name);

    if (!attribute || attribute->type != type)
        return NULL;
    attribute->taken = true;
    return attribute;
}

int64_t fp_onnx_take_int(onnx_node *node, const char *name, int64_t fallback)
{
    const onnx_attribute *attribute = fp_onnx_take(node, name, ONNX_INT);

    return attribute ? (int64_t)attribute->value.value : fallback;
}

void fp_onnx_take_if(onnx_node *node, const char *name, int neutral)
{
    onnx_attribute *attribute = fp_onnx_find_attribute(node, name);

    if (attribute && attribute->type == ONNX_INT)
        attribute->taken = attribute->value.value == (uint64_t)neutral;
    else if (attribute && attribute->type == ONNX_FLOAT)
        attribute->taken = fp_wire_float(attribute->value.value) == (float)neutral;
}

/* As they are on the wire: the attribute's list with this tag, or else its one value. */
static fp_status read_numbers(onnx_node *node, const onnx_attribute *attribute, uint32_t tag,
                              fp_ints *numbers)
{
    fp_wire_list list = {attribute->message, tag};
    bool is_list = attribute->type == ONNX_INTS || attribute->type == ONNX_FLOATS;
    size_t count = is_list ? fp_wire_list_count(list) : 1;
    int64_t *items = FP_NEW(&node->scratch, int64_t, count);
    uint64_t value = attribute->value.value;

    FP_TRY_ALLOC(items);
    for (size_t i = 0; i < count && (!is_list || fp_wire_list_next(&list, &value)); i++)
        items[i] = (int64_t)value;
    *numbers = (fp_ints){items, count};
    return FP_OK;
}

fp_status fp_onnx_ints(onnx_node *node, const onnx_attribute *attribute, fp_ints *ints)
{
    return read_numbers(node, attribute, ONNX_ATTRIBUTE_INTS, ints);
}

fp_status fp_onnx_reals(onnx_node *node, const onnx_attribute *attribute, fp_reals *reals)
{
    fp_ints bits;

    FP_TRY(read_numbers(node, attribute, ONNX_ATTRIBUTE_FLOATS, &bits));

    double *items = FP_NEW(&node->scratch, double, bits.count);

    FP_TRY_ALLOC(items);
    for (size_t i = 0; i < bits.count; i++)
        items[i] = fp_wire_float((uint64_t)bits.items[i]);
    *reals = (fp_reals){items, bits.count};
    return FP_OK;
}

fp_status fp_onnx_misfit(onnx_node *node, const char *format, ...)
{
    va_list arguments;

    if (node->misfit)
        return FP_OK;
    va_start(arguments, format);
    node->misfit = fp_arena_vformat(&node->scratch, format, arguments);
    va_end(arguments);
    return fp_arena_status(&node->scratch);
}

typedef struct {
    bool is_left_out;
    fp_blob field, values; /* the values are empty if any will do */
} attribute_rule;

static bool find_rule(const char *at, fp_blob name, attribute_rule *rule)
{
    for (; *(at += strspn(at, " ")); at += strcspn(at, " ")) {
        rule->is_left_out = *at == '-';
        at += rule->is_left_out;
        rule->field = (fp_blob){at, strcspn(at, " =:")};
        if (!fp_blobs_equal(rule->field, name))
            continue;
        at += name.size;
        if (*at == '=') {
            rule->field = (fp_blob){at + 1, strcspn(at + 1, " :")};
            at += 1 + rule->field.size;
        }
        at += *at == ':';
        rule->values = (fp_blob){at, strcspn(at, " ")};
        return true;
    }
    return false;
}

static bool is_listed(fp_blob values, const onnx_attribute *attribute)
{
    const char *at = values.bytes, *end = at + values.size;
    fp_blob value = fp_wire_rest(attribute->value.inner);
    char number[24];

    snprintf(number, sizeof number, "%" PRId64, (int64_t)attribute->value.value);
    if (attribute->type == ONNX_INT)
        value = (fp_blob){number, strlen(number)};
    else if (attribute->type != ONNX_STRING)
        return false;
    for (; at < end; at += strcspn(at, " |") + 1)
        if (fp_blobs_equal(value, (fp_blob){at, strcspn(at, " |")}))
            return true;
    return false;
}

static bool fits(const fp_field *field, const onnx_attribute *attribute)
{
    fp_blob text = fp_wire_rest(attribute->value.inner);
    uint64_t number = attribute->value.value;

    switch (field->type) {
    case FP_FIELD_INT:
        return attribute->type == ONNX_INT && (int64_t)number != FP_UNSET;
    case FP_FIELD_FLAG:
        return attribute->type == ONNX_INT && number <= 1;
    case FP_FIELD_DTYPE:
        return attribute->type == ONNX_INT && number < FP_DTYPE_COUNT;
    case FP_FIELD_REAL:
        return attribute->type == ONNX_FLOAT;
    case FP_FIELD_INTS:
        return attribute->type == ONNX_INTS;
    case FP_FIELD_REALS:
        return attribute->type == ONNX_FLOATS;
    case FP_FIELD_STRING:
        return attribute->type == ONNX_STRING && !memchr(text.bytes, '\0', text.size);
    case FP_FIELD_ENUM:
        return attribute->type == ONNX_STRING && fp_field_word(field, text.bytes, text.size) >= 0;
    case FP_FIELD_OP:
        break;
    }
    return false;
}

static fp_status store(onnx_node *node, const fp_field *field, const onnx_attribute *attribute)
{
    fp_blob text = fp_wire_rest(attribute->value.inner);
    uint64_t number = attribute->value.value;
    void *params = &node->params;

    switch (field->type) {
    case FP_FIELD_INT:
        FP_FIELD_OF(int64_t, field, params) = (int64_t)number;
        break;
    case FP_FIELD_FLAG:
        FP_FIELD_OF(bool, field, params) = number != 0;
        break;
    case FP_FIELD_DTYPE:
        FP_FIELD_OF(fp_dtype, field, params) = fp_onnx_dtype(number);
        break;
    case FP_FIELD_REAL:
        FP_FIELD_OF(double, field, params) = fp_wire_float(number);
        break;
    case FP_FIELD_INTS:
        return fp_onnx_ints(node, attribute, &FP_FIELD_OF(fp_ints, field, params));
    case FP_FIELD_REALS:
        return fp_onnx_reals(node, attribute, &FP_FIELD_OF(fp_reals, field, params));
    case FP_FIELD_STRING:
        FP_FIELD_OF(char *, field, params) = fp_arena_string(&node->scratch, text.bytes, text.size);
        break;
    case FP_FIELD_ENUM:
        FP_FIELD_OF(int, field, params) = fp_field_word(field, text.bytes, text.size);
        break;
    case FP_FIELD_OP:
        break;
    }
    return fp_arena_status(&node->scratch);
}

/* `field` is NULL for an attribute that is left out. */
static bool is_understood(fp_op op, const char *rules, const onnx_attribute *attribute,
                          const fp_field **field)
{
    attribute_rule rule;

    *field = NULL;
    /* ONNX reserves names that start with two underscores for the notes of tools. */
    if (attribute->name.size >= 2 && memcmp(attribute->name.bytes, "__", 2) == 0)
        return true;
    if (!find_rule(rules, attribute->name, &rule) ||
        (rule.values.size > 0 && !is_listed(rule.values, attribute)))
        return false;
    if (rule.is_left_out)
        return rule.values.size > 0 || fp_op_is(op, FP_TRAIT_UNMODELLED | FP_TRAIT_EFFECT);
    *field = fp_find_field(op, rule.field.bytes, rule.field.size);
    return *field && fits(*field, attribute);
}

fp_status fp_onnx_fill_params(onnx_node *node, const char *rules)
{
    for (uint32_t i = 0; i < node->attributes.count; i++) {
        const onnx_attribute *attribute = &node->attributes.items[i];
        const fp_field *field;

        if (attribute->taken)
            continue;
        if (!is_understood(node->op, rules, attribute, &field))
            return fp_onnx_misfit(node, "fuseplan does not understand its attribute '%.*s'",
                                  ONNX_SHOW(attribute->name));
        if (field)
            FP_TRY(store(node, field, attribute));
    }
    return FP_OK;
}
