#include "ir/params.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

static const char *const auto_pad_words[] = {"notset", "same_upper", "same_lower", "valid", NULL};
static const char *const pad_mode_words[] = {"constant", "reflect", "edge", "wrap", NULL};
static const char *const loss_reduction_words[] = {"mean", "sum", "none", NULL};
static const char *const rnn_direction_words[] = {"forward", "reverse", "bidirectional", NULL};
static const char *const shift_direction_words[] = {"left", "right", NULL};
static const char *const scatter_reduction_words[] = {"none", "add",  "mul", "max",
                                                      "min",  "mean", NULL};

#define FIELD(owner, field, kind)                                                                  \
    .name = #field, .type = FP_FIELD_##kind, .offset = offsetof(fp_##owner##_params, field)
#define FP_INT(owner, field, fallback) {FIELD(owner, field, INT), .default_int = (fallback)},
#define FP_REAL(owner, field, fallback) {FIELD(owner, field, REAL), .default_real = (fallback)},
#define FP_FLAG(owner, field, fallback) {FIELD(owner, field, FLAG), .default_int = (fallback)},
#define FP_INTS(owner, field) {FIELD(owner, field, INTS)},
#define FP_REALS(owner, field) {FIELD(owner, field, REALS)},
#define FP_STRING(owner, field) {FIELD(owner, field, STRING)},
#define FP_TYPE(owner, field) {FIELD(owner, field, DTYPE)},
#define FP_KIND(owner, field) {FIELD(owner, field, OP)},
#define FP_ENUM(owner, field, type) {FIELD(owner, field, ENUM), .words = type##_words},
#define FP_PARAMS(name, ...)                                                                       \
    static const fp_field name##_fields[] = {__VA_ARGS__};                                         \
    const fp_schema fp_##name##_schema = {name##_fields, FP_COUNT_OF(name##_fields),               \
                                          sizeof(fp_##name##_params)};
#include "ir/params.def"

const fp_schema fp_none_schema = {0};

fp_any_params fp_default_params(fp_op op)
{
    const fp_schema *schema = fp_ops[op].schema;
    fp_any_params params;

    memset(&params, 0, sizeof params);
    for (size_t i = 0; i < schema->field_count; i++) {
        const fp_field *field = &schema->fields[i];

        if (field->type == FP_FIELD_INT)
            FP_FIELD_OF(int64_t, field, &params) = field->default_int;
        else if (field->type == FP_FIELD_FLAG)
            FP_FIELD_OF(bool, field, &params) = field->default_int != 0;
        else if (field->type == FP_FIELD_REAL)
            FP_FIELD_OF(double, field, &params) = field->default_real;
        else if (field->type == FP_FIELD_STRING)
            FP_FIELD_OF(const char *, field, &params) = "";
    }
    return params;
}

const fp_field *fp_find_field(fp_op op, const char *name, size_t length)
{
    const fp_schema *schema = fp_ops[op].schema;

    for (size_t i = 0; i < schema->field_count; i++)
        if (fp_same_word(name, length, schema->fields[i].name))
            return &schema->fields[i];
    return NULL;
}

bool fp_field_is_default(const fp_field *field, const void *params)
{
    switch (field->type) {
    case FP_FIELD_INT:
        return FP_FIELD_OF(const int64_t, field, params) == field->default_int;
    case FP_FIELD_REAL: {
        double value = FP_FIELD_OF(const double, field, params);

        return value == field->default_real && !signbit(value) == !signbit(field->default_real);
    }
    case FP_FIELD_FLAG:
        return FP_FIELD_OF(const bool, field, params) == (field->default_int != 0);
    case FP_FIELD_INTS:
        return FP_FIELD_OF(const fp_ints, field, params).count == 0;
    case FP_FIELD_REALS:
        return FP_FIELD_OF(const fp_reals, field, params).count == 0;
    case FP_FIELD_STRING:
        return !*FP_FIELD_OF(const char *const, field, params);
    case FP_FIELD_DTYPE:
    case FP_FIELD_OP:
    case FP_FIELD_ENUM:
        break;
    }
    return FP_FIELD_OF(const unsigned, field, params) == 0;
}

int fp_field_word(const fp_field *field, const char *word, size_t length)
{
    for (int i = 0; field->words[i]; i++)
        if (fp_same_word(word, length, field->words[i]))
            return i;
    return -1;
}

bool fp_is_generated_domain(const char *domain)
{
    return strncmp(domain, FP_GENERATED_DOMAIN, strlen(FP_GENERATED_DOMAIN)) == 0;
}

bool fp_is_fused_domain(const char *domain)
{
    return strcmp(domain, FP_FUSED_DOMAIN) == 0 || fp_is_generated_domain(domain);
}
