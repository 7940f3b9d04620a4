#include "costing.h"

#include <inttypes.h>

#include "report/samples.h"

fp_model *load_line(const char *line)
{
    fp_model *model = fp_model_create(NULL);
    fp_error error = {0};

    assert_non_null(model);
    if (fp_sample_load(model, line, &error) != FP_OK)
        fail_msg("%s: %s", line, error.message);
    if (model->warnings.count > 0)
        fail_msg("%s: %s", line, model->warnings.items[0]);
    return model;
}

fp_pricer_options on_cpu(fp_model *model, fp_convention convention)
{
    fp_pricer_options options = {.convention = convention};

    assert_ok(fp_target_load(&model->arena, "cpu", &options.target, NULL));
    return options;
}

fp_annotation annotate(fp_model *model, fp_pricer_options options)
{
    fp_annotation annotation;

    assert_ok(fp_annotate(model, &options, &annotation, NULL));
    return annotation;
}

fp_cost last_cost(fp_model *model, fp_pricer_options options)
{
    return annotate(model, options).nodes[model->graph->nodes.count - 1];
}

const char *spell(fp_model *model, fp_expr e)
{
    fp_text text = {.arena = &model->arena};

    fp_expr_print(model->exprs, e, FP_SPELL_PYTHON, &text);
    return fp_text_string(&text);
}

void assert_count(fp_model *model, const char *line, fp_expr found, uint64_t expected)
{
    if (found != fp_count(model->exprs, expected))
        fail_msg("%s: expected %" PRIu64 ", found %s", line, expected, spell(model, found));
}
