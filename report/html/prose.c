#include "report/html/prose.h"

#include <string.h>

#include "report/dump.h"
#include "report/explain.h"
#include "report/layout.h"

typedef fp_status printer(fp_stream *stream, const fp_prose *prose, const void *subject);

static int collect(void *context, const char *bytes, size_t size)
{
    fp_text_append(context, bytes, size);
    return 0;
}

/* Appends the ids of the paragraphs that `print` writes. */
static fp_status capture(fp_prose *prose, printer *print, const void *subject, fp_id_vec *ids)
{
    fp_sink sink = {collect, &prose->captured};
    fp_stream stream;

    fp_text_clear(&prose->captured);
    fp_stream_open(&stream, &prose->arena->allocator, &sink);
    stream.unwrapped = true;
    FP_TRY(fp_stream_close(&stream, print(&stream, prose, subject), NULL));
    for (const char *at = fp_text_string(&prose->captured); *(at += strspn(at, "\n"));) {
        size_t length = strcspn(at, "\n");
        uint32_t id = fp_pool_intern(prose->arena, &prose->paragraphs, at, length);

        FP_TRY(FP_PUSH(prose->arena, ids, id));
        at += length;
    }
    return fp_arena_status(prose->arena);
}

static fp_status print_heading(fp_stream *stream, const fp_prose *prose, const void *subject)
{
    (void)subject;
    fp_print_plan_heading(stream, prose->plan);
    return FP_OK;
}

static fp_status print_notes(fp_stream *stream, const fp_prose *prose, const void *subject)
{
    (void)subject;
    fp_print_plan_notes(stream, prose->plan);
    return FP_OK;
}

static fp_status print_standing(fp_stream *stream, const fp_prose *prose, const void *standing)
{
    return fp_print_standing(stream, prose->plan, standing);
}

static fp_status print_fusion(fp_stream *stream, const fp_prose *prose, const void *fusion)
{
    return fp_print_fusion(stream, prose->plan, fusion);
}

static fp_status print_alternatives(fp_stream *stream, const fp_prose *prose, const void *subject)
{
    return fp_print_alternatives(stream, prose->plan, subject);
}

static fp_status print_kernel(fp_stream *stream, const fp_prose *prose, const void *fusion)
{
    fp_error error = {0};
    fp_status status = fp_dump_kernel(stream, &prose->plan->fusion, fusion, &error);

    if (status != FP_ERR_INTERNAL)
        return status;
    /* The verifier's complaint takes the kernel's place. */
    fp_paragraph(stream, "%s", error.message);
    return FP_OK;
}

fp_status fp_prose_open(fp_prose *prose, const fp_plan *plan, fp_arena *arena)
{
    *prose = (fp_prose){plan, arena, .captured = {.arena = arena}};
    prose->of_fusion = FP_NEW(arena, fp_id_vec, plan->fusion.candidate_count);
    FP_TRY_ALLOC(prose->of_fusion);
    FP_TRY(fp_survey_open(&prose->survey, &plan->fusion, arena));
    FP_TRY(capture(prose, print_heading, NULL, &prose->heading));
    return capture(prose, print_notes, NULL, &prose->notes);
}

static fp_status add_fusion(fp_prose *prose, const fp_candidate *fusion, fp_id_vec *paragraphs)
{
    fp_id_vec *known = &prose->of_fusion[fusion - prose->plan->fusion.candidates];

    if (known->count == 0)
        FP_TRY(capture(prose, print_fusion, fusion, known));
    for (uint32_t i = 0; i < known->count; i++)
        FP_TRY(FP_PUSH(prose->arena, paragraphs, known->items[i]));
    return FP_OK;
}

static fp_status explain(fp_prose *prose, uint32_t node, fp_arena *scratch, fp_id_vec *paragraphs,
                         bool *abridged)
{
    fp_explanation explanation;

    FP_TRY(fp_survey_explain(&prose->survey, node, scratch, &explanation));
    *abridged = explanation.cut_short;
    for (uint32_t i = 0; i < explanation.alternative_count; i++)
        *abridged |= fp_could_gain(&explanation.alternatives[i]);
    FP_TRY(capture(prose, print_standing, explanation.nodes, paragraphs));
    if (explanation.nodes[0].fusion)
        FP_TRY(add_fusion(prose, explanation.nodes[0].fusion, paragraphs));
    return capture(prose, print_alternatives, &explanation, paragraphs);
}

fp_status fp_prose_explain(fp_prose *prose, uint32_t node, fp_id_vec *paragraphs, bool *abridged)
{
    fp_arena scratch = fp_arena_make(&prose->arena->allocator);

    paragraphs->count = 0;
    *abridged = false;

    fp_status status = explain(prose, node, &scratch, paragraphs, abridged);

    fp_arena_free(&scratch);
    return status;
}

fp_status fp_prose_kernel(fp_prose *prose, const fp_candidate *fusion, fp_id_vec *lines)
{
    lines->count = 0;
    return capture(prose, print_kernel, fusion, lines);
}
