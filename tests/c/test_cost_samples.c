/* What holds of every op kind, shown on its samples. */
#include <string.h>

#include "cost/families/family.h"
#include "costing.h"
#include "ir/shape/infer.h"
#include "report/samples.h"

enum { TRIALS = 6 };

static void for_each_sample(void (*check)(fp_op op, const char *line))
{
    fp_arena arena = fp_arena_make(NULL);

    for (fp_op op = 0; op < FP_OP_COUNT; op++) {
        fp_text line = {.arena = &arena};
        uint32_t index = 0;

        for (; fp_sample_text(op, index, &line); index++, fp_text_clear(&line))
            check(op, fp_text_string(&line));
        if (index == 0 && strcmp(fp_family_name(op), "none") != 0)
            fail_msg("%s has a cost family, so it needs a line in samples.def", fp_ops[op].name);
    }
    fp_arena_free(&arena);
}

static void check_counted(fp_op op, const char *line)
{
    fp_model *model = load_line(line);
    fp_cost cost = last_cost(model, on_cpu(model, FP_CONVENTION_KERNEL));

    assert_int_equal(model->graph->nodes.items[model->graph->nodes.count - 1].op, op);
    if ((cost.status == FP_COUNTED) == (strcmp(fp_family_name(op), "none") == 0))
        fail_msg("%s: %s", line, cost.reason ? cost.reason : "counted without a family");
    fp_model_release(model);
}

static void every_kind_with_a_family_is_counted(void **state)
{
    (void)state;
    for_each_sample(check_counted);
}

static void assert_agree(fp_model *model, const char *line, fp_subst *sizes, fp_expr symbolic,
                         fp_expr concrete)
{
    fp_expr evaluated = fp_substitute(model->exprs, sizes, symbolic);

    if (evaluated != concrete)
        fail_msg("%s: %s gives %s, not %s", line, spell(model, symbolic), spell(model, evaluated),
                 spell(model, concrete));
}

/* Three ways to a number: evaluate the formula, bind the pricer's sizes, or infer with numbers. */
static void check_binding(const char *line, fp_convention convention, uint64_t *seed)
{
    fp_model *model = load_line(line);
    fp_exprs *x = model->exprs;
    fp_pricer_options options = on_cpu(model, convention);
    fp_cost symbolic = last_cost(model, options);
    fp_subst sizes = {0};

    for (uint32_t i = 0; i < fp_symbol_count(x); i++) {
        fp_expr value = FP_SMALL(1 + random_below(seed, 40));

        fp_subst_equate(x, &sizes, fp_symbol_at(x, i)->expr, value);
        fp_subst_equate(x, &model->facts, fp_symbol_at(x, i)->expr, value);
    }
    options.sizes = &sizes;

    fp_cost bound = last_cost(model, options);

    options.sizes = NULL;
    assert_ok(fp_infer(model, NULL));

    fp_cost concrete = last_cost(model, options);

    assert_agree(model, line, &sizes, symbolic.flops, concrete.flops);
    assert_agree(model, line, &sizes, symbolic.bytes_moved, concrete.bytes_moved);
    assert_agree(model, line, &sizes, symbolic.overhead_ns, concrete.overhead_ns);
    assert_true(bound.flops == concrete.flops && bound.bytes_moved == concrete.bytes_moved);
    assert_int_equal(bound.time_ps, concrete.time_ps);
    assert_int_equal(concrete.timed,
                     concrete.status == FP_COUNTED && convention == FP_CONVENTION_KERNEL);
    fp_model_release(model);
}

static void check_bindings(fp_op op, const char *line)
{
    uint64_t seed = op + 1;

    for (int trial = 0; trial < TRIALS; trial++)
        check_binding(line, trial % 2 ? FP_CONVENTION_ONNX : FP_CONVENTION_KERNEL, &seed);
}

static void symbolic_equals_concrete(void **state)
{
    (void)state;
    for_each_sample(check_bindings);
}

/* A count that survives the loss of a shape must not have needed it. */
static void check_unknown_shapes(fp_op op, const char *line)
{
    (void)op;
    fp_model *model = load_line(line);
    fp_graph *graph = model->graph;
    const fp_node *node = &graph->nodes.items[graph->nodes.count - 1];

    for (fp_convention convention = 0; convention <= FP_CONVENTION_ONNX; convention++) {
        fp_pricer_options options = on_cpu(model, convention);
        fp_pricer *pricer = fp_pricer_create(model, &options);
        fp_formula known = fp_node_formula(pricer, graph, node);

        for (uint32_t t = 0; t < graph->tensors.count; t++) {
            const fp_type *type = graph->tensors.items[t].type;
            fp_type shapeless = fp_tensor_type(type->dtype, FP_RANK_UNKNOWN, NULL);

            graph->tensors.items[t].type = &shapeless;

            fp_formula found = fp_node_formula(pricer, graph, node);

            graph->tensors.items[t].type = type;
            if (found.status == FP_COUNTED &&
                (found.flops != known.flops || found.bytes_moved != known.bytes_moved))
                fail_msg("%s: another count without the shape of tensor %u", line, t);
        }
    }
    fp_model_release(model);
}

static void an_unknown_shape_never_gives_a_wrong_count(void **state)
{
    (void)state;
    for_each_sample(check_unknown_shapes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_with_a_family_is_counted),
        cmocka_unit_test(symbolic_equals_concrete),
        cmocka_unit_test(an_unknown_shape_never_gives_a_wrong_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
