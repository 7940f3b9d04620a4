#include "report/outline.h"

#include <string.h>
#include <xxhash.h>

fp_plan_figures fp_figures_of(const fp_fusion_plan *plan, const fp_plan_total *total)
{
    return (fp_plan_figures){total->price, total->kernels,
                             fp_quantity_of(plan->canonical.model->exprs, total->peak_bytes)};
}

static void add_time(fp_table *table, const fp_plan_figures *before, const fp_plan_figures *after)
{
    fp_add_change(table, "Time (estimate)", fp_in_time, FP_EXACTLY(before->price.time_ps),
                  FP_EXACTLY(after->price.time_ps));
}

static void add_counts(fp_table *table, const fp_plan_figures *before, const fp_plan_figures *after)
{
    const fp_price *a = &before->price, *b = &after->price;

    fp_add_change(table, "Kernels", fp_in_full, FP_EXACTLY(before->kernels),
                  FP_EXACTLY(after->kernels));
    fp_add_change(table, "Bytes moved", fp_in_bytes, FP_EXACTLY(a->bytes_moved),
                  FP_EXACTLY(b->bytes_moved));
    fp_add_change(table, "FLOPs", fp_in_flops, FP_EXACTLY(a->flops), FP_EXACTLY(b->flops));
    fp_add_change(table, "Peak live memory", fp_in_bytes, before->peak_bytes, after->peak_bytes);
}

fp_table fp_plan_totals_table(fp_stream *stream, const fp_fusion_plan *plan)
{
    fp_plan_figures before = fp_figures_of(plan, &plan->baseline);
    fp_plan_figures after = fp_figures_of(plan, &plan->after);
    fp_table table = fp_change_table(stream, fp_runtime_fuses(plan) ? "runtime alone" : "before");

    if (!fp_target_is_nominal(plan->target))
        add_time(&table, &before, &after);
    add_counts(&table, &before, &after);
    return table;
}

void fp_print_plan_figures(fp_stream *stream, const fp_plan_figures *before,
                           const fp_plan_figures *after)
{
    fp_table table = fp_change_table(stream, "before");

    add_time(&table, before, after);
    add_counts(&table, before, after);
    fp_table_print(&table);
}

static const char *copy(fp_arena *arena, const char *string)
{
    return fp_arena_string(arena, string, strlen(string));
}

fp_status fp_outline_add(fp_arena *arena, fp_outline *outline, fp_outlined_fusion fusion)
{
    size_t ids_size = fusion.nodes.count * sizeof(uint32_t);
    const char **names = FP_NEW(arena, const char *, fusion.nodes.count);
    fp_text key = {.arena = arena};

    fp_text_append(&key, (const char *)fusion.nodes.items, ids_size);
    fp_text_add(&key, fusion.kind);

    uint32_t id = fp_pool_intern(arena, &outline->keys, fp_text_string(&key), key.length);

    FP_TRY(fp_arena_status(arena));
    if (id < outline->fusions.count)
        return FP_OK;
    for (uint32_t i = 0; i < fusion.nodes.count; i++)
        names[i] = copy(arena, fusion.names[i]);
    fusion.names = names;
    fusion.kind = copy(arena, fusion.kind);
    fusion.nodes.items =
        fp_arena_copy(arena, fusion.nodes.items, fusion.nodes.count, sizeof(uint32_t));
    FP_TRY(fp_arena_status(arena));
    return FP_PUSH(arena, &outline->fusions, fusion);
}

fp_status fp_outline_add_dim(fp_arena *arena, fp_outline *outline, fp_bound_dim dim)
{
    dim.name = copy(arena, dim.name);
    FP_TRY_ALLOC(dim.name);
    return FP_PUSH(arena, &outline->sizes.dims, dim);
}

fp_status fp_outline_plan(fp_arena *arena, const fp_plan *plan, fp_outline *outline)
{
    const fp_fusion_plan *fusion = &plan->fusion;
    FP_VEC(const char *) names = {0};
    fp_id_vec nodes = {0};

    *outline = (fp_outline){
        .title = copy(arena, fp_model_title(plan->model)),
        .target = copy(arena, fp_target_name(fusion->target)),
        .before = fp_figures_of(fusion, &fusion->before),
        .after = fp_figures_of(fusion, &fusion->after),
        .baseline = fp_figures_of(fusion, &fusion->baseline),
        .is_nominal = fp_target_is_nominal(fusion->target),
    };
    for (uint32_t i = 0; i < plan->sizes.dims.count; i++)
        FP_TRY(fp_outline_add_dim(arena, outline, plan->sizes.dims.items[i]));
    for (uint32_t i = 0; i < fusion->fusions.count; i++) {
        const fp_candidate *chosen = &fusion->candidates[fusion->fusions.items[i]];

        FP_TRY(fp_original_nodes(&fusion->canonical, fp_members(chosen), arena, &nodes));
        FP_TRY(FP_EXTEND(arena, &names, nodes.count));
        for (uint32_t n = 0; n < nodes.count; n++)
            names.items[n] = fp_node_title(fusion->canonical.source, nodes.items[n]);
        FP_TRY(fp_outline_add(arena, outline,
                              (fp_outlined_fusion){chosen->kind, FP_IDS(nodes), names.items}));
    }
    return fp_arena_status(arena);
}

uint64_t fp_outline_digest(const fp_outline *outline)
{
    uint64_t digest = 0;

    for (uint32_t i = 0; i < outline->fusions.count; i++)
        digest +=
            XXH3_64bits(outline->keys.blobs.items[i].bytes, outline->keys.blobs.items[i].size);
    return digest;
}

bool fp_outline_lacks(const fp_outline *other, const fp_outline *outline, uint32_t index)
{
    fp_blob key = outline->keys.blobs.items[index];

    return fp_pool_find(&other->keys, key.bytes, key.size) == FP_NONE;
}
