/* Finds a target's text: compiled in, or in a file. */
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/names.h"
#include "base/suggest.h"
#include "cost/target.h"
#include "cost/targets/builtin.h"

static const struct {
    const char *name, *json;
} builtins[] = {FP_BUILTIN_TARGETS};

const char *fp_builtin_target_name(uint32_t index)
{
    return index < FP_COUNT_OF(builtins) ? builtins[index].name : NULL;
}

static fp_status fail_unknown_name(const char *name, fp_error *error)
{
    static const char runtime[] = "onnxruntime";
    fp_suggestion suggestion = fp_suggest_for(name, strlen(name));

    for (size_t i = 0; i < FP_COUNT_OF(builtins); i++)
        fp_suggest(&suggestion, builtins[i].name);
    /* By its letters alone, the runtime's name would lead to `onnx`. */
    fp_suggest(&suggestion, runtime);
    if (suggestion.nearest == runtime)
        suggestion.nearest = "ort";
    return fp_fail(error, FP_ERR_ARGUMENT, "'%s' is neither a built-in target nor a file%s", name,
                   fp_did_you_mean(&suggestion, "; `fuseplan targets` lists the built-in ones"));
}

fp_status fp_target_load(fp_arena *arena, const char *name_or_path, const fp_target **target,
                         fp_error *error)
{
    for (size_t i = 0; i < FP_COUNT_OF(builtins); i++)
        if (fp_same_name(name_or_path, builtins[i].name))
            return fp_target_parse(arena, builtins[i].json, strlen(builtins[i].json),
                                   builtins[i].name, target, error);

    if (!strpbrk(name_or_path, "/.") && access(name_or_path, F_OK) != 0)
        return fail_unknown_name(name_or_path, error);

    fp_file file;

    FP_TRY(fp_file_open(arena, name_or_path, &file, error));

    fp_status status = fp_target_parse(arena, file.contents.bytes, file.contents.size, name_or_path,
                                       target, error);

    if (file.release)
        file.release(file.contents);
    return status;
}
