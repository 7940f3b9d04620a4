#include "support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "formats/text/text.h"
#include "ir/expr/parse.h"
#include "ir/operand.h"
#include "ir/real.h"

static const char *printed(fp_model *model)
{
    fp_text out = {.arena = &model->arena};

    assert_ok(fp_text_write(model, FP_TEXT_AS_DECLARED, &out));
    return fp_text_string(&out);
}

/* `expected` is without its header, and must be a fixed point. */
static void expect_printed(const char *text, const char *expected)
{
    fp_model *model = parse_model(text), *again = parse_model(expected);

    assert_string_equal(printed(model) + strlen("fuseplan 1\n"), expected);
    assert_string_equal(printed(again), printed(model));
    fp_model_release(model);
    fp_model_release(again);
}

static const char *sample(void)
{
    static char text[4096];
    FILE *file = fopen("tests/formats/version1.fuseplan", "rb");

    assert_non_null(file);
    assert_in_range(fread(text, 1, sizeof text, file), 1, sizeof text - 1);
    fclose(file);
    return text;
}

static void the_version_1_sample_prints_back(void **state)
{
    fp_model *model = parse_model(sample());
    const fp_node *nodes = model->graph->nodes.items;
    const fp_matmul_params *fc = nodes[0].params;
    const fp_graph *otherwise = nodes[10].extra->bodies[1];
    double tiny;

    (void)state;
    assert_string_equal(printed(model), sample());
    assert_true(fc->alpha == 0.1F && fc->beta == 0.1 && fc->activation == FP_OP_LEAKY_RELU);
    assert_string_equal(nodes[1].name, "a \"mean\"\x1b");
    assert_true(nodes[3].in_place && fp_find_id(fp_runs_after(&nodes[3]), 1) == 0);
    assert_string_equal(nodes[9].label, "Print");
    assert_true(fp_known_element(model->exprs, tensor_named(model, "odd"), 1, &tiny));
    assert_true(tiny == ldexp(1, -24));

    /* Both branches share the node's two captures; `scale` passes through to the loop. */
    assert_int_equal(nodes[10].input_count, 3);
    assert_int_equal(otherwise->captures.count, 2);
    assert_int_equal(otherwise->nodes.items[0].input_count, 4);
    fp_model_release(model);
}

static void hand_written_text_is_tidied(void **state)
{
    (void)state;
    expect_printed("\xEF\xBB\xBF# a comment\r\n\r\nfuseplan 1 \r\n"
                   "output y\r\n"
                   "y = RELU ( t , ) after @first # read before it is defined\r\n"
                   "t = add(größe,\r\n\t1.5) @first; input\u00a0größe: F32[ 2 * n\u00a0, ]\r\n"
                   "weight ones: u8[2] = 1; weight grid: bool[2, 1] = [[true], [0]]\r\n"
                   "input = neg(y)",
                   "input größe: f32[2*n]\n"
                   "weight ones: u8[2] = [1, 1]\n"
                   "weight grid: bool[2, 1] = [true, false]\n"
                   "y = relu(t) after t\n"
                   "t = add(größe, f32(1.5)) @first\n"
                   "input = neg(y)\n"
                   "output y\n");
}

static void bare_literals_take_an_operands_dtype(void **state)
{
    (void)state;
    expect_printed("input h: f16[4]; input i: i32[4]; input c: bool[4]\n"
                   "a = sub(1, h); b = add(i, [2]); d = where(c, 0.1, h); e = pow(i, 0.5)\n"
                   "f = squeeze(h, [0]); g = and(c, true)",
                   "input h: f16[4]\ninput i: i32[4]\ninput c: bool[4]\n"
                   "a = sub(f16(1.0), h)\nb = add(i, i32([2]))\nd = where(c, f16(0.1), h)\n"
                   "e = pow(i, f32(0.5))\nf = squeeze(h, [0])\ng = and(c, bool(true))\n");
}

static void bare_literals_follow_inferred_dtypes(void **state)
{
    (void)state;
    expect_printed(
        "input x: f32[4]; input c: bool[]\n"
        "y = if(c) { a = mul(h, 0.5); output a } { output h }\n"
        "h = cast(x, to=f16); s = shape(x); n = add(s, 1); z = sub(2, y)",
        "input x: f32[4]\ninput c: bool[]\n"
        "y = if(c) {\n    a = mul(h, f16(0.5))\n    output a\n} else {\n    output h\n}\n"
        "h = cast(x, to=f16)\ns = shape(x)\nn = add(s, i64(1))\nz = sub(f16(2.0), y)\n");
}

static void values_that_share_a_name_get_their_own(void **state)
{
    fp_model *model = parse_model("input x; input c; a = neg(x); b = neg(a)\n"
                                  "y = if(c) { t = add(x, b); output t } { output b }");
    fp_graph *body = model->graph->nodes.items[2].extra->bodies[0];

    (void)state;
    ((fp_tensor *)tensor_named(model, "a"))->name = "";
    body->tensors.items[body->outputs.items[0]].name = "x";
    assert_contains(printed(model), "t.2 = neg(x)\nb = neg(t.2)\n");
    assert_contains(printed(model), "x.0 = add(x, b)\n    output x.0\n");
    fp_model_release(model);
}

static void reals_read_back_exactly(void **state)
{
    static const fp_dtype dtypes[] = {FP_DTYPE_F64, FP_DTYPE_F32, FP_DTYPE_F16, FP_DTYPE_BF16};
    fp_arena arena = fp_arena_make(NULL);
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < 4000; i++) {
        fp_dtype dtype = dtypes[i % 4];
        uint32_t bits[] = {random_below(&seed, UINT32_MAX), random_below(&seed, UINT32_MAX)};
        fp_text text = {.arena = &arena};
        double value, read;

        fp_dtype_load_real(dtype, bits, 0, &value);
        if (isnan(value))
            continue;
        fp_real_print(value, dtype, &text);

        fp_model *model = parse_model(
            fp_arena_format(&arena, "weight w: %s[] = %s", fp_dtype_name(dtype), text.bytes));

        assert_memory_equal(tensor_named(model, "w")->payload->bytes, bits,
                            fp_dtype_bits(dtype) / 8);
        fp_model_release(model);
        fp_text_clear(&text);
        fp_real_print_tersely(value, &text);
        assert_int_equal(fp_real_parse(text.bytes, text.length, &read), text.length);
        assert_memory_equal(&read, &value, sizeof value);
    }
    fp_arena_free(&arena);
}

static fp_expr random_size(fp_exprs *x, uint64_t *seed, int depth)
{
    static fp_expr (*const operations[])(fp_exprs *, fp_expr, fp_expr) = {
        fp_add, fp_sub, fp_mul, fp_floordiv, fp_mod, fp_min, fp_max};
    static const char *const names[] = {"a", "b", "c"};

    if (depth == 0)
        return random_below(seed, 2) ? FP_SMALL(1 + random_below(seed, 9))
                                     : fp_symbol(x, names[random_below(seed, 3)], FP_SYMBOL_INPUT);

    fp_expr left = random_size(x, seed, depth - 1), right = random_size(x, seed, depth - 1);

    return operations[random_below(seed, FP_COUNT_OF(operations))](x, left, right);
}

static void sizes_read_back_as_the_same_expression(void **state)
{
    fp_arena arena = fp_arena_make(NULL);
    fp_exprs *x = fp_exprs_create(&arena);
    uint64_t seed = 2;

    (void)state;
    for (int i = 0; i < 2000; i++) {
        fp_expr size = random_size(x, &seed, 1 + i % 3), read;
        fp_text text = {.arena = &arena}, again = {.arena = &arena};
        size_t length;

        fp_expr_print(x, size, FP_SPELL_EXACT, &text);
        assert_ok(fp_expr_parse(x, (fp_blob){text.bytes, text.length}, FP_SYMBOL_INPUT, &read,
                                &length, NULL));
        assert_int_equal(length, text.length);
        fp_expr_print(x, read, FP_SPELL_EXACT, &again);
        assert_string_equal(again.bytes, text.bytes);
    }
    fp_arena_free(&arena);
}

static void damaged_text_is_refused_or_prints_back(void **state)
{
    static const char noise[] = "\"\\#(),.:;=?@[]_{}\n -09ex\xff";
    uint64_t seed = 3;
    int accepted = 0;

    (void)state;
    for (int i = 0; i < 2000; i++) {
        fp_model *model = fp_model_create(NULL);
        uint32_t size = (uint32_t)strlen(sample()), at = 11 + random_below(&seed, size - 11);
        char *text = fp_arena_string(&model->arena, sample(), size);
        fp_error error = {0};

        text[at] = (char)(i % 4 ? noise[random_below(&seed, sizeof noise - 1)] : '\0');
        if (load_text(model, text, &error) == FP_OK) {
            expect_printed(text, printed(model) + strlen("fuseplan 1\n"));
            accepted++;
        } else {
            assert_true(*error.message != '\0');
        }
        fp_model_release(model);
    }
    assert_in_range(accepted, 100, 1900);
}

static fp_status read_and_write(const fp_allocator *allocator, void *text)
{
    fp_model *model = fp_model_create(allocator);

    FP_TRY_ALLOC(model);

    fp_status status = load_text(model, text, NULL);

    if (status == FP_OK)
        status = fp_text_write(model, FP_TEXT_WITH_TYPES, &(fp_text){.arena = &model->arena});
    fp_model_release(model);
    return status;
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    fail_each_allocation(read_and_write, (void *)sample());
    fail_each_allocation(read_and_write, "input h: f16[n]; a = neg(h); b = mul(a, 2)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_version_1_sample_prints_back),
        cmocka_unit_test(hand_written_text_is_tidied),
        cmocka_unit_test(bare_literals_take_an_operands_dtype),
        cmocka_unit_test(bare_literals_follow_inferred_dtypes),
        cmocka_unit_test(values_that_share_a_name_get_their_own),
        cmocka_unit_test(reals_read_back_exactly),
        cmocka_unit_test(sizes_read_back_as_the_same_expression),
        cmocka_unit_test(damaged_text_is_refused_or_prints_back),
        cmocka_unit_test(every_allocation_may_fail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
