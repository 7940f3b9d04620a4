/* The limits that are cheaper to reach from inside: the steps, at any point, and the nodes. */
#include "support.h"

#include <string.h>

#include "ir/build.h"
#include "ir/meter.h"

enum { MOST_ATTEMPTS = 200 };

static const char layer[] = "input x: f32[b, 2*s + 1, 8]\n"
                            "input table: f32[t, 8]\n"
                            "weight w: f32[8, 8]\n"
                            "d = shape(x, start=1, end=2)\n"
                            "rows = slice(table, [0], d)\n"
                            "placed = add(x, rows)\n"
                            "p = matmul(placed, w)\n"
                            "e = exp(p)\n"
                            "total = reduce_sum(e, [-1], keepdims=true)\n"
                            "q = div(e, total)\n"
                            "flat = reshape(q, [-1, 4])\n"
                            "y = relu(flat)\n"
                            "output y";

static fp_status plan(fp_model *model, fp_error *error)
{
    fp_plan *made;
    fp_status status = fp_plan_create(model, NULL, &made, error);

    fp_plan_free(made);
    return status;
}

static fp_status cost(fp_model *model, fp_error *error)
{
    fp_costs *made;
    fp_status status = fp_costs_create(model, NULL, &made, error);

    fp_costs_free(made);
    return status;
}

static fp_status infer(fp_model *model, fp_error *error)
{
    return fp_stop_meter(model, fp_infer(model, error), error);
}

/* A model that has not been through the public calls still has its meter, which forks share. */
static void run_out_everywhere(fp_model *(*make)(const char *),
                               fp_status (*run)(fp_model *, fp_error *))
{
    fp_model *model = make(layer);
    uint64_t before = model->meter.left;

    assert_ok(run(model, NULL));

    uint64_t needed = before - model->meter.left;

    fp_model_release(model);
    assert_true(needed > 0);
    for (uint64_t steps = 0; steps < needed; steps += 1 + needed / MOST_ATTEMPTS) {
        fp_error error;

        model = make(layer);
        model->meter.left = steps;
        assert_int_equal(run(model, &error), FP_ERR_LIMIT);
        assert_contains(error.message, "steps");
        fp_model_release(model);
    }
}

static void running_out_of_steps_is_a_limit_wherever_it_happens(void **state)
{
    (void)state;
    run_out_everywhere(parse_model, infer);
    run_out_everywhere(inferred_model, cost);
    run_out_everywhere(inferred_model, plan);
}

/* Else threads that share the model would share its meter, and calls would add up. */
static void a_model_that_the_caller_holds_has_no_meter(void **state)
{
    fp_model *model, *fused;
    fp_plan *made;

    (void)state;
    assert_ok(fp_model_open("tests/formats/layer.onnx", NULL, &model, NULL));
    assert_ok(fp_plan_create(model, NULL, &made, NULL));
    assert_ok(fp_plan_apply(made, &fused, NULL));
    for (const fp_model *m = fused; m; m = m->parent)
        assert_null(fp_meter_of(m->exprs));
    fp_model_free(fused);
    fp_plan_free(made);
    fp_model_free(model);
}

static void the_last_node_fits_and_the_next_does_not(void **state)
{
    static const char text[] = "input x: f32[]\ny = call() {\nz = relu(x)\noutput z\n}";

    (void)state;
    for (uint32_t room = 1; room <= 2; room++) {
        fp_model *model = fp_model_create(NULL);
        fp_error error;

        assert_non_null(model);
        model->added_nodes = FP_MAX_NODES - room;
        assert_int_equal(load_text(model, text, &error), room == 2 ? FP_OK : FP_ERR_LIMIT);
        fp_model_release(model);
    }
}

static void a_builder_refuses_a_long_name_and_goes_on(void **state)
{
    static char name[FP_MAX_NAME_LENGTH + 2];
    fp_value_spec value = {sizeof value, FP_VALUE_INPUT, name};
    fp_op_spec op = {sizeof op, .op = "opaque", .name = name};
    fp_builder *builder;
    fp_value id;

    (void)state;
    memset(name, 'n', FP_MAX_NAME_LENGTH + 1);
    assert_ok(fp_builder_create(NULL, &builder, NULL));
    assert_int_equal(fp_builder_add_value(builder, &value, &id, NULL), FP_ERR_LIMIT);
    assert_int_equal(fp_builder_add_op(builder, &op, NULL), FP_ERR_LIMIT);
    name[FP_MAX_NAME_LENGTH] = '\0';
    assert_ok(fp_builder_add_value(builder, &value, &id, NULL));
    assert_ok(fp_builder_add_op(builder, &op, NULL));
    fp_builder_free(builder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(running_out_of_steps_is_a_limit_wherever_it_happens),
        cmocka_unit_test(a_model_that_the_caller_holds_has_no_meter),
        cmocka_unit_test(the_last_node_fits_and_the_next_does_not),
        cmocka_unit_test(a_builder_refuses_a_long_name_and_goes_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
