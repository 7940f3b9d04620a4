/* The driver: runs each node's rule in order, and again while that proves new facts. */
#include "ir/shape/infer.h"

#include <string.h>

#include "ir/meter.h"
#include "ir/shape/values.h"
#include "ir/shape/walk.h"

/* A fact takes effect at once for the nodes that follow, so a second pass rarely finds another. */
enum { MAX_PASSES = 5 };

/* Each takes a copy of the model's facts. */
enum { MAX_REFINED_BODIES = 256 };

enum { STEPS_PER_EDGE = 4 };

static void (*const rules[FP_OP_COUNT])(fp_site *) = {
#define FP_OP(id, name, fewest, most, data, params, rule, ...) [FP_OP_##id] = fp_shape_##rule,
#include "ir/ops.def"
#undef FP_OP
};

static void settle_tensor(const fp_site *s, fp_tensor *tensor)
{
    if (tensor->role == FP_ROLE_WEIGHT || tensor->role == FP_ROLE_LITERAL)
        return;
    tensor->type = fp_settle(s, tensor->type);
    tensor->values = fp_settle_values(s, tensor->values);
}

/* For the work that a type makes here and in reports, at each node that it passes through. */
static void pay_for_type(fp_exprs *x, const fp_type *type)
{
    uint64_t length;

    for (int i = 0; i < type->rank; i++)
        if (!(type->dims[i] & FP_SMALL_TAG))
            fp_spend_on_printing(x, type->dims[i]);
    if (type->container != FP_SEQUENCE)
        return;
    fp_spend_on_printing(x, type->length);
    if (type->items && fp_as_count(x, type->length, &length) &&
        fp_spend(x, STEPS_PER_EDGE * length))
        for (uint64_t i = 0; i < length; i++)
            pay_for_type(x, type->items[i]);
}

static void finish_result(fp_site *s, fp_tensor *result)
{
    if (s->misfit) {
        fp_type shapeless = fp_tensor_type(result->type->dtype, FP_RANK_UNKNOWN, NULL);

        shapeless.container = result->type->container;
        result->type = fp_intern_type(s->model, &shapeless);
        result->values = NULL;
        return;
    }
    if (result->declared && result->declared != result->type)
        fp_apply_hint(s, result);
    fp_name_sizes(s, result, FP_SYMBOL_DATA);
    pay_for_type(s->x, result->type);
}

static void infer_node(fp_site *s)
{
    const fp_node *node = s->node;
    fp_tensor *tensors = s->graph->tensors.items;

    /* Nested loops may visit a node hundreds of times. */
    fp_spend(s->x, STEPS_PER_EDGE * (1 + (uint64_t)node->input_count + node->output_count));
    for (uint32_t i = 0; s->walk->learned && i < node->input_count; i++)
        if (node->inputs[i] != FP_NONE)
            settle_tensor(s, &tensors[node->inputs[i]]);
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] != FP_NONE) {
            tensors[node->outputs[i]].type = &fp_unknown_type;
            tensors[node->outputs[i]].values = NULL;
            tensors[node->outputs[i]].is_hinted = false;
        }
    }
    s->misfit = false;
    rules[node->op](s);
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] != FP_NONE)
            finish_result(s, &tensors[node->outputs[i]]);
    fp_set_stages(s);
}

static void infer_nodes(fp_site *s)
{
    for (uint32_t i = 0; i < s->graph->nodes.count && !s->model->arena.failed; i++) {
        s->node = &s->graph->nodes.items[s->graph->order[i]];
        infer_node(s);
    }
}

void fp_pass_on(fp_tensor *to, const fp_tensor *from)
{
    to->type = from ? from->type : &fp_unknown_type;
    to->values = fp_values_of(from);
    to->stage = from ? from->stage : FP_STAGE_DATA;
    to->follows_sizes = from && from->follows_sizes;
    to->is_replaceable = from && from->is_replaceable;
}

void fp_infer_body(fp_site *s, fp_graph *body, bool certain)
{
    fp_site inner = *s;

    for (uint32_t i = 0; i < body->captures.count; i++) {
        fp_capture capture = body->captures.items[i];
        uint32_t source = s->node->inputs[capture.slot];

        fp_pass_on(&body->tensors.items[capture.tensor],
                   source == FP_NONE ? NULL : &s->graph->tensors.items[source]);
    }
    inner.graph = body;
    inner.owner = s;
    inner.conditional = certain ? s->conditional : body;
    infer_nodes(&inner);
}

static void settle_folded(const fp_site *s)
{
    fp_graph *graph = s->graph;

    for (uint32_t i = 0; s->model->facts.equations > 0 && i < graph->tensors.count; i++)
        if (graph->tensors.items[i].role == FP_ROLE_FOLDED)
            settle_tensor(s, &graph->tensors.items[i]);
}

static void warn_once(fp_model *model, const char *message)
{
    for (uint32_t i = 0; message && i < model->warnings.count; i++)
        if (strcmp(model->warnings.items[i], message) == 0)
            return;
    if (message)
        fp_model_warn(model, "%s", message);
}

static void report(fp_site *s, const fp_finding_list *list, const char *rest)
{
    for (uint32_t i = 0; i < list->count && i < FP_SHOWN_FINDINGS; i++)
        warn_once(s->model, list->first[i]);
    if (list->count > FP_SHOWN_FINDINGS)
        warn_once(s->model, fp_arena_format(&s->walk->scratch, "%s: %u more", rest,
                                            list->count - FP_SHOWN_FINDINGS));
}

/* Returns whether another pass would know more. */
static bool run_pass(fp_site *s, bool may_learn)
{
    fp_walk *walk = s->walk;

    walk->may_learn = may_learn;
    walk->learned = false;
    walk->findings = (fp_findings){0};
    walk->doubted.count = 0;
    walk->invariants.count = 0;
    fp_start_from_inputs(s);
    settle_folded(s);
    infer_nodes(s);
    return may_learn && (walk->learned || fp_doubt_was_lifted(s));
}

/* Infers a body as if it were sure to run. */
static void learn_within(fp_site *s)
{
    fp_walk *walk = s->walk;
    fp_findings before = walk->findings;
    uint32_t known;
    int passes = 0;

    do {
        known = s->model->facts.equations;
        walk->may_learn = ++passes < MAX_PASSES;
        walk->learned = true;
        walk->invariants.count = 0;
        infer_nodes(s);
    } while (s->model->facts.equations > known);
    s->graph->has_misfit |= walk->findings.misfits.count > before.misfits.count;
    walk->findings = before;
}

/* What a body's nodes require holds within it, whether or not it runs. This comes last, so that no
 * type outside it can rest on that. The recursion is bounded by FP_MAX_NESTING. */
static void refine_bodies(const fp_site *outer)
{
    fp_model *model = outer->model;
    fp_walk *walk = outer->walk;

    for (uint32_t n = 0; n < outer->graph->nodes.count; n++) {
        const fp_node *node = &outer->graph->nodes.items[n];

        for (uint32_t i = 0; i < fp_body_count(node) && !model->arena.failed; i++) {
            fp_site inner = {model, outer->x, node->extra->bodies[i], .walk = walk, .owner = outer};
            fp_subst shared = model->facts;

            if (inner.graph->cannot_run || walk->refined_bodies == MAX_REFINED_BODIES)
                continue;
            if (fp_pool_find(&walk->have_facts, &inner.graph, sizeof(void *)) == FP_NONE) {
                refine_bodies(&inner);
                continue;
            }
            walk->refined_bodies++;
            if (fp_subst_detach(&model->arena, &model->facts) == FP_OK) {
                learn_within(&inner);
                refine_bodies(&inner);
                FP_VEC_RELEASE(&model->arena, &model->facts.by_atom);
                FP_VEC_RELEASE(&model->arena, &model->facts.results);
            }
            model->facts = shared;
        }
    }
}

/* Frees the walk's memory. */
static fp_status walk_model(fp_model *model, fp_walk *walk)
{
    fp_site site = {.model = model, .x = model->exprs, .graph = model->graph, .walk = walk};
    int passes = 1;

    walk->scratch = fp_arena_make(&model->arena.allocator);
    while (run_pass(&site, passes < MAX_PASSES))
        passes++;
    if (walk->have_facts.blobs.count > 0)
        refine_bodies(&site);
    if (!walk->is_proving) {
        model->graph->has_misfit = walk->findings.misfits.count > 0;
        model->graph->stale_hints = walk->findings.stale_hints.count;
        report(&site, &walk->findings.misfits, "nodes whose operands do not fit");
        report(&site, &walk->findings.stale_hints, "stale annotations that were ignored");
        report(&site, &walk->findings.high_ranks, "results with too many axes");
    }

    fp_status status = fp_arena_status(&walk->scratch);

    fp_arena_free(&walk->scratch);
    return status == FP_OK ? fp_arena_status(&model->arena) : status;
}

static void mark_replaceable(fp_graph *graph)
{
    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        fp_tensor *tensor = &graph->tensors.items[t];

        if (tensor->role == FP_ROLE_WEIGHT)
            tensor->is_replaceable = fp_dtype_is_float(tensor->type->dtype);
    }
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        for (uint32_t i = 0; i < fp_body_count(&graph->nodes.items[n]); i++)
            mark_replaceable(graph->nodes.items[n].extra->bodies[i]);
}

static fp_status infer_expected(fp_model *model, fp_walk *walk, fp_error *error)
{
    if (model->graph->nodes.count > 0 && !model->graph->order)
        return fp_fail(error, FP_ERR_INVALID_GRAPH, "sort the graph before inferring its shapes");
    *walk = (fp_walk){.is_repeat = model->inferred || model->parent};
    if (!walk->is_repeat && !model->is_vouched_for)
        mark_replaceable(model->graph);
    if (!model->inferred)
        model->earlier_warnings = model->warnings.count;
    model->inferred = true;
    return walk_model(model, walk);
}

fp_status fp_infer_expected(fp_model *model, fp_error *error)
{
    return infer_expected(model, &(fp_walk){0}, error);
}

/* `proven` is a copy of the graph, or the graph itself. */
static void link_proofs(fp_graph *graph, const fp_graph *proven)
{
    graph->cannot_run = proven->cannot_run;
    graph->may_not_run = proven->may_not_run;
    for (uint32_t t = 0; t < graph->tensors.count; t++)
        graph->tensors.items[t].proven = graph == proven ? NULL : &proven->tensors.items[t];
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        for (uint32_t i = 0; i < fp_body_count(&graph->nodes.items[n]); i++)
            link_proofs(graph->nodes.items[n].extra->bodies[i],
                        proven->nodes.items[n].extra->bodies[i]);
}

/* On a copy of the graph, and with facts of its own. Types and sizes are interned in the model
 * itself, so what is expected and what is proven can be compared. */
static fp_status prove(fp_model *model)
{
    fp_graph *expected = model->graph, copy = *expected;
    fp_subst facts = model->facts;
    fp_walk walk = {.is_proving = true};

    for (uint32_t i = 0; i < expected->outputs.count; i++)
        walk.returns_sizes |= expected->tensors.items[expected->outputs.items[i]].follows_sizes;
    FP_TRY(fp_detach_graph(&model->arena, &copy));
    fp_earn(model->exprs, (uint64_t)FP_STEPS_PER_NODE * model->added_nodes);
    model->graph = &copy;
    model->facts = (fp_subst){0};

    fp_status status = walk_model(model, &walk);

    model->graph = expected;
    model->facts = facts;
    link_proofs(expected, &copy);
    return status;
}

fp_status fp_infer(fp_model *model, fp_error *error)
{
    fp_walk walk;

    if (model->inferred || model->parent)
        link_proofs(model->graph, model->graph);
    FP_TRY(infer_expected(model, &walk, error));
    return !model->is_vouched_for && walk.has_assumed ? prove(model) : FP_OK;
}
