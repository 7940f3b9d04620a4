/* Turns the numbers that the user gave into equations, and solves them. */
#include <inttypes.h>
#include <string.h>

#include "base/suggest.h"
#include "passes/sizes/binder.h"

enum { MAX_LISTED = 12 };

/* ---- Names ----------------------------------------------------------------------------------- */

typedef struct {
    fp_suggestion suggestion;
    fp_text list;
    uint32_t count;
} known_names;

static void add_known(known_names *known, const char *name)
{
    fp_suggest(&known->suggestion, name);
    if (known->count++ < MAX_LISTED)
        fp_text_format(&known->list, "%s%s", known->count > 1 ? ", " : "", name);
}

static fp_status fail_unknown(const fp_binder *b, const char *what, known_names *known)
{
    const char *name = known->suggestion.word;

    if (known->count == 0)
        return fp_fail(b->error, FP_ERR_ARGUMENT,
                       "no %s is named '%s': the model has none; drop it", what, name);
    return fp_fail(b->error, FP_ERR_ARGUMENT, "no %s is named '%s' (the model has %s%s)%s", what,
                   name, fp_text_string(&known->list), known->count > MAX_LISTED ? ", ..." : "",
                   fp_did_you_mean(&known->suggestion, "; use one of those"));
}

static fp_status fail_unknown_size(const fp_binder *b, const char *name)
{
    known_names known = {fp_suggest_for(name, strlen(name)), {.arena = &b->model->arena}};
    const bool *used = fp_symbols_in_use(b);

    FP_TRY_ALLOC(used);
    for (uint32_t i = 0; i < fp_symbol_count(b->model->exprs); i++)
        if (used[i])
            add_known(&known, fp_symbol_at(b->model->exprs, i)->name);
    return fail_unknown(b, "symbolic size", &known);
}

fp_tensor *fp_input_named(const fp_graph *graph, const char *name)
{
    for (uint32_t i = 0; i < graph->inputs.count; i++)
        if (strcmp(graph->tensors.items[graph->inputs.items[i]].name, name) == 0)
            return &graph->tensors.items[graph->inputs.items[i]];
    return NULL;
}

static fp_status fail_unknown_input(const fp_binder *b, const char *name)
{
    known_names known = {fp_suggest_for(name, strlen(name)), {.arena = &b->model->arena}};
    const fp_graph *graph = b->model->graph;

    for (uint32_t i = 0; i < graph->inputs.count; i++)
        add_known(&known, graph->tensors.items[graph->inputs.items[i]].name);
    return fail_unknown(b, "input", &known);
}

/* ---- Equations ------------------------------------------------------------------------------- */

static fp_status fail_declared(const fp_binder *b, const fp_tensor *input)
{
    fp_text type = {.arena = &b->model->arena};

    fp_type_print(b->model->exprs, input->declared ? input->declared : input->type, FP_SPELL_PYTHON,
                  &type);
    return fp_fail(b->error, FP_ERR_ARGUMENT,
                   "the input '%s' is %s, which the given shape does not fit; change only its "
                   "symbolic sizes",
                   input->name, fp_text_string(&type));
}

static fp_status add_shape(fp_binder *b, const fp_shape_binding *shape)
{
    const fp_tensor *input = fp_input_named(b->model->graph, shape->input);

    if (!input)
        return fail_unknown_input(b, shape->input);
    if (input->type->container != FP_TENSOR || (size_t)input->type->rank != shape->rank)
        return fail_declared(b, input);
    for (int axis = 0; axis < input->type->rank; axis++) {
        fp_expr declared = input->declared ? fp_dim(input->declared, axis) : FP_UNKNOWN;
        fp_equation e = {fp_is_known(declared) ? declared : input->type->dims[axis],
                         shape->dims[axis], input->name, axis};
        uint64_t fixed;

        if (fp_as_count(b->model->exprs, declared, &fixed) && fixed != e.value)
            return fail_declared(b, input);
        FP_TRY(FP_PUSH(&b->model->arena, &b->equations, e));
    }
    return FP_OK;
}

fp_status fp_list_equations(fp_binder *b, bool *all_known)
{
    const fp_exprs *x = b->model->exprs;

    b->equations.count = 0;
    for (size_t i = 0; i < b->given->dim_count; i++) {
        fp_dim_binding dim = b->given->dims[i];
        uint32_t symbol = fp_find_symbol(x, dim.name);

        if (symbol == FP_NONE && !all_known)
            return fail_unknown_size(b, dim.name);
        if (symbol == FP_NONE)
            *all_known = false;
        else
            FP_TRY(
                FP_PUSH(&b->model->arena, &b->equations,
                        ((fp_equation){fp_symbol_at(x, symbol)->expr, dim.value, dim.name, -1})));
    }
    for (size_t i = 0; i < b->given->shape_count; i++)
        FP_TRY(add_shape(b, &b->given->shapes[i]));
    return FP_OK;
}

static fp_status fail_unmet(const fp_binder *b, const fp_equation *e, fp_expr found)
{
    fp_exprs *x = b->model->exprs;
    fp_text subject = {.arena = &b->model->arena}, actual = subject, because = subject;
    fp_expr proven = fp_substitute(x, &b->model->facts, e->size);

    if (e->axis >= 0)
        fp_text_format(&subject, "axis %d of ", e->axis);
    fp_text_format(&subject, "'%s'", e->name);
    fp_expr_print(x, proven, FP_SPELL_PYTHON, &because);
    fp_expr_print(x, found, FP_SPELL_PYTHON, &actual);
    if (proven == found)
        return fp_fail(b->error, FP_ERR_ARGUMENT,
                       "%s cannot be set to %" PRIu64
                       ": in this model it is %s; bind that instead, "
                       "or leave it out",
                       fp_text_string(&subject), e->value, fp_text_string(&actual));
    return fp_fail(
        b->error, FP_ERR_ARGUMENT,
        "%s cannot be %" PRIu64 ": it is %s, which the other sizes given make %s; change "
        "or drop one of them",
        fp_text_string(&subject), e->value, fp_text_string(&because), fp_text_string(&actual));
}

fp_status fp_solve_equations(const fp_binder *b)
{
    fp_exprs *x = b->model->exprs;
    fp_subst *subst = &b->sizes->subst;

    *subst = b->model->facts;
    FP_TRY(fp_subst_detach(&b->model->arena, subst));
    /* Plain symbols go first: a size such as a*b can be solved only once one of them is known. */
    for (int round = 0; round < 3; round++) {
        for (uint32_t i = 0; i < b->equations.count; i++) {
            const fp_equation *e = &b->equations.items[i];

            if (round == 2 || fp_as_symbol(x, fp_substitute(x, subst, e->size)) != FP_NONE)
                fp_subst_equate(x, subst, e->size, fp_count(x, e->value));
        }
    }
    for (uint32_t i = 0; i < b->equations.count; i++) {
        const fp_equation *e = &b->equations.items[i];
        fp_expr found = fp_substitute(x, subst, e->size), wanted = fp_count(x, e->value);

        FP_TRY(fp_arena_status(&b->model->arena));
        if (found != wanted)
            return fail_unmet(b, e, found);
    }
    return FP_OK;
}
