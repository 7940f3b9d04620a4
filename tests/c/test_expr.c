#include "support.h"

#include "ir/expr.h"

static fp_arena arena;
static fp_exprs *x;
static fp_expr b, s, t;

static int set_up(void **state)
{
    (void)state;
    arena = fp_arena_make(NULL);
    x = fp_exprs_create(&arena);
    s = fp_symbol(x, "sequence", FP_SYMBOL_INPUT);
    b = fp_symbol(x, "batch", FP_SYMBOL_INPUT);
    t = fp_symbol(x, "total", FP_SYMBOL_INPUT);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    fp_arena_free(&arena);
    return 0;
}

static const char *show(fp_expr e)
{
    fp_text text = {.arena = &arena};

    fp_expr_print(x, e, FP_SPELL_PYTHON, &text);
    return fp_text_string(&text);
}

static void prints_as_python(void **state)
{
    fp_expr inner = fp_add(x, fp_scale(x, 1536, s), FP_SMALL(21233664));

    (void)state;
    assert_string_equal(show(fp_mul(x, fp_mul(x, s, b), inner)),
                        "1536*batch*sequence**2 + 21233664*batch*sequence");
    assert_string_equal(show(fp_mod(x, s, FP_SMALL(2))), "-2*(sequence//2) + sequence");
    assert_string_equal(show(fp_broadcast(x, t, s)), "max(sequence, total)");
    assert_string_equal(show(fp_symbol(x, "past length + 1", FP_SYMBOL_INPUT)), "past_length_1");
    assert_string_not_equal(show(fp_symbol(x, "lambda", FP_SYMBOL_INPUT)), "lambda");
}

static void equal_sizes_are_one_expression(void **state)
{
    fp_expr two = FP_SMALL(2), sum = fp_add(x, s, t);

    (void)state;
    assert_int_equal(fp_floordiv(x, fp_scale(x, 384, fp_mul(x, b, sum)), fp_scale(x, 32, sum)),
                     fp_scale(x, 12, b));
    assert_int_equal(fp_ceildiv(x, fp_ceildiv(x, s, two), two), fp_ceildiv(x, s, FP_SMALL(4)));
    assert_int_equal(fp_broadcast(x, fp_broadcast(x, s, t), s), fp_broadcast(x, t, s));
    assert_int_equal(fp_broadcast(x, fp_min(x, s, FP_SMALL(512)), s), s);
    assert_int_equal(fp_min(x, fp_floordiv(x, s, two), s), fp_floordiv(x, s, two));
    assert_int_equal(fp_min(x, s, sum), s);
}

static void proves_no_more_than_is_true(void **state)
{
    (void)state;
    assert_int_not_equal(fp_broadcast(x, s, t), s);
    assert_int_not_equal(fp_broadcast(x, s, t), fp_max(x, s, t));
    assert_false(fp_proves_le(x, FP_ONE, s));
    assert_false(fp_proves_equal(FP_UNKNOWN, FP_UNKNOWN));
}

static void overflow_never_wraps(void **state)
{
    fp_expr most = fp_count(x, UINT64_MAX);
    uint64_t value;

    (void)state;
    assert_true(fp_as_count(x, most, &value) && value == UINT64_MAX);
    assert_int_equal(fp_add(x, most, FP_ONE), FP_OVERFLOW);
    assert_int_equal(fp_mul(x, most, most), FP_OVERFLOW);
    assert_int_equal(fp_sub(x, FP_OVERFLOW, most), FP_OVERFLOW);
}

static void equating_keeps_the_sizes_that_are_added(void **state)
{
    fp_subst facts = {0};

    (void)state;
    assert_true(fp_subst_equate(x, &facts, fp_add(x, b, s), t));
    assert_false(fp_subst_equate(x, &facts, t, fp_add(x, s, b)));
    assert_string_equal(show(fp_substitute(x, &facts, t)), "batch + sequence");
    assert_true(fp_subst_equate(x, &facts, s, FP_SMALL(3)));
    assert_true(fp_subst_equate(x, &facts, t, FP_SMALL(10)));
    assert_int_equal(fp_substitute(x, &facts, b), FP_SMALL(7));
    assert_false(fp_subst_equate(x, &facts, b, FP_SMALL(8)));
}

typedef struct {
    fp_expr expr;
    int64_t value;
} sample;

static int64_t floor_quotient(int64_t p, int64_t q)
{
    return p / q - (p % q != 0 && (p < 0) != (q < 0));
}

/* An expression, beside its value worked out in plain integers. */
static sample random_sample(uint64_t *seed, const sample *symbols, int depth)
{
    if (depth == 0 || random_below(seed, 6) == 0) {
        int64_t constant = (int64_t)random_below(seed, 10) - 2;

        return random_below(seed, 2) ? symbols[random_below(seed, 3)]
                                     : (sample){fp_int(x, constant), constant};
    }

    sample p = random_sample(seed, symbols, depth - 1), q = random_sample(seed, symbols, depth - 1);
    uint32_t choice = random_below(seed, 9);
    bool broadcasts =
        p.value >= 0 && q.value >= 0 && (p.value == q.value || p.value == 1 || q.value == 1);

    if (fp_proves_le(x, p.expr, q.expr))
        assert_true(p.value <= q.value);
    if (choice == 0)
        return (sample){fp_sub(x, p.expr, q.expr), p.value - q.value};
    if (choice == 1)
        return (sample){fp_mul(x, p.expr, q.expr), p.value * q.value};
    if (choice == 2)
        return (sample){fp_min(x, p.expr, q.expr), p.value < q.value ? p.value : q.value};
    if (choice == 3)
        return (sample){fp_max(x, p.expr, q.expr), p.value > q.value ? p.value : q.value};
    if (choice == 4 && broadcasts)
        return (sample){fp_broadcast(x, p.expr, q.expr), p.value == 1 ? q.value : p.value};
    if (choice == 5 && q.value != 0)
        return (sample){fp_ceildiv(x, p.expr, q.expr), -floor_quotient(-p.value, q.value)};
    if (choice >= 7 && q.value != 0)
        return (sample){fp_floordiv(x, p.expr, q.expr), floor_quotient(p.value, q.value)};
    return (sample){fp_add(x, p.expr, q.expr), p.value + q.value};
}

static void simplifying_keeps_the_value(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 3000; round++) {
        sample symbols[] = {{b, 0}, {s, 0}, {t, 0}};
        fp_subst sizes = {0};

        for (size_t i = 0; i < FP_COUNT_OF(symbols); i++) {
            symbols[i].value = random_below(&seed, round % 2 ? 3 : 12);
            assert_true(fp_subst_equate(x, &sizes, symbols[i].expr, fp_int(x, symbols[i].value)));
        }

        sample drawn = random_sample(&seed, symbols, 4);

        assert_string_equal(show(fp_substitute(x, &sizes, drawn.expr)),
                            show(fp_int(x, drawn.value)));
        assert_int_equal(fp_substitute(x, &sizes, fp_simplify(x, drawn.expr)),
                         fp_int(x, drawn.value));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prints_as_python),
        cmocka_unit_test(equal_sizes_are_one_expression),
        cmocka_unit_test(proves_no_more_than_is_true),
        cmocka_unit_test(overflow_never_wraps),
        cmocka_unit_test(equating_keeps_the_sizes_that_are_added),
        cmocka_unit_test(simplifying_keeps_the_value),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
