#include "plans.h"

#include <string.h>

void try_plan(test_plan *made, const char *text, const char *target, fp_plan_settings settings)
{
    fp_model *model = inferred_model(text);
    fp_subst sizes = {0};

    *made = (test_plan){.arena = fp_arena_make(NULL)};
    if (target)
        assert_ok(
            fp_target_parse(&made->arena, target, strlen(target), "test", &settings.target, NULL));
    else
        assert_ok(fp_target_load(&made->arena, "cpu", &settings.target, NULL));
    for (uint32_t i = 0; i < fp_symbol_count(model->exprs); i++)
        fp_subst_equate(model->exprs, &sizes, fp_symbol_at(model->exprs, i)->expr, FP_SMALL(16));
    settings.sizes = &sizes;
    made->status =
        fp_plan_model(&(fp_pass_manager){0}, model, &settings, &made->plan, &made->error);
    fp_model_release(model);
}

void make_plan(test_plan *made, const char *text, const char *target)
{
    try_plan(made, text, target, (fp_plan_settings){0});
    if (made->status != FP_OK)
        fail_msg("%s", made->error.message);
}

void free_plan(test_plan *made)
{
    if (made->status == FP_OK)
        fp_fusion_plan_free(&made->plan);
    fp_arena_free(&made->arena);
}

static void spell_candidate(test_plan *made, const fp_candidate *candidate, fp_text *out)
{
    fp_id_vec nodes = {0};

    assert_ok(
        fp_original_nodes(&made->plan.canonical, fp_members(candidate), &made->arena, &nodes));
    fp_text_add(out, candidate->kind);
    for (uint32_t i = 0; i < nodes.count; i++)
        fp_text_format(out, "%s%s", i ? " " : "(",
                       fp_node_title(made->plan.canonical.source, nodes.items[i]));
    fp_text_add(out, ")");
}

const char *fusions_of(test_plan *made)
{
    const fp_fusion_plan *plan = &made->plan;
    fp_text out = {.arena = &made->arena};
    fp_id_vec contents = {0};

    for (uint32_t f = 0; f < plan->fusions.count; f++) {
        const fp_candidate *fusion = &plan->candidates[plan->fusions.items[f]];

        fp_text_add(&out, f ? " " : "");
        spell_candidate(made, fusion, &out);
        assert_ok(fp_candidate_contents(plan, fusion, &made->arena, &contents));
        for (uint32_t i = 0; i < contents.count; i++)
            fp_text_format(&out, "{%s}", plan->candidates[contents.items[i]].kind);
    }
    return fp_text_string(&out);
}

const char *refusals_of(test_plan *made)
{
    fp_text out = {.arena = &made->arena};

    for (uint32_t i = 0; i < made->plan.candidate_count; i++) {
        const fp_candidate *candidate = &made->plan.candidates[i];
        fp_reason reason = candidate->refusal.reason;

        if (reason == FP_ACCEPTED || reason == FP_REJECT_OVERLAP)
            continue;
        fp_text_format(&out, "%s%s:", out.length ? " " : "", fp_reason_name(reason));
        spell_candidate(made, candidate, &out);
    }
    return fp_text_string(&out);
}

void assert_plan(const char *text, const char *target, const char *fusions, const char *refusals)
{
    test_plan made;

    make_plan(&made, text, target);
    assert_string_equal(fusions_of(&made), fusions);
    assert_string_equal(refusals_of(&made), refusals);
    free_plan(&made);
}
