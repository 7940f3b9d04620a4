#include "passes/sizes.h"

#include <inttypes.h>
#include <string.h>

#include "base/suggest.h"
#include "ir/shape/infer.h"
#include "passes/recognise.h"

enum { MAX_LISTED = 12 };

/* One number that the user gave, for a symbol or for one axis of an input. */
typedef struct {
    fp_expr size;
    uint64_t value;
    const char *name;
    int axis; /* -1 for a symbol */
} equation;

typedef struct {
    fp_model *model;
    const fp_size_options *given;
    fp_sizes *sizes;
    FP_VEC(equation) equations;
    fp_error *error;
} binder;

/* ---- Which symbols matter -------------------------------------------------------------------- */

static void mark_type(const fp_exprs *x, const fp_type *type, bool *used)
{
    for (int i = 0; type && i < type->rank; i++)
        fp_mark_symbols(x, type->dims[i], used);
    if (type && type->container == FP_SEQUENCE)
        fp_mark_symbols(x, type->length, used);
}

static void mark_graph(const fp_exprs *x, const fp_graph *graph, bool *used)
{
    const fp_type *previous = NULL;

    fp_mark_symbols(x, graph->trips, used);
    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        const fp_tensor *tensor = &graph->tensors.items[t];

        if (tensor->type != previous)
            mark_type(x, tensor->type, used);
        previous = tensor->type;
    }
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; i < fp_body_count(node); i++)
            mark_graph(x, node->extra->bodies[i], used);
    }
}

/* By symbol. Inference leaves behind symbols that it has since explained, and annotations bring
 * their own. NULL when out of memory. */
static bool *symbols_in_use(const binder *b)
{
    const fp_exprs *x = b->model->exprs;
    const fp_graph *graph = b->model->graph;
    bool *used = FP_NEW(&b->model->arena, bool, fp_symbol_count(x));

    if (!used || fp_symbol_count(x) == 0)
        return used;
    mark_graph(x, graph, used);
    for (uint32_t i = 0; i < graph->inputs.count; i++)
        mark_type(x, graph->tensors.items[graph->inputs.items[i]].declared, used);
    for (uint32_t i = 0; i < b->equations.count; i++)
        fp_mark_symbols(x, b->equations.items[i].size, used);
    return used;
}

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

static fp_status fail_unknown(const binder *b, const char *what, known_names *known)
{
    const char *name = known->suggestion.word;

    if (known->count == 0)
        return fp_fail(b->error, FP_ERR_ARGUMENT,
                       "no %s is named '%s': the model has none; drop it", what, name);
    return fp_fail(b->error, FP_ERR_ARGUMENT, "no %s is named '%s' (the model has %s%s)%s", what,
                   name, fp_text_string(&known->list), known->count > MAX_LISTED ? ", ..." : "",
                   fp_did_you_mean(&known->suggestion, "; use one of those"));
}

static fp_status fail_unknown_size(const binder *b, const char *name)
{
    known_names known = {fp_suggest_for(name, strlen(name)), {.arena = &b->model->arena}};
    const bool *used = symbols_in_use(b);

    FP_TRY_ALLOC(used);
    for (uint32_t i = 0; i < fp_symbol_count(b->model->exprs); i++)
        if (used[i])
            add_known(&known, fp_symbol_at(b->model->exprs, i)->name);
    return fail_unknown(b, "symbolic size", &known);
}

static fp_tensor *find_input(const fp_graph *graph, const char *name)
{
    for (uint32_t i = 0; i < graph->inputs.count; i++)
        if (strcmp(graph->tensors.items[graph->inputs.items[i]].name, name) == 0)
            return &graph->tensors.items[graph->inputs.items[i]];
    return NULL;
}

static fp_status fail_unknown_input(const binder *b, const char *name)
{
    known_names known = {fp_suggest_for(name, strlen(name)), {.arena = &b->model->arena}};
    const fp_graph *graph = b->model->graph;

    for (uint32_t i = 0; i < graph->inputs.count; i++)
        add_known(&known, graph->tensors.items[graph->inputs.items[i]].name);
    return fail_unknown(b, "input", &known);
}

/* ---- Equations ------------------------------------------------------------------------------- */

static fp_status fail_declared(const binder *b, const fp_tensor *input)
{
    fp_text type = {.arena = &b->model->arena};

    fp_type_print(b->model->exprs, input->declared ? input->declared : input->type, FP_SPELL_PYTHON,
                  &type);
    return fp_fail(b->error, FP_ERR_ARGUMENT,
                   "the input '%s' is %s, which the given shape does not fit; change only its "
                   "symbolic sizes",
                   input->name, fp_text_string(&type));
}

static fp_status add_shape(binder *b, const fp_shape_binding *shape)
{
    const fp_tensor *input = find_input(b->model->graph, shape->input);

    if (!input)
        return fail_unknown_input(b, shape->input);
    if (input->type->container != FP_TENSOR || (size_t)input->type->rank != shape->rank)
        return fail_declared(b, input);
    for (int axis = 0; axis < input->type->rank; axis++) {
        fp_expr declared = input->declared ? fp_dim(input->declared, axis) : FP_UNKNOWN;
        equation e = {fp_is_known(declared) ? declared : input->type->dims[axis], shape->dims[axis],
                      input->name, axis};
        uint64_t fixed;

        if (fp_as_count(b->model->exprs, declared, &fixed) && fixed != e.value)
            return fail_declared(b, input);
        FP_TRY(FP_PUSH(&b->model->arena, &b->equations, e));
    }
    return FP_OK;
}

/* Unless `all_known` is NULL, a name that is no symbol clears it and is no error. */
static fp_status list_equations(binder *b, bool *all_known)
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
            FP_TRY(FP_PUSH(&b->model->arena, &b->equations,
                           ((equation){fp_symbol_at(x, symbol)->expr, dim.value, dim.name, -1})));
    }
    for (size_t i = 0; i < b->given->shape_count; i++)
        FP_TRY(add_shape(b, &b->given->shapes[i]));
    return FP_OK;
}

static fp_status fail_unmet(const binder *b, const equation *e, fp_expr found)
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

static fp_status solve(const binder *b)
{
    fp_exprs *x = b->model->exprs;
    fp_subst *subst = &b->sizes->subst;

    *subst = b->model->facts;
    FP_TRY(fp_subst_detach(&b->model->arena, subst));
    /* Plain symbols go first: a size such as a*b can be solved only once one of them is known. */
    for (int round = 0; round < 3; round++) {
        for (uint32_t i = 0; i < b->equations.count; i++) {
            const equation *e = &b->equations.items[i];

            if (round == 2 || fp_as_symbol(x, fp_substitute(x, subst, e->size)) != FP_NONE)
                fp_subst_equate(x, subst, e->size, fp_count(x, e->value));
        }
    }
    for (uint32_t i = 0; i < b->equations.count; i++) {
        const equation *e = &b->equations.items[i];
        fp_expr found = fp_substitute(x, subst, e->size), wanted = fp_count(x, e->value);

        FP_TRY(fp_arena_status(&b->model->arena));
        if (found != wanted)
            return fail_unmet(b, e, found);
    }
    return FP_OK;
}

/* ---- The result ------------------------------------------------------------------------------ */

static fp_status list_symbol(const binder *b, uint32_t index, bool assumed)
{
    fp_exprs *x = b->model->exprs;
    const fp_symbol_info *symbol = fp_symbol_at(x, index);
    fp_expr size = fp_substitute(x, &b->sizes->subst, symbol->expr);
    fp_bound_dim dim = {.name = symbol->name, .assumed = assumed};
    int64_t negative;

    if (size == symbol->expr)
        return FP_PUSH(&b->model->arena, &b->sizes->open, index);
    if (fp_as_count(x, size, &dim.value))
        return FP_PUSH(&b->model->arena, &b->sizes->dims, dim);
    if (fp_as_int(x, size, &negative))
        return fp_fail(b->error, FP_ERR_ARGUMENT,
                       "with the sizes given%s, '%s' would be %" PRId64 "; %s",
                       assumed ? " and assumed" : "", symbol->name, negative,
                       assumed ? "bind it too" : "change one of them");
    return FP_OK;
}

/* `assumed` is by symbol, or NULL. */
static fp_status list_sizes(const binder *b, const bool *assumed)
{
    const bool *used = symbols_in_use(b);

    FP_TRY_ALLOC(used);
    for (uint32_t i = 0; i < fp_symbol_count(b->model->exprs); i++)
        if (used[i])
            FP_TRY(list_symbol(b, i, assumed && assumed[i]));
    return fp_arena_status(&b->model->arena);
}

static bool lacks_rank(const fp_tensor *input, const fp_shape_binding *shape)
{
    return input && input->type->container == FP_TENSOR && input->type->rank == FP_RANK_UNKNOWN &&
           shape->rank <= FP_MAX_RANK;
}

/* The fork shares the model's graph unless it is to be inferred again. */
static fp_status start(binder *b, const fp_model *model, bool will_infer, fp_model **fork)
{
    const fp_shape_binding *shapes = b->given->shapes;
    bool declares = false;

    *b->sizes = (fp_sizes){0};
    for (size_t i = 0; i < b->given->shape_count; i++)
        declares |= lacks_rank(find_input(model->graph, shapes[i].input), &shapes[i]);
    b->model = *fork = declares || will_infer ? fp_model_clone(model) : fp_model_fork(model);
    FP_TRY_ALLOC(b->model);
    if (!declares && !will_infer)
        b->model->graph = model->graph;
    for (size_t i = 0; i < b->given->shape_count; i++) {
        fp_tensor *input = find_input(b->model->graph, shapes[i].input);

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

static fp_status infer_with(binder *b, bool *all_known)
{
    FP_TRY(list_equations(b, all_known));
    FP_TRY(solve(b));
    b->model->facts = b->sizes->subst;
    FP_TRY(fp_infer(b->model, b->error));
    b->sizes->subst = b->model->facts;
    return fp_subst_detach(&b->model->arena, &b->sizes->subst);
}

fp_status fp_specialise(const fp_model *model, const fp_size_options *given, fp_model **fork,
                        fp_sizes *sizes, fp_error *error)
{
    binder b = {.given = given, .sizes = sizes, .error = error};
    bool binds = given->dim_count > 0 || given->shape_count > 0, all_known = true;

    FP_TRY(start(&b, model, binds, fork));
    FP_TRY(binds ? infer_with(&b, &all_known) : solve(&b));
    /* Some symbols for data-dependent sizes appear only once other sizes are numbers. */
    if (!all_known)
        FP_TRY(infer_with(&b, NULL));
    return list_sizes(&b, NULL);
}

static void mark_batch_sizes(const binder *b, bool *is_batch)
{
    fp_exprs *x = b->model->exprs;
    const fp_graph *graph = b->model->graph;

    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        const fp_type *type = graph->tensors.items[graph->inputs.items[i]].type;

        fp_mark_symbols(x, fp_substitute(x, &b->sizes->subst, fp_dim(type, 0)), is_batch);
    }
}

/* The other maps have operands that do not line up with the result's last axes. */
static bool broadcasts(fp_op op)
{
    return fp_op_is(op, FP_TRAIT_MAP) && op != FP_OP_CAST_LIKE && op != FP_OP_BATCH_NORM &&
           op != FP_OP_QUANTIZE && op != FP_OP_DEQUANTIZE;
}

static void assume_as_result(const binder *b, const bool *is_batch, const fp_type *operand,
                             const fp_type *result)
{
    fp_exprs *x = b->model->exprs;

    for (int back = 1; back <= operand->rank && back <= result->rank; back++) {
        fp_expr size = operand->dims[operand->rank - back];
        fp_expr wanted = result->dims[result->rank - back];

        if (size == wanted || !fp_is_known(size))
            continue;
        size = fp_substitute(x, &b->sizes->subst, size);

        uint32_t symbol = fp_as_symbol(x, size);
        uint64_t number;

        if (symbol != FP_NONE && !is_batch[symbol] && fp_as_count(x, wanted, &number))
            fp_subst_equate(x, &b->sizes->subst, size, wanted);
    }
}

/* The model could not run at FP_ASSUMED_SIZE if that size is broadcast with another number. */
static void assume_broadcast_sizes(const binder *b, const bool *is_batch, const fp_graph *graph)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];
        const fp_tensor *result = broadcasts(node->op) ? fp_output(graph, node, 0) : NULL;

        for (uint32_t slot = 0; result && slot < node->operand_count; slot++) {
            const fp_tensor *operand = fp_input(graph, node, slot);

            if (operand && operand->type != result->type)
                assume_as_result(b, is_batch, operand->type, result->type);
        }
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            assume_broadcast_sizes(b, is_batch, node->extra->bodies[i]);
    }
}

fp_status fp_assume_sizes(const fp_model *model, const fp_size_options *given, fp_model **fork,
                          fp_sizes *sizes, fp_error *error)
{
    binder b = {.given = given, .sizes = sizes, .error = error};

    FP_TRY(start(&b, model, false, fork));
    FP_TRY(list_equations(&b, NULL));
    FP_TRY(solve(&b));

    fp_exprs *x = b.model->exprs;
    uint32_t count = fp_symbol_count(x);
    bool *is_batch = FP_NEW(&b.model->arena, bool, count);
    bool *assumed = FP_NEW(&b.model->arena, bool, count);
    fp_expr *left = FP_NEW(&b.model->arena, fp_expr, count);

    FP_TRY(fp_arena_status(&b.model->arena));
    mark_batch_sizes(&b, is_batch);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t value;

        left[i] = fp_substitute(x, &sizes->subst, fp_symbol_at(x, i)->expr);
        assumed[i] = !fp_as_count(x, left[i], &value);
    }
    if (count > 0)
        assume_broadcast_sizes(&b, is_batch, b.model->graph);
    for (uint32_t i = 0; i < count; i++)
        if (left[i] == fp_symbol_at(x, i)->expr)
            fp_subst_equate(x, &sizes->subst, left[i],
                            FP_SMALL(is_batch[i] ? FP_ASSUMED_BATCH : FP_ASSUMED_SIZE));
    return list_sizes(&b, assumed);
}
