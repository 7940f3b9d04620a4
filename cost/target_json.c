/* Reads the JSON form of a target, which docs/targets.md describes. */
#include <inttypes.h>
#include <string.h>

#include <xxhash.h>

#include "base/names.h"
#include "base/quote.h"
#include "cost/device/read.h"
#include "cost/target_data.h"

enum { FORMAT_VERSION = 1 };

/* Raise it whenever a formula changes: remembered prices carry it in their keys. */
enum { COST_MODEL_VERSION = 3 };

static const char format_name[] = "fuseplan.target";

static fp_status read_rate(const fp_fields *r, const char *field, uint64_t *scaled)
{
    double rate = 0;

    FP_TRY(fp_require_field(r, field));
    FP_TRY(fp_read_real(r, field, FP_MIN_RATE, FP_MAX_REAL, &rate));
    *scaled = fp_scaled_rate(rate);
    return FP_OK;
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

static fp_status read_writes(const fp_fields *r, bool *writes)
{
    if (!json_object_get(r->object, "writes"))
        writes[FP_WRITES_STANDARD] = writes[FP_WRITES_FUNCTION] = true;
    FP_TRY(fp_read_names(r, "writes",
                         &(fp_vocabulary){"way to write a fusion", FP_WRITING_COUNT, writing_name},
                         writes));
    if (!writes[FP_WRITES_STANDARD] && (writes[FP_WRITES_MICROSOFT] || !writes[FP_WRITES_FUNCTION]))
        return fp_fail_field(r, "writes", "[\"function\"], or a list with \"standard\" in it");
    return FP_OK;
}

static fp_status read_overhead(const fp_fields *r, int64_t *overhead_ns)
{
    uint64_t given = UINT64_MAX;

    FP_TRY(fp_read_count(r, "overhead_ns", &given));
    *overhead_ns = given == UINT64_MAX ? -1 : (int64_t)given;
    return FP_OK;
}

static fp_status read_dtypes(const fp_fields *r, uint64_t *dtypes)
{
    bool listed[FP_DTYPE_COUNT] = {0};
    bool takes_all = !json_object_get(r->object, "dtypes");

    FP_TRY(fp_read_names(r, "dtypes", &fp_dtype_words, listed));
    for (int dtype = 0; dtype < FP_DTYPE_COUNT; dtype++)
        if (listed[dtype] || (takes_all && dtype != FP_DTYPE_UNKNOWN))
            *dtypes |= UINT64_C(1) << dtype;
    return FP_OK;
}

static fp_status read_kernel(const fp_fields *r, fp_kernel_spec *spec)
{
    static const char *const fields[] = {"dtypes",          "max_nodes",  "max_inputs",
                                         "max_row",         "efficiency", "overhead_ns",
                                         "made_by_runtime", "exclusive",  NULL};

    FP_TRY(fp_refuse_unknown_fields(r, fields));
    FP_TRY(read_dtypes(r, &spec->dtypes));
    FP_TRY(fp_read_count(r, "max_nodes", &spec->max_nodes));
    FP_TRY(fp_read_count(r, "max_inputs", &spec->max_inputs));
    FP_TRY(fp_read_count(r, "max_row", &spec->max_row));
    spec->is_generated = strncmp(spec->kind, FP_GENERATED_PREFIX, strlen(FP_GENERATED_PREFIX)) == 0;
    /* The rates are those of the runtime's own kernels, which a generated one may beat. */
    FP_TRY(fp_read_real(r, "efficiency", FP_MIN_RATE, spec->is_generated ? 100 : 1,
                        &spec->efficiency));
    FP_TRY(read_overhead(r, &spec->overhead_ns));
    FP_TRY(fp_read_flag(r, "exclusive", &spec->exclusive));
    return fp_read_flag(r, "made_by_runtime", &spec->made_by_runtime);
}

static fp_status read_kernels(const fp_fields *r, fp_target *target)
{
    json_t *kernels = json_object_get(r->object, "kernels");
    fp_pool kinds = {0};
    fp_text folded = {.arena = r->arena};

    if (kernels && !json_is_object(kernels))
        return fp_fail_field(r, "kernels", "an object, such as {\"softmax\": {}}");
    for (void *at = json_object_iter(kernels); at; at = json_object_iter_next(kernels, at)) {
        const char *kind = json_object_iter_key(at);
        fp_fields entry = {r->arena, json_object_iter_value(at),
                           fp_arena_format(r->arena, "kernels.%s.", kind), r->error};

        fp_text_clear(&folded);
        fp_text_add_folded(&folded, kind);

        uint32_t id = fp_pool_intern(r->arena, &kinds, fp_text_string(&folded), folded.length);

        FP_TRY(fp_arena_status(r->arena));
        if (id < target->kernels.count)
            return fp_fail(r->error, FP_ERR_FORMAT, "\"kernels\" has '%s' twice; keep one",
                           fp_text_string(&folded));
        if (!json_is_object(entry.object))
            return fp_fail(r->error, FP_ERR_FORMAT,
                           "\"kernels.%s\" must be an object; {} takes every default", kind);

        fp_kernel_spec spec = {kinds.blobs.items[id].bytes, .efficiency = 1};

        FP_TRY(read_kernel(&entry, &spec));
        FP_TRY(FP_PUSH(r->arena, &target->kernels, spec));
    }
    return FP_OK;
}

static fp_status check_format(const fp_fields *r)
{
    const char *format = json_string_value(json_object_get(r->object, "format"));
    uint64_t version = 0;

    if (!format || !fp_same_name(format, format_name))
        return fp_fail(r->error, FP_ERR_FORMAT, "not a target: it lacks \"format\": \"%s\"; %s",
                       format_name, FP_START_AGAIN);
    FP_TRY(fp_require_field(r, "version"));
    FP_TRY(fp_read_count(r, "version", &version));
    if (version != FORMAT_VERSION)
        return fp_fail(r->error, FP_ERR_FORMAT,
                       "\"version\" is %" PRIu64 ", but this fuseplan reads version %d; %s",
                       version, FORMAT_VERSION,
                       version > FORMAT_VERSION ? "upgrade it" : FP_START_AGAIN);
    return FP_OK;
}

static fp_status read_generator(const fp_fields *r, fp_generator_kind *generator)
{
    const char *name = "cpu";

    FP_TRY(fp_read_string(r, "generator", &name));
    *generator = strcmp(name, "cuda") == 0 ? FP_GENERATES_CUDA : FP_GENERATES_CPU;
    if (*generator == FP_GENERATES_CPU && strcmp(name, "cpu") != 0)
        return fp_fail(r->error, FP_ERR_FORMAT, "\"generator\" must be \"cpu\" or \"cuda\"");
    return FP_OK;
}

static fp_status read_target(const fp_fields *r, fp_target *target)
{
    static const char *const fields[] = {"format",      "version",   "name",         "description",
                                         "backend",     "hardware",  "flops_per_ns", "bytes_per_ns",
                                         "overhead_ns", "writes",    "kernels",      "free_ops",
                                         "device",      "generator", "nominal",      NULL};

    FP_TRY(check_format(r));
    FP_TRY(fp_refuse_unknown_fields(r, fields));
    FP_TRY(fp_require_field(r, "name"));
    FP_TRY(fp_read_string(r, "name", &target->name));
    target->backend = target->name;
    target->description = "";
    FP_TRY(fp_read_string(r, "backend", &target->backend));
    FP_TRY(fp_read_string(r, "hardware", &target->hardware));
    FP_TRY(fp_read_string(r, "description", &target->description));
    FP_TRY(read_rate(r, "flops_per_ns", &target->flops_rate));
    FP_TRY(read_rate(r, "bytes_per_ns", &target->bytes_rate));
    FP_TRY(read_overhead(r, &target->overhead_ns));
    FP_TRY(read_writes(r, target->writes));
    FP_TRY(fp_read_flag(r, "nominal", &target->is_nominal));
    FP_TRY(fp_read_device_model(r, fp_target_flops_per_ns(target), fp_target_bytes_per_ns(target),
                                &target->device));
    FP_TRY(read_kernels(r, target));
    FP_TRY(read_generator(r, &target->generator));
    return fp_read_names(r, "free_ops", &(fp_vocabulary){"movement op", FP_OP_COUNT, movement_name},
                         target->is_free);
}

static fp_status read_json(fp_arena *arena, fp_blob text, fp_target *target, fp_error *error)
{
    fp_parsed_json root;
    fp_error fault;
    fp_status status = fp_parse_json(text, 1, FP_JSON_WHOLE, &root, &fault);

    if (status == FP_ERR_FORMAT)
        return fp_fail(error, status, "%s; fix it, or %s", fault.message, FP_START_AGAIN);
    FP_TRY(status);
    status = read_target(&(fp_fields){arena, root.value, "", error}, target);
    json_decref(root.value);
    return status;
}

/* A JSON string may hold characters that drive a terminal. Their escapes mean the same. */
static const char *printable_json(fp_arena *arena, fp_blob text)
{
    const char *json = fp_arena_string(arena, text.bytes, text.size), *run = json;
    fp_text out = {.arena = arena};
    uint32_t code;

    for (const char *at = json; json && *at;) {
        if ((unsigned char)*at < 0x7F || fp_printable_length(at) || !fp_utf8_decode(at, &code)) {
            at++;
            continue;
        }
        fp_text_append(&out, run, (size_t)(at - run));
        fp_text_format(&out, "\\u%04" PRIx32, code);
        run = at += fp_utf8_decode(at, &code);
    }
    if (run == json)
        return json;
    fp_text_add(&out, run);
    return fp_text_string(&out);
}

fp_status fp_target_parse(fp_arena *arena, const char *json, size_t size, const char *origin,
                          const fp_target **target, fp_error *error)
{
    fp_target *made = FP_NEW(arena, fp_target, 1);
    XXH128_canonical_t digest;
    fp_blob text;

    FP_TRY_ALLOC(made);

    fp_status status = fp_utf8_text((fp_blob){json, size}, &text, error);

    if (status == FP_OK)
        status = read_json(arena, text, made, error);
    if (status == FP_ERR_FORMAT)
        fp_error_prefix(error, "%s", origin);
    FP_TRY(status);
    made->json = printable_json(arena, text);
    FP_TRY(fp_arena_status(arena));
    XXH128_canonicalFromHash(&digest,
                             XXH3_128bits_withSeed(text.bytes, text.size, COST_MODEL_VERSION));
    memcpy(made->digest, digest.digest, sizeof made->digest);
    *target = made;
    return FP_OK;
}
