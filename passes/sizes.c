#include "passes/sizes.h"

#include "ir/shape/infer.h"
#include "passes/recognise.h"
#include "passes/sizes/binder.h"

static bool lacks_rank(const fp_tensor *input, const fp_shape_binding *shape)
{
    return input && input->type->container == FP_TENSOR && input->type->rank == FP_RANK_UNKNOWN &&
           shape->rank <= FP_MAX_RANK;
}

/* The fork shares the model's graph unless it is to be inferred again. */
static fp_status start(fp_binder *b, const fp_model *model, bool will_infer, fp_model **fork)
{
    const fp_shape_binding *shapes = b->given->shapes;
    bool declares = false;

    *b->sizes = (fp_sizes){0};
    for (size_t i = 0; i < b->given->shape_count; i++)
        declares |= lacks_rank(fp_input_named(model->graph, shapes[i].input), &shapes[i]);
    b->model = *fork = declares || will_infer ? fp_model_clone(model) : fp_model_fork(model);
    FP_TRY_ALLOC(b->model);
    if (!declares && !will_infer)
        b->model->graph = model->graph;
    for (size_t i = 0; i < b->given->shape_count; i++) {
        fp_tensor *input = fp_input_named(b->model->graph, shapes[i].input);

        if (!lacks_rank(input, &shapes[i]))
            continue;

        fp_type type = fp_tensor_type(input->type->dtype, (int)shapes[i].rank, NULL);

        input->declared = fp_intern_type(b->model, &type);
    }
    if (!declares)
        return FP_OK;
    FP_TRY(fp_infer(b->model, b->error));
    FP_TRY(fp_recognise_calls(fork));
    b->model = *fork;
    return FP_OK;
}

static fp_status infer_with(fp_binder *b, bool *all_known)
{
    FP_TRY(fp_list_equations(b, all_known));
    FP_TRY(fp_solve_equations(b));
    b->model->facts = b->sizes->subst;
    FP_TRY(fp_infer_expected(b->model, b->error));
    b->sizes->subst = b->model->facts;
    return fp_subst_detach(&b->model->arena, &b->sizes->subst);
}

fp_status fp_specialise(const fp_model *model, const fp_size_options *given, fp_model **fork,
                        fp_sizes *sizes, fp_error *error)
{
    fp_binder b = {.given = given, .sizes = sizes, .error = error};
    bool binds = given->dim_count > 0 || given->shape_count > 0, all_known = true;

    FP_TRY(start(&b, model, binds, fork));
    FP_TRY(binds ? infer_with(&b, &all_known) : fp_solve_equations(&b));
    /* Some symbols for data-dependent sizes appear only once other sizes are numbers. */
    if (!all_known)
        FP_TRY(infer_with(&b, NULL));
    return fp_list_sizes(&b, NULL);
}

fp_status fp_assume_sizes(const fp_model *model, const fp_size_options *given, fp_model **fork,
                          fp_sizes *sizes, fp_error *error)
{
    fp_binder b = {.given = given, .sizes = sizes, .error = error};
    const bool *assumed;

    FP_TRY(start(&b, model, false, fork));
    FP_TRY(fp_list_equations(&b, NULL));
    FP_TRY(fp_solve_equations(&b));
    FP_TRY(fp_assume_the_rest(&b, &assumed));
    return fp_list_sizes(&b, assumed);
}
