/* Reads the JSON form of a target, which docs/targets.md describes. */
#include <inttypes.h>
#include <string.h>

#include <jansson.h>
#include <xxhash.h>

#include "base/suggest.h"
#include "cost/target_data.h"

enum { FORMAT_VERSION = 1 };

/* Raise it whenever a formula changes: remembered prices carry it in their keys. */
enum { COST_MODEL_VERSION = 1 };

static const char format_name[] = "fuseplan.target";
static const char start_again[] = "start from the output of `fuseplan targets cpu`";

static const double min_rate = 1.0 / FP_RATE_SCALE, max_rate = 1e12;

/* One JSON object, and how an error names its fields. */
typedef struct {
    fp_arena *arena;
    json_t *object;
    const char *path; /* "", or such as "kernels.softmax." */
    fp_error *error;
} reader;

/* ---- Fields. One that is absent keeps the value that it had. --------------------------------- */

static fp_status fail_field(const reader *r, const char *field, const char *expected)
{
    return fp_fail(r->error, FP_ERR_FORMAT, "\"%s%s\" must be %s", r->path, field, expected);
}

/* `known` ends with NULL. */
static fp_status refuse_unknown_fields(const reader *r, const char *const *known)
{
    for (void *at = json_object_iter(r->object); at; at = json_object_iter_next(r->object, at)) {
        const char *field = json_object_iter_key(at);
        fp_suggestion suggestion = fp_suggest_for(field, strlen(field));
        const char *const *name = known;

        for (; *name && strcmp(*name, field) != 0; name++)
            fp_suggest(&suggestion, *name);
        if (!*name)
            return fp_fail(r->error, FP_ERR_FORMAT, "unknown field \"%s%s\"%s", r->path, field,
                           fp_did_you_mean(&suggestion, "; docs/targets.md lists the fields"));
    }
    return FP_OK;
}

static fp_status require(const reader *r, const char *field)
{
    if (json_object_get(r->object, field))
        return FP_OK;
    return fp_fail(r->error, FP_ERR_FORMAT, "\"%s\" is missing; add it, or %s", field, start_again);
}

static fp_status read_string(const reader *r, const char *field, const char **text)
{
    const json_t *value = json_object_get(r->object, field);

    if (!value)
        return FP_OK;
    if (!json_is_string(value))
        return fail_field(r, field, "a string");
    *text = fp_arena_string(r->arena, json_string_value(value), json_string_length(value));
    return fp_arena_status(r->arena);
}

static fp_status read_real(const reader *r, const char *field, double most, double *number)
{
    const json_t *value = json_object_get(r->object, field);

    if (!value)
        return FP_OK;
    *number = json_number_value(value);
    if (json_is_number(value) && *number >= min_rate && *number <= most)
        return FP_OK;
    return fp_fail(r->error, FP_ERR_FORMAT, "\"%s%s\" must be a number from 0.000001 to %.0f",
                   r->path, field, most);
}

static fp_status read_rate(const reader *r, const char *field, uint64_t *scaled)
{
    double rate = 0;

    FP_TRY(require(r, field));
    FP_TRY(read_real(r, field, max_rate, &rate));
    *scaled = fp_scaled_rate(rate);
    return FP_OK;
}

/* A script may well write 5000.0. */
static fp_status read_count(const reader *r, const char *field, uint64_t *count)
{
    const json_t *value = json_object_get(r->object, field);
    double number = json_number_value(value);

    if (!value)
        return FP_OK;
    if (!json_is_number(value) || number < 0 || number > UINT32_MAX || number != floor(number))
        return fail_field(r, field, "a whole number from 0 to 4294967295");
    *count = (uint64_t)number;
    return FP_OK;
}

static fp_status read_flag(const reader *r, const char *field, bool *flag)
{
    const json_t *value = json_object_get(r->object, field);

    if (!value)
        return FP_OK;
    *flag = json_is_true(value);
    return json_is_boolean(value) ? FP_OK : fail_field(r, field, "true or false");
}

/* The names that a list may hold. */
typedef struct {
    const char *what;
    int count;
    const char *(*name_of)(int index); /* NULL for one that is not allowed */
} vocabulary;

static fp_status read_name(const reader *r, const char *field, const json_t *value,
                           const vocabulary *words, bool *listed)
{
    if (!json_is_string(value))
        return fail_field(r, field, "a list of strings");

    const char *word = json_string_value(value);
    fp_suggestion suggestion = fp_suggest_for(word, strlen(word));

    for (int i = 0; i < words->count; i++) {
        const char *name = words->name_of(i);

        if (name && fp_same_word(word, strlen(word), name)) {
            listed[i] = true;
            return FP_OK;
        }
        if (name)
            fp_suggest(&suggestion, name);
    }
    return fp_fail(r->error, FP_ERR_FORMAT, "\"%s%s\": '%s' is no %s%s", r->path, field, word,
                   words->what, fp_did_you_mean(&suggestion, "; docs/targets.md lists them"));
}

/* Sets listed[i] for each name in the list. */
static fp_status read_names(const reader *r, const char *field, const vocabulary *words,
                            bool *listed)
{
    const json_t *list = json_object_get(r->object, field);

    if (list && !json_is_array(list))
        return fail_field(r, field, "a list of strings");
    for (size_t i = 0; i < json_array_size(list); i++)
        FP_TRY(read_name(r, field, json_array_get(list, i), words, listed));
    return FP_OK;
}

/* ---- The document ---------------------------------------------------------------------------- */

static const char *dtype_name(int dtype)
{
    return dtype == FP_DTYPE_UNKNOWN ? NULL : fp_dtype_name((fp_dtype)dtype);
}

static const char *movement_name(int op)
{
    return fp_op_is((fp_op)op, FP_TRAIT_MOVE | FP_TRAIT_VIEW) ? fp_ops[op].name : NULL;
}

static const char *writing_name(int way)
{
    static const char *const names[FP_WRITING_COUNT] = {"standard", "microsoft", "function"};

    return names[way];
}

static fp_status read_writes(const reader *r, bool *writes)
{
    if (!json_object_get(r->object, "writes"))
        writes[FP_WRITES_STANDARD] = writes[FP_WRITES_FUNCTION] = true;
    FP_TRY(read_names(r, "writes",
                      &(vocabulary){"way to write a fusion", FP_WRITING_COUNT, writing_name},
                      writes));
    if (!writes[FP_WRITES_STANDARD] && (writes[FP_WRITES_MICROSOFT] || !writes[FP_WRITES_FUNCTION]))
        return fail_field(r, "writes", "[\"function\"], or a list with \"standard\" in it");
    return FP_OK;
}

static fp_status read_overhead(const reader *r, int64_t *overhead_ns)
{
    uint64_t given = UINT64_MAX;

    FP_TRY(read_count(r, "overhead_ns", &given));
    *overhead_ns = given == UINT64_MAX ? -1 : (int64_t)given;
    return FP_OK;
}

static fp_status read_dtypes(const reader *r, uint64_t *dtypes)
{
    bool listed[FP_DTYPE_COUNT] = {0};
    bool takes_all = !json_object_get(r->object, "dtypes");

    FP_TRY(read_names(r, "dtypes", &(vocabulary){"dtype", FP_DTYPE_COUNT, dtype_name}, listed));
    for (int dtype = 0; dtype < FP_DTYPE_COUNT; dtype++)
        if (listed[dtype] || (takes_all && dtype_name(dtype)))
            *dtypes |= UINT64_C(1) << dtype;
    return FP_OK;
}

static fp_status read_kernel(const reader *r, fp_kernel *kernel)
{
    static const char *const fields[] = {"dtypes",     "max_nodes",   "max_inputs",      "max_row",
                                         "efficiency", "overhead_ns", "made_by_runtime", NULL};

    FP_TRY(refuse_unknown_fields(r, fields));
    FP_TRY(read_dtypes(r, &kernel->dtypes));
    FP_TRY(read_count(r, "max_nodes", &kernel->max_nodes));
    FP_TRY(read_count(r, "max_inputs", &kernel->max_inputs));
    FP_TRY(read_count(r, "max_row", &kernel->max_row));
    FP_TRY(read_real(r, "efficiency", 1, &kernel->efficiency));
    FP_TRY(read_overhead(r, &kernel->overhead_ns));
    return read_flag(r, "made_by_runtime", &kernel->made_by_runtime);
}

static fp_status read_kernels(const reader *r, fp_target *target)
{
    json_t *kernels = json_object_get(r->object, "kernels");

    if (kernels && !json_is_object(kernels))
        return fail_field(r, "kernels", "an object, such as {\"softmax\": {}}");
    for (void *at = json_object_iter(kernels); at; at = json_object_iter_next(kernels, at)) {
        const char *kind = json_object_iter_key(at);
        fp_kernel kernel = {fp_arena_string(r->arena, kind, strlen(kind)), .efficiency = 1};
        reader entry = {r->arena, json_object_iter_value(at),
                        fp_arena_format(r->arena, "kernels.%s.", kind), r->error};

        FP_TRY_ALLOC(kernel.kind && entry.path);
        if (!json_is_object(entry.object))
            return fp_fail(r->error, FP_ERR_FORMAT,
                           "\"kernels.%s\" must be an object; {} takes every default", kind);
        FP_TRY(read_kernel(&entry, &kernel));
        FP_TRY(FP_PUSH(r->arena, &target->kernels, kernel));
    }
    return FP_OK;
}

static fp_status check_format(const reader *r)
{
    const char *format = json_string_value(json_object_get(r->object, "format"));
    uint64_t version = 0;

    if (!format || strcmp(format, format_name) != 0)
        return fp_fail(r->error, FP_ERR_FORMAT, "not a target: it lacks \"format\": \"%s\"; %s",
                       format_name, start_again);
    FP_TRY(require(r, "version"));
    FP_TRY(read_count(r, "version", &version));
    if (version != FORMAT_VERSION)
        return fp_fail(r->error, FP_ERR_FORMAT,
                       "\"version\" is %" PRIu64 ", but this fuseplan reads version %d; %s",
                       version, FORMAT_VERSION,
                       version > FORMAT_VERSION ? "upgrade it" : start_again);
    return FP_OK;
}

static fp_status read_target(const reader *r, fp_target *target)
{
    static const char *const fields[] = {"format",      "version",  "name",         "description",
                                         "backend",     "hardware", "flops_per_ns", "bytes_per_ns",
                                         "overhead_ns", "writes",   "kernels",      "free_ops",
                                         NULL};

    FP_TRY(check_format(r));
    FP_TRY(refuse_unknown_fields(r, fields));
    FP_TRY(require(r, "name"));
    FP_TRY(read_string(r, "name", &target->name));
    target->backend = target->name;
    target->description = "";
    FP_TRY(read_string(r, "backend", &target->backend));
    FP_TRY(read_string(r, "hardware", &target->hardware));
    FP_TRY(read_string(r, "description", &target->description));
    FP_TRY(read_rate(r, "flops_per_ns", &target->flops_rate));
    FP_TRY(read_rate(r, "bytes_per_ns", &target->bytes_rate));
    FP_TRY(read_overhead(r, &target->overhead_ns));
    FP_TRY(read_writes(r, target->writes));
    FP_TRY(read_kernels(r, target));
    return read_names(r, "free_ops", &(vocabulary){"movement op", FP_OP_COUNT, movement_name},
                      target->is_free);
}

/* The tree is jansson's, from the C library's heap: its allocator is global, so not ours to set. */
static fp_status read_json(fp_arena *arena, const char *json, size_t size, fp_target *target,
                           fp_error *error)
{
    json_error_t cause;
    json_t *root = json_loadb(json, size, JSON_REJECT_DUPLICATES, &cause);

    if (!root && json_error_code(&cause) == json_error_out_of_memory)
        return FP_ERR_NOMEM;
    if (!root)
        return fp_fail(error, FP_ERR_FORMAT,
                       "line %d, column %d: not valid JSON (%s); fix it, or %s", cause.line,
                       cause.column, cause.text, start_again);

    fp_status status = read_target(&(reader){arena, root, "", error}, target);

    json_decref(root);
    return status;
}

fp_status fp_target_parse(fp_arena *arena, const char *json, size_t size, const char *origin,
                          const fp_target **target, fp_error *error)
{
    size_t mark = fp_byte_order_mark(json, size);
    fp_target *made = FP_NEW(arena, fp_target, 1);
    XXH128_canonical_t digest;

    FP_TRY_ALLOC(made);
    json += mark;
    size -= mark;

    fp_status status = read_json(arena, json, size, made, error);

    if (status == FP_ERR_FORMAT)
        fp_error_prefix(error, "%s", origin);
    FP_TRY(status);
    made->json = fp_arena_string(arena, json, size);
    FP_TRY_ALLOC(made->json);
    XXH128_canonicalFromHash(&digest, XXH3_128bits_withSeed(json, size, COST_MODEL_VERSION));
    memcpy(made->digest, digest.digest, sizeof made->digest);
    *target = made;
    return FP_OK;
}
