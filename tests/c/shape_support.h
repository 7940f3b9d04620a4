/* What the tests of shape inference share. */
#ifndef FP_TESTS_SHAPE_SUPPORT_H
#define FP_TESTS_SHAPE_SUPPORT_H

#include <stdio.h>
#include <string.h>

#include "support.h"

/* Statements of the text IR, and what inference must find of the tensor `y`. */
typedef struct {
    const char *statements;
    const char *expected;
} shape_case;

static inline fp_model *infer_statements(const char *statements)
{
    char text[4096];

    assert_true(snprintf(text, sizeof text, "fuseplan 1\n%s\n", statements) < (int)sizeof text);
    return inferred_model(text);
}

static inline void bind_and_infer(fp_model *model, const char *name, uint32_t size)
{
    uint32_t index = fp_find_symbol(model->exprs, name);

    assert_true(index != FP_NONE);
    assert_true(fp_subst_equate(model->exprs, &model->facts,
                                fp_symbol_at(model->exprs, index)->expr, FP_SMALL(size)));
    assert_ok(fp_infer(model, NULL));
}

/* The type; then " = " and the elements, if asked for. It lives as long as the model. */
static inline const char *describe(fp_model *model, const char *name, bool with_values)
{
    const fp_tensor *tensor = tensor_named(model, name);
    const fp_values *values = tensor->values;
    fp_text text = {.arena = &model->arena};

    fp_type_print(model->exprs, tensor->type, FP_SPELL_EXACT, &text);
    for (uint32_t i = 0; with_values && values && i < values->count; i++) {
        fp_text_add(&text, i ? ", " : " = ");
        if (values->reals)
            fp_text_format(&text, "%.9g", values->reals[i]);
        else
            fp_expr_print(model->exprs, values->ints ? values->ints[i] : FP_UNKNOWN, FP_SPELL_EXACT,
                          &text);
    }
    return fp_text_string(&text);
}

typedef struct {
    const shape_case *cases;
    size_t count;
    bool with_values;
} shape_table;

static inline void check_table(void **state)
{
    const shape_table *table = *state;
    const shape_case *cases = table->cases;
    int failures = 0;

    for (size_t i = 0; i < table->count; i++) {
        fp_model *model = infer_statements(cases[i].statements);
        const char *found = describe(model, "y", table->with_values);

        if (strcmp(found, cases[i].expected) != 0 || model->warnings.count > 0) {
            print_error("%s\n  gives %s, not %s %s\n", cases[i].statements, found,
                        cases[i].expected, model->warnings.count ? model->warnings.items[0] : "");
            failures++;
        }
        fp_model_release(model);
    }
    assert_int_equal(failures, 0);
}

/* A test of an array of cases, named after it. */
#define test_of_types(cases) test_of_table(#cases, cases, false)
#define test_of_values(cases) test_of_table(#cases, cases, true)
#define test_of_table(title, cases, with_values)                                                   \
    {                                                                                              \
        .name = (title), .test_func = check_table, .initial_state = &(shape_table)                 \
        {                                                                                          \
            cases, FP_COUNT_OF(cases), with_values                                                 \
        }                                                                                          \
    }

#endif
