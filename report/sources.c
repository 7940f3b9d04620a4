#include "report/sources.h"

#include "report/page.h"

typedef enum {
    LOCAL,
    COMMUNITY,
    LOCAL_NEARBY,
    COMMUNITY_NEARBY,
    SCALED,
    ESTIMATED,
    STANDING_COUNT
} standing;

static const struct {
    const char *source, *basis, *phrase;
} words[STANDING_COUNT] = {
    [LOCAL] = {"local", "measured", "measured (local)"},
    [COMMUNITY] = {"community", "measured", "measured (community)"},
    [LOCAL_NEARBY] = {"local", "interpolated", "interpolated from other sizes (local)"},
    [COMMUNITY_NEARBY] = {"community", "interpolated", "interpolated from other sizes (community)"},
    [SCALED] = {"static", "scaled", "scaled by other kinds' measurements (static)"},
    [ESTIMATED] = {"static", NULL, "estimated (static)"},
};

static standing standing_of(uint64_t sources)
{
    if (!sources || sources & FP_SOURCE_SCALED)
        return sources ? SCALED : ESTIMATED;
    if (sources & FP_SOURCE_INTERPOLATED)
        return sources & FP_SOURCE_COMMUNITY ? COMMUNITY_NEARBY : LOCAL_NEARBY;
    return sources & FP_SOURCE_COMMUNITY ? COMMUNITY : LOCAL;
}

const char *fp_source_name(uint64_t sources)
{
    return words[standing_of(sources)].source;
}

const char *fp_basis_name(uint64_t sources)
{
    return words[standing_of(sources)].basis;
}

const char *fp_source_phrase(uint64_t sources)
{
    return words[standing_of(sources)].phrase;
}

void fp_print_plan_sources(fp_stream *stream, const fp_fusion_plan *plan)
{
    uint64_t time_ps[STANDING_COUNT] = {0}, all_ps = 0;
    fp_text list = {.arena = &stream->scratch};

    if (!fp_target_is_refined(plan->target))
        return;
    for (uint32_t i = 0; i < plan->fusions.count; i++) {
        const fp_candidate *fusion = &plan->candidates[plan->fusions.items[i]];

        time_ps[standing_of(fusion->fused.sources)] +=
            fusion->fused.time_ps * fp_runs_of(plan, fusion->members[0]);
    }
    for (uint32_t n = 0; n < plan->canonical.model->graph->nodes.count; n++) {
        fp_price alone =
            fp_candidate_parts(plan, &(fp_candidate){.members = &n, .member_count = 1});

        if (plan->chosen_of[n] == FP_NONE)
            time_ps[standing_of(alone.sources)] += alone.time_ps * fp_runs_of(plan, n);
    }
    for (standing s = LOCAL; s < STANDING_COUNT; s++)
        all_ps += time_ps[s];
    for (standing s = LOCAL; s < STANDING_COUNT; s++)
        if (time_ps[s] > 0)
            fp_text_format(&list, "%s%s is %s", list.length ? "; " : "",
                           fp_share(time_ps[s], all_ps).text, words[s].phrase);
    if (list.length > 0)
        fp_paragraph(stream, "Of the time after fusion, %s.", fp_text_string(&list));
}
