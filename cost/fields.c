#include "cost/fields.h"

#include <math.h>
#include <string.h>

#include "base/names.h"
#include "base/suggest.h"
#include "ir/dtype.h"

static const char *dtype_name(int dtype)
{
    return dtype == FP_DTYPE_UNKNOWN ? NULL : fp_dtype_name((fp_dtype)dtype);
}

const fp_vocabulary fp_dtype_words = {"dtype", FP_DTYPE_COUNT, dtype_name};

fp_status fp_refuse_unknown_fields(const fp_fields *r, const char *const *known)
{
    json_t *object = (json_t *)r->object; /* jansson's iterators lack const, and change nothing */

    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *field = json_object_iter_key(at);
        const char *const *name = known;

        while (*name && strcmp(*name, field) != 0)
            name++;
        if (*name)
            continue;

        fp_suggestion suggestion = fp_suggest_for(field, strlen(field));

        for (name = known; *name; name++)
            fp_suggest(&suggestion, *name);
        return fp_fail(r->error, FP_ERR_FORMAT, "unknown field \"%s%s\"%s", r->path, field,
                       fp_did_you_mean(&suggestion, "; docs/targets.md lists the fields"));
    }
    return FP_OK;
}

fp_status fp_require_field(const fp_fields *r, const char *field)
{
    if (json_object_get(r->object, field))
        return FP_OK;
    return fp_fail(r->error, FP_ERR_FORMAT, "\"%s%s\" is missing; add it, or %s", r->path, field,
                   FP_START_AGAIN);
}

fp_status fp_read_string(const fp_fields *r, const char *field, const char **text)
{
    const json_t *value = json_object_get(r->object, field);

    if (!value)
        return FP_OK;
    if (!json_is_string(value))
        return fp_fail_field(r, field, "a string");

    fp_text tidy = {.arena = r->arena};

    fp_text_add_tidy(&tidy, json_string_value(value));
    *text = fp_text_string(&tidy);
    return fp_arena_status(r->arena);
}

fp_status fp_read_real(const fp_fields *r, const char *field, double least, double most,
                       double *number)
{
    const json_t *value = json_object_get(r->object, field);

    if (!value)
        return FP_OK;
    *number = json_number_value(value);
    if (json_is_number(value) && *number >= least && *number <= most)
        return FP_OK;
    return fp_fail(r->error, FP_ERR_FORMAT, "\"%s%s\" must be a number from %s to %.0f", r->path,
                   field,
                   least == 0  ? "0"
                   : least < 1 ? "0.000001"
                               : "1",
                   most);
}

bool fp_is_whole(const json_t *value)
{
    double number = json_number_value(value);

    return json_is_number(value) && number >= 0 && number == floor(number);
}

bool fp_is_count(const json_t *value)
{
    return fp_is_whole(value) && json_number_value(value) <= UINT32_MAX;
}

fp_status fp_read_count(const fp_fields *r, const char *field, uint64_t *count)
{
    const json_t *value = json_object_get(r->object, field);

    if (!value)
        return FP_OK;
    if (!fp_is_count(value))
        return fp_fail_field(r, field, "a whole number from 0 to 4294967295");
    *count = (uint64_t)json_number_value(value);
    return FP_OK;
}

fp_status fp_read_flag(const fp_fields *r, const char *field, bool *flag)
{
    const json_t *value = json_object_get(r->object, field);

    if (!value)
        return FP_OK;
    *flag = json_is_true(value);
    return json_is_boolean(value) ? FP_OK : fp_fail_field(r, field, "true or false");
}

static fp_status read_name(const fp_fields *r, const char *field, const json_t *value,
                           const fp_vocabulary *words, bool *listed)
{
    if (!json_is_string(value))
        return fp_fail_field(r, field, "a list of strings");

    const char *word = json_string_value(value);
    fp_suggestion suggestion = fp_suggest_for(word, strlen(word));

    for (int i = 0; i < words->count; i++) {
        const char *name = words->name_of(i);

        if (name && fp_same_name(word, name)) {
            listed[i] = true;
            return FP_OK;
        }
    }
    for (int i = 0; i < words->count; i++)
        if (words->name_of(i))
            fp_suggest(&suggestion, words->name_of(i));
    return fp_fail(r->error, FP_ERR_FORMAT, "\"%s%s\": '%s' is no %s%s", r->path, field, word,
                   words->what, fp_did_you_mean(&suggestion, "; docs/targets.md lists them"));
}

fp_status fp_read_names(const fp_fields *r, const char *field, const fp_vocabulary *words,
                        bool *listed)
{
    const json_t *list = json_object_get(r->object, field);

    if (list && !json_is_array(list))
        return fp_fail_field(r, field, "a list of strings");
    for (size_t i = 0; i < json_array_size(list); i++)
        FP_TRY(read_name(r, field, json_array_get(list, i), words, listed));
    return FP_OK;
}
