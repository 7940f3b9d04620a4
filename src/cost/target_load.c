/* Finds a target's text: compiled in, or in a file. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/suggest.h"
#include "base/text.h"
#include "cost/target.h"
#include "cost/targets/builtin.h"

enum { MAX_FILE_SIZE = 1 << 20 };

static const struct {
    const char *name, *json;
} builtins[] = {FP_BUILTIN_TARGETS};

const char *fp_builtin_target_name(uint32_t index)
{
    return index < FP_COUNT_OF(builtins) ? builtins[index].name : NULL;
}

static fp_status fail_unknown_name(const char *name, fp_error *error)
{
    fp_suggestion suggestion = fp_suggest_for(name, strlen(name));

    for (size_t i = 0; i < FP_COUNT_OF(builtins); i++)
        fp_suggest(&suggestion, builtins[i].name);
    return fp_fail(error, FP_ERR_ARGUMENT, "'%s' is neither a built-in target nor a file%s", name,
                   fp_did_you_mean(&suggestion, "; `fuseplan targets` lists the built-in ones"));
}

static fp_status read_file(const char *path, fp_text *json, fp_error *error)
{
    FILE *file = fopen(path, "rb");
    char chunk[4096];

    if (!file && errno == ENOENT && !strpbrk(path, "/."))
        return fail_unknown_name(path, error);
    if (!file)
        return fp_fail(error, FP_ERR_IO, "%s: cannot open the target: %s; check the path", path,
                       strerror(errno));
    for (size_t size = sizeof chunk;
         size == sizeof chunk && json->length <= MAX_FILE_SIZE && fp_text_status(json) == FP_OK;) {
        size = fread(chunk, 1, sizeof chunk, file);
        fp_text_append(json, chunk, size);
    }

    int cause = ferror(file) ? errno : 0;

    fclose(file);
    if (cause)
        return fp_fail(error, FP_ERR_IO, "%s: cannot read the target: %s; check the path", path,
                       strerror(cause));
    if (json->length > MAX_FILE_SIZE)
        return fp_fail(error, FP_ERR_FORMAT,
                       "%s: over 1 MiB, which is too large for a target; check the path", path);
    return fp_text_status(json);
}

fp_status fp_target_load(fp_arena *arena, const char *name_or_path, const fp_target **target,
                         fp_error *error)
{
    for (size_t i = 0; i < FP_COUNT_OF(builtins); i++)
        if (fp_same_word(name_or_path, strlen(name_or_path), builtins[i].name))
            return fp_target_parse(arena, builtins[i].json, strlen(builtins[i].json),
                                   builtins[i].name, target, error);

    fp_text json = {.arena = arena};

    FP_TRY(read_file(name_or_path, &json, error));
    return fp_target_parse(arena, fp_text_string(&json), json.length, name_or_path, target, error);
}
