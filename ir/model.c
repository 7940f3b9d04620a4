#include "ir/model.h"

#include "ir/meter.h"

/* The model lives in its own arena. */
static fp_model *allocate(const fp_allocator *allocator)
{
    fp_arena arena = fp_arena_make(allocator);
    fp_model *model = FP_NEW(&arena, fp_model, 1);

    if (!model)
        return NULL;
    model->arena = arena;
    model->name = "";
    model->opset = INT64_MAX;
    model->graph = FP_NEW(&model->arena, fp_graph, 1);
    atomic_init(&model->references, 1);
    return model;
}

static fp_model *unless_failed(fp_model *model)
{
    if (!model->arena.failed)
        return model;
    fp_model_release(model);
    return NULL;
}

fp_model *fp_model_create(const fp_allocator *allocator)
{
    fp_model *model = allocate(allocator);

    if (!model)
        return NULL;
    model->exprs = fp_exprs_create(&model->arena);
    if (model->exprs)
        fp_start_meter(model);
    return unless_failed(model);
}

fp_model *fp_model_fork(const fp_model *parent)
{
    fp_model *model = allocate(&parent->arena.allocator);

    if (!model)
        return NULL;
    /* The count is all that a fork changes in its parent. */
    model->parent = (fp_model *)parent;
    atomic_fetch_add(&model->parent->references, 1);
    model->name = parent->name;
    model->opset = parent->opset;
    model->is_onnx = parent->is_onnx;
    model->is_vouched_for = parent->is_vouched_for;
    model->read_external = parent->read_external;
    model->exprs = fp_exprs_fork(&model->arena, parent->exprs);
    if (model->exprs && !fp_meter_of(model->exprs))
        fp_start_meter(model);
    model->facts = parent->facts;
    model->types = parent->types;
    model->interned = parent->interned;
    (void)fp_subst_detach(&model->arena, &model->facts);
    (void)fp_pool_detach(&model->arena, &model->types);
    (void)fp_pool_detach(&model->arena, &model->interned);
    return unless_failed(model);
}

fp_status fp_detach_graph(fp_arena *arena, fp_graph *graph)
{
    FP_TRY(FP_VEC_DETACH(arena, &graph->nodes));
    FP_TRY(FP_VEC_DETACH(arena, &graph->tensors));
    FP_TRY(FP_VEC_DETACH(arena, &graph->inputs));
    FP_TRY(FP_VEC_DETACH(arena, &graph->outputs));
    FP_TRY(FP_VEC_DETACH(arena, &graph->captures));
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        fp_node *node = &graph->nodes.items[n];

        if (fp_body_count(node) == 0)
            continue;

        fp_node_extra *extra = fp_arena_copy(arena, node->extra, 1, sizeof *extra);

        FP_TRY_ALLOC(extra);
        node->extra = extra;
        for (uint32_t i = 0; i < extra->body_count; i++) {
            extra->bodies[i] = fp_arena_copy(arena, extra->bodies[i], 1, sizeof(fp_graph));
            FP_TRY_ALLOC(extra->bodies[i]);
            FP_TRY(fp_detach_graph(arena, extra->bodies[i]));
        }
    }
    return FP_OK;
}

fp_model *fp_model_clone(const fp_model *parent)
{
    fp_model *model = fp_model_fork(parent);

    if (!model)
        return NULL;
    *model->graph = *parent->graph;
    (void)fp_detach_graph(&model->arena, model->graph);
    return unless_failed(model);
}

void fp_model_release(fp_model *model)
{
    while (model && atomic_fetch_sub(&model->references, 1) == 1) {
        fp_model *parent = model->parent;

        if (model->release_source)
            model->release_source(model->source);
        fp_arena_free(&model->arena);
        model = parent;
    }
}

fp_status fp_blame(const fp_model *model, fp_status status, fp_error *error)
{
    if (status != FP_OK && status != FP_ERR_NOMEM && *model->name)
        fp_error_prefix(error, "%s", model->name);
    return status;
}

void fp_model_warn(fp_model *model, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    const char *message = fp_arena_vformat(&model->arena, format, arguments);

    va_end(arguments);
    if (message)
        (void)FP_PUSH(&model->arena, &model->warnings, message);
}
