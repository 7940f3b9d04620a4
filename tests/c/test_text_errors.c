#include "support.h"

#include <string.h>

#include "base/suggest.h"
#include "formats/text/text.h"

static void expect_error(const char *text, const char *message)
{
    fp_model *model = fp_model_create(NULL);
    fp_error error = {0};

    assert_non_null(model);
    model->name = "m.txt";
    assert_int_not_equal(fp_text_read(model, (fp_blob){text, strlen(text)}, &error), FP_OK);
    assert_contains(error.message, message);
    fp_model_release(model);
}

static void errors_give_the_place_and_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"y = rleu(x)", "m.txt:3:5: unknown op 'rleu'; did you mean 'relu'?"},
        {"é = relu(xs)", "m.txt:3:10: nothing defines 'xs'; did you mean 'x'?"},
        {"y = if(x) { output gone } { output x }", "3:20: nothing defines 'gone'"},
        {"x = relu(x)", "3:1: 'x' is defined twice"},
        {"y = add(x)", "3:5: add takes at least 2 operands"},
        {"y = add(_, x)", "3:9: add needs this operand"},
        {"y = relu(neg(x))", "3:10: calls do not nest"},
        {"y = relu(x", "3:11: expected ',' or ')', found the end of the file"},
        {"y = relu(x) z", "3:13: expected the end of the line, found 'z'"},
        {"y = matmul(x, x, transb=1)", "no parameter 'transb'; did you mean 'trans_b'?"},
        {"y = softmax(x, dim=1)", "no parameter 'dim'; it has axis, flatten"},
        {"y = softmax(x, axis=1.5)", "3:21: expected an integer, found '1.5'"},
        {"y = softmax(x, axis=1, axis=0)", "axis is given twice"},
        {"y = pad(x, [0, 0], mode=mirror)", "it is one of constant, reflect, edge, wrap"},
        {"y = relu(x) after z", "3:19: 'z' is no node of this graph"},
        {"y = loop(x)", "expected '{'"},
        {"inf = relu(x)", "put the name in quotes"},
        {"\"y = relu(x)", "a quoted name ends with"},
        {"ouptut x", "3:1: unknown statement 'ouptut'; did you mean 'output'?"},
        {"input y: float32[4]", "3:10: unknown dtype 'float32'; did you mean 'f32'?"},
        {"input y: f32[-1]", "a size cannot be negative"},
        {"input y: f32[2 +]", "3:17: expected a size"},
        {"input y: f32[99999999999999999999]", "does not fit 64 bits"},
        {"input y: f32[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "at most 16 axes"},
        {"input y: f32[2, 2] strides[1]", "1 strides for 2 axes"},
        {"weight w: i8[2] = [1, 128]", "3:23: this number does not fit i8"},
        {"weight w: u8[] = -1", "does not fit u8"},
        {"weight w: i8[] = 0.5", "i8 holds whole numbers only"},
        {"weight w: f32[3] = [1, 2]", "the type has 3 elements, and this list has 2"},
        {"weight w: f32[n] = 1", "needs numbers for sizes"},
        {"}", "closes no body"},
    };

    (void)state;
    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        fp_arena arena = fp_arena_make(NULL);

        expect_error(fp_arena_format(&arena, "fuseplan 1\r\ninput x: f32[4]\r\n%s", cases[i][0]),
                     cases[i][1]);
        fp_arena_free(&arena);
    }
    expect_error("input x: f32[4]", "m.txt:1:1: the text IR starts with its version");
    expect_error("fuseplan 2\n", "m.txt:1:10: this is version 2");
}

static void expect_too_deep(const char *start, const char *repeated, const char *message)
{
    fp_arena arena = fp_arena_make(NULL);
    fp_text text = {.arena = &arena};

    fp_text_format(&text, "fuseplan 1\n%s", start);
    for (int i = 0; i < 100000; i++)
        fp_text_add(&text, repeated);
    expect_error(text.bytes, message);
    fp_arena_free(&arena);
}

static void nesting_is_limited(void **state)
{
    (void)state;
    expect_too_deep("", "call() {", "bodies nest more than 64 deep");
    expect_too_deep("input x: f32[", "(", "nests too deeply");
    expect_too_deep("weight w: f32[] = ", "[", "expected a number");
}

static bool looks_like_text(const char *text)
{
    return fp_looks_like_text_ir((fp_blob){text, strlen(text)});
}

static void the_format_is_told_by_its_start(void **state)
{
    (void)state;
    assert_true(looks_like_text("\xEF\xBB\xBF\n# note\n  fuseplan 1"));
    assert_true(looks_like_text("input x: f32[4]"));
    assert_false(looks_like_text("input from users"));
    assert_false(looks_like_text("fuseplans"));
    assert_false(looks_like_text(""));
}

static const char *nearest(const char *word)
{
    static const char *const names[] = {"batch_size", "sequence_length", "relu", "gelu"};
    fp_suggestion suggestion = fp_suggest_for(word, strlen(word));

    for (size_t i = 0; i < FP_COUNT_OF(names); i++)
        fp_suggest(&suggestion, names[i]);
    return suggestion.nearest ? suggestion.nearest : "";
}

static void only_near_names_are_suggested(void **state)
{
    (void)state;
    assert_string_equal(nearest("BATCH"), "batch_size");
    assert_string_equal(nearest("seq_len"), "sequence_length");
    assert_string_equal(nearest("gleu"), "gelu");
    assert_string_equal(nearest("height"), "");
    assert_string_equal(nearest(""), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_give_the_place_and_the_cause),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(the_format_is_told_by_its_start),
        cmocka_unit_test(only_near_names_are_suggested),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
