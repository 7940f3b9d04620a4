/* Reads a plan that was written as JSON. Members that it does not need are ignored. */
#include "report/outline.h"

#include <math.h>
#include <string.h>

#include "base/json.h"
#include "report/json.h"

typedef struct {
    fp_arena *arena;
    const char *path;
    fp_outline *outline;
    fp_error *error;
} reader;

bool fp_looks_like_json(fp_blob bytes)
{
    fp_blob text;

    if (fp_utf8_text(bytes, &text, NULL) != FP_OK)
        return false;

    const char *at = text.bytes, *end = at + text.size;

    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n'))
        at++;
    return at < end && *at == '{';
}

static fp_status fail_member(const reader *r, const char *key)
{
    return fp_fail(r->error, FP_ERR_FORMAT,
                   "%s: \"%s\" is missing or is not what a plan has; save the plan again", r->path,
                   key);
}

/* `scale` turns nanoseconds into picoseconds. */
static bool as_count(const json_t *value, double scale, uint64_t *count)
{
    double real = round(json_number_value(value) * scale);

    if (!json_is_number(value) || real < 0 || real >= 0x1p64)
        return false;
    *count = json_is_integer(value) ? (uint64_t)json_integer_value(value) * (uint64_t)scale
                                    : (uint64_t)real;
    return true;
}

static fp_status read_figures(const reader *r, const json_t *plan, const char *key,
                              fp_plan_figures *figures)
{
    const json_t *total = json_object_get(plan, key);
    fp_price *price = &figures->price;

    figures->peak_bytes.known =
        as_count(json_object_get(total, "peak_bytes"), 1, &figures->peak_bytes.value);
    if (as_count(json_object_get(total, "flops"), 1, &price->flops) &&
        as_count(json_object_get(total, "bytes"), 1, &price->bytes_moved) &&
        as_count(json_object_get(total, "overhead_ns"), 1, &price->overhead_ns) &&
        as_count(json_object_get(total, "time_ns"), 1000, &price->time_ps) &&
        as_count(json_object_get(total, "kernels"), 1, &figures->kernels))
        return FP_OK;
    return fail_member(r, key);
}

static fp_status read_dims(const reader *r, json_t *dims)
{
    for (void *at = json_object_iter(dims); at; at = json_object_iter_next(dims, at)) {
        fp_bound_dim dim = {json_object_iter_key(at)};

        if (!as_count(json_object_iter_value(at), 1, &dim.value))
            return fail_member(r, "dims");
        FP_TRY(fp_outline_add_dim(r->arena, r->outline, dim));
    }
    return FP_OK;
}

static fp_status read_fusion(const reader *r, const json_t *fusion)
{
    const char *kind = json_string_value(json_object_get(fusion, "kind"));
    const json_t *nodes = json_object_get(fusion, "nodes");
    uint32_t count = (uint32_t)json_array_size(nodes);
    uint32_t *ids = FP_NEW(r->arena, uint32_t, count);
    const char **names = FP_NEW(r->arena, const char *, count);

    FP_TRY(fp_arena_status(r->arena));
    if (!kind || count == 0)
        return fail_member(r, kind ? "nodes" : "kind");
    for (uint32_t i = 0; i < count; i++) {
        uint64_t id;

        if (!as_count(json_array_get(nodes, i), 1, &id) || id >= FP_NONE)
            return fail_member(r, "nodes");
        ids[i] = (uint32_t)id;
        names[i] = json_string_value(json_array_get(json_object_get(fusion, "names"), i));
        if (!names[i])
            return fail_member(r, "names");
    }
    return fp_outline_add(r->arena, r->outline, (fp_outlined_fusion){kind, {ids, count}, names});
}

static fp_status read_plan(const reader *r, const json_t *plan)
{
    const char *format = json_string_value(json_object_get(plan, "format"));
    const char *target = json_string_value(json_object_get(plan, "target"));
    const json_t *fusions = json_object_get(plan, "fusions");
    uint64_t version;

    if (!format || strcmp(format, FP_PLAN_FORMAT) != 0)
        return fp_fail(r->error, FP_ERR_FORMAT,
                       "%s: this JSON is no plan; save one with `fuseplan plan MODEL -o PLAN.json`",
                       r->path);
    if (!as_count(json_object_get(plan, "version"), 1, &version) || version == 0)
        return fail_member(r, "version");
    if (version > FP_JSON_VERSION)
        return fp_fail(r->error, FP_ERR_UNSUPPORTED,
                       "%s: a newer fuseplan saved this plan; compare it with that one", r->path);
    if (!target || !json_is_array(fusions))
        return fail_member(r, target ? "fusions" : "target");
    r->outline->title = fp_arena_string(r->arena, r->path, strlen(r->path));
    r->outline->target = fp_arena_string(r->arena, target, strlen(target));
    FP_TRY(read_dims(r, json_object_get(plan, "dims")));
    FP_TRY(read_figures(r, plan, "before", &r->outline->before));
    FP_TRY(read_figures(r, plan, "after", &r->outline->after));
    for (size_t i = 0; i < json_array_size(fusions); i++)
        FP_TRY(read_fusion(r, json_array_get(fusions, i)));
    return fp_arena_status(r->arena);
}

fp_status fp_outline_read(fp_arena *arena, const char *path, fp_blob json, fp_outline *outline,
                          fp_error *error)
{
    fp_parsed_json plan;
    fp_error fault;
    fp_blob text;
    fp_status status = fp_utf8_text(json, &text, &fault);

    if (status == FP_OK)
        status = fp_parse_json(text, 1, FP_JSON_EXACT, &plan, &fault);
    if (status == FP_ERR_FORMAT)
        return fp_fail(error, status, "%s: %s; save the plan again", path, fault.message);
    FP_TRY(status);
    *outline = (fp_outline){0};
    status = read_plan(&(reader){arena, path, outline, error}, plan.value);
    json_decref(plan.value);
    return status;
}
