#include "api/call.h"

#include <string.h>

#include "base/quote.h"
#include "base/suggest.h"

const char *fp_version(void)
{
    return FP_VERSION;
}

const char *fp_nearest_name(const char *word, const char *const *names, size_t count)
{
    fp_suggestion suggestion = fp_suggest_for(word, strlen(word));

    for (size_t i = 0; i < count; i++)
        fp_suggest(&suggestion, names[i]);
    return suggestion.nearest;
}

fp_status fp_finish(fp_status status, fp_error *error)
{
    if (status == FP_ERR_NOMEM)
        return fp_fail(error, FP_ERR_NOMEM, "out of memory; free some, or raise the limit");
    return status;
}

fp_status fp_copy_options(const void *given, void *options, size_t size, fp_error *error)
{
    size_t given_size = given ? *(const size_t *)given : 0;

    memset(options, 0, size);
    if (!given)
        return FP_OK;
    if (given_size < sizeof(size_t))
        return fp_fail(error, FP_ERR_ARGUMENT, "set the `size` of the options to their sizeof");
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i] != 0)
            return fp_fail(error, FP_ERR_UNSUPPORTED,
                           "the options set a field that libfuseplan " FP_VERSION
                           " does not have; use a newer one");
    memcpy(options, given, given_size < size ? given_size : size);
    return FP_OK;
}

fp_status fp_copy_result(const void *own, size_t size, void *result, fp_error *error)
{
    size_t room = *(const size_t *)result;

    if (room < sizeof room)
        return fp_fail(error, FP_ERR_ARGUMENT, "set the `size` of the result to its sizeof");
    memset(result, 0, room);
    memcpy(result, own, room < size ? room : size);
    *(size_t *)result = room;
    return FP_OK;
}

fp_status fp_check_sizes(const fp_size_options *sizes, fp_error *error)
{
    bool whole = (sizes->dims || !sizes->dim_count) && (sizes->shapes || !sizes->shape_count);

    for (size_t i = 0; whole && i < sizes->dim_count; i++)
        whole = sizes->dims[i].name != NULL;
    for (size_t i = 0; whole && i < sizes->shape_count; i++)
        whole = sizes->shapes[i].input && (sizes->shapes[i].dims || !sizes->shapes[i].rank);
    return whole ? FP_OK : fp_fail(error, FP_ERR_ARGUMENT, "the sizes hold a NULL name or array");
}

fp_status fp_start_report(fp_stream *stream, fp_format format, fp_format last,
                          const fp_allocator *allocator, const fp_sink *sink, fp_error *error)
{
    if (!sink || !sink->write)
        return fp_fail(error, FP_ERR_ARGUMENT, "a report needs a sink with a `write` function");
    if ((unsigned)format > last)
        return fp_fail(error, FP_ERR_ARGUMENT, "this report has no such format; use %s",
                       last == FP_FORMAT_HTML  ? "text, json, csv, dot or html"
                       : last == FP_FORMAT_CSV ? "text, json or csv"
                                               : "text or json");
    fp_stream_open(stream, allocator, sink);
    return FP_OK;
}

fp_status fp_finish_report(fp_stream *stream, fp_status status, fp_error *error)
{
    return fp_finish(fp_stream_close(stream, status, error), error);
}

fp_status fp_open_target(fp_arena *arena, const char *name, const fp_target **target,
                         fp_error *error)
{
    if (name && name[strspn(name, " \t\r\n")] == '{')
        return fp_target_parse(arena, name, strlen(name), "the target", target, error);
    return fp_target_load(arena, name ? name : FP_DEFAULT_TARGET, target, error);
}

/* The oldest first; a chain of forks is as long as the pipeline. Inferring a fork again finds what
 * was found before, in other words, so only the last inference is heard. */
static void tell(const fp_model *model, const fp_model *heard, bool superseded, const fp_sink *sink,
                 fp_pool *told, fp_text *line)
{
    uint32_t end = superseded && model->inferred ? model->earlier_warnings : model->warnings.count;

    if (model->parent != heard)
        tell(model->parent, heard, superseded || model->inferred, sink, told, line);
    for (uint32_t i = 0; i < end; i++) {
        const char *warning = model->warnings.items[i];
        uint32_t count = told->blobs.count;

        if (fp_pool_intern(line->arena, told, warning, strlen(warning)) != count)
            continue;
        fp_text_clear(line);
        fp_text_add_printable(line, model->name);
        fp_text_add(line, *model->name ? ": " : "");
        fp_text_add_printable(line, warning);
        if (fp_text_status(line) == FP_OK)
            (void)sink->write(sink->context, fp_text_string(line), line->length);
    }
}

static fp_status tell_since(const fp_model *model, const fp_model *heard, const fp_sink *sink)
{
    fp_arena scratch = fp_arena_make(&model->arena.allocator);

    if (sink->write)
        tell(model, heard, false, sink, &(fp_pool){0}, &(fp_text){.arena = &scratch});

    fp_status status = fp_arena_status(&scratch);

    fp_arena_free(&scratch);
    return status;
}

fp_status fp_tell_warnings(const fp_model *model, const fp_sink *sink)
{
    return tell_since(model, NULL, sink);
}

fp_status fp_tell_own_warnings(const fp_model *fork, const fp_sink *sink)
{
    return tell_since(fork, fork->parent, sink);
}
