#include "fusion/planner.h"

#include <string.h>

#include "fusion/custom/kind.h"
#include "fusion/generated.h"
#include "fusion/generic/grow.h"

static bool is_kernel_name(const char *kind)
{
    for (size_t p = 0; p < FP_PATTERN_COUNT; p++)
        if (strcmp(kind, fp_patterns[p]->name) == 0)
            return true;
    return strcmp(kind, FP_GENERIC_KIND) == 0 || strcmp(kind, FP_THIN_MATMUL_KIND) == 0 ||
           strcmp(kind, FP_CONV_CHAIN_KIND) == 0;
}

/* A single op may have a generated kernel too. */
static bool is_in_use(const fp_kernel_spec *spec)
{
    const char *kind = spec->kind + (spec->is_generated ? strlen(FP_GENERATED_PREFIX) : 0);
    fp_op op;

    return is_kernel_name(kind) || (spec->is_generated && fp_op_parse(kind, strlen(kind), &op));
}

bool fp_is_custom_kind(const fp_planner *planner, const char *word, fp_suggestion *suggestion)
{
    for (uint32_t i = 0; i < planner->kinds.count; i++) {
        if (fp_same_word(word, strlen(word), planner->kinds.items[i].pattern.name))
            return true;
        fp_suggest(suggestion, planner->kinds.items[i].pattern.name);
    }
    return false;
}

/* A warning, not an error, since the target may have been written for a later version. */
static void warn_of_unknown_kernels(const fp_planner *planner)
{
    for (uint32_t i = 0; i < fp_target_spec_count(planner->target); i++) {
        const char *kind = fp_target_spec_at(planner->target, i)->kind;
        fp_suggestion suggestion = fp_suggest_for(kind, strlen(kind));

        if (is_in_use(fp_target_spec_at(planner->target, i)) ||
            fp_is_custom_kind(planner, kind, &suggestion))
            continue;
        fp_suggest_kinds(&suggestion);
        fp_model_warn(planner->canonical.model,
                      "target '%s' has a kernel '%s' that no fusion uses%s",
                      fp_target_name(planner->target), kind, fp_did_you_mean(&suggestion, ""));
    }
}

static const char *cache_to_use(const fp_plan_settings *settings)
{
    /* No key can hold a framework's own functions, so their prices do not outlast the run. */
    bool may_cache = !settings->bindings && settings->kinds.count == 0 && !settings->no_memo;

    return may_cache ? settings->cache_directory : NULL;
}

static fp_status price_nodes(fp_planner *planner, const fp_plan_settings *settings, fp_error *error)
{
    if (settings->sizes)
        planner->sizes = *settings->sizes;
    FP_TRY(fp_subst_detach(planner->arena, &planner->sizes));

    fp_pricer_options options = {settings->target, settings->bindings, &planner->sizes};

    planner->pricing.keys_must_last = cache_to_use(settings) != NULL;
    FP_TRY(fp_price_nodes(&planner->pricing, planner->canonical.model, &options, error));
    planner->pricing.memo =
        fp_memo_make(planner->arena, settings->no_memo ? 0 : FP_MEMO_DEFAULT_LIMIT);
    return FP_OK;
}

fp_status fp_annotate_nodes(fp_planner **made, fp_fusion_plan *plan,
                            const fp_plan_settings *settings, fp_error *error)
{
    fp_model *model = plan->canonical.model;
    fp_planner *planner = FP_NEW(&model->arena, fp_planner, 1);

    FP_TRY_ALLOC(planner);
    *planner = (fp_planner){plan->canonical, &model->arena,    model->exprs,
                            model->graph,    settings->target, settings->bindings != NULL,
                            settings->budget};
    planner->kinds = settings->kinds;
    planner->check_form = settings->check_form;
    planner->form_context = settings->form_context;
    planner->recomputes = settings->recomputes && settings->strategy == FP_SELECT_OPTIMAL;
    planner->generic =
        settings->backend ? fp_target_generated(settings->target, FP_GENERIC_KIND) : NULL;
    if (!planner->generic)
        planner->generic = fp_target_spec(settings->target, FP_GENERIC_KIND);
    plan->backend = planner->backend = settings->backend;
    plan->target = settings->target;
    plan->strategy = settings->strategy;
    plan->planner = *made = planner;
    warn_of_unknown_kernels(planner);
    FP_TRY(fp_read_constraints(planner, settings, error));
    FP_TRY(price_nodes(planner, settings, error));
    FP_TRY(fp_add_up_scopes(planner, error));
    return fp_add_up(planner, (fp_ids){0}, NULL, planner->arena, &plan->before, error);
}

fp_status fp_enumerate_candidates(fp_planner **made, fp_fusion_plan *plan,
                                  const fp_plan_settings *settings, fp_error *error)
{
    fp_planner *planner = *made;
    fp_memo *memo = &planner->pricing.memo;
    const char *cache = cache_to_use(settings);
    const char *warnings[2] = {NULL, NULL};

    FP_TRY(fp_flow_init(&planner->flow, planner->arena, planner->graph));
    if (cache)
        FP_TRY(fp_memo_load(memo, cache, FP_VERSION, &warnings[0]));
    FP_TRY(fp_match_patterns(planner));
    if (planner->backend)
        FP_TRY(fp_start_generator(planner));
    FP_TRY(fp_grower_create(planner));
    if (planner->backend)
        FP_TRY(fp_offer_generated(planner));
    FP_TRY(fp_grow_groups(planner));
    FP_TRY(fp_apply_pins(planner, error));
    if (cache)
        FP_TRY(fp_memo_save(memo, cache, FP_VERSION, &warnings[1]));
    for (size_t i = 0; i < FP_COUNT_OF(warnings); i++)
        if (warnings[i])
            fp_model_warn(planner->canonical.model, "%s", warnings[i]);
    plan->candidates = planner->candidates.items;
    plan->candidate_count = planner->candidates.count;
    plan->capped_roots = planner->capped_roots;
    return FP_OK;
}

fp_status fp_select_fusions(fp_planner **made, fp_fusion_plan *plan,
                            const fp_plan_settings *settings, fp_error *error)
{
    (void)settings;
    FP_TRY(fp_choose_fusions(*made, plan, error));
    FP_TRY(fp_charge_spared_nodes(*made, plan));
    plan->memo_hits = plan->planner->pricing.memo.hits;
    plan->memo_misses = plan->planner->pricing.memo.misses;
    return FP_OK;
}

fp_status fp_reopen_planner(const fp_fusion_plan *plan, fp_arena *arena, fp_planner **planner)
{
    fp_planner *copy = fp_arena_copy(arena, plan->planner, 1, sizeof *copy);

    FP_TRY_ALLOC(copy);
    *planner = copy;
    copy->arena = copy->pricing.arena = arena;
    copy->sizes = fp_subst_borrow(&copy->sizes);
    copy->pricing.memo = fp_memo_make(arena, 0);
    copy->pricing.words.items = NULL;
    copy->pricing.words.count = copy->pricing.words.capacity = 0;
    if (copy->generator) {
        fp_generator fresh = {copy->generator->claims, copy->generator->obstacles,
                              copy->generator->proven};

        copy->generator = fp_arena_copy(arena, &fresh, 1, sizeof fresh);
        FP_TRY_ALLOC(copy->generator);
    }
    FP_TRY(fp_flow_init(&copy->flow, arena, copy->graph));
    return fp_grower_create(copy);
}
