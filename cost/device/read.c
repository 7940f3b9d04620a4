#include "cost/device/read.h"

enum { MAX_ROUTINES = 1024, MAX_SPLIT = 65536 };

static const char *class_name(int work_class)
{
    return fp_work_class_name((fp_work_class)work_class);
}

static const char *op_name(int op)
{
    return op == FP_OP_OPAQUE ? "group" : fp_ops[op].name;
}

static const char *feature_name(int feature)
{
    static const char *const names[FP_FEATURE_COUNT] = {
        [FP_FEATURE_BROADCAST] = "broadcast", [FP_FEATURE_STRIDED] = "strided",
        [FP_FEATURE_BIAS] = "bias",           [FP_FEATURE_ACTIVATION] = "activation",
        [FP_FEATURE_BATCH] = "batch",         [FP_FEATURE_APPENDS] = "appends",
        [FP_FEATURE_GENERATED] = "generated",
    };

    return names[feature];
}

/* The object that is item `index` of a list. */
static fp_status enter_item(const fp_fields *r, const char *field, size_t index, fp_fields *item)
{
    *item = (fp_fields){r->arena, json_array_get(json_object_get(r->object, field), index),
                        fp_arena_format(r->arena, "%s%s[%zu].", r->path, field, index), r->error};
    FP_TRY_ALLOC(item->path);
    return json_is_object(item->object) ? FP_OK : fp_fail_field(r, field, "a list of objects");
}

static fp_status count_items(const fp_fields *r, const char *field, uint32_t most, uint32_t *count)
{
    const json_t *list = json_object_get(r->object, field);

    if ((list && !json_is_array(list)) || json_array_size(list) > most)
        return fp_fail(r->error, FP_ERR_FORMAT, "\"%s%s\" must be a list of at most %u items",
                       r->path, field, most);
    *count = (uint32_t)json_array_size(list);
    return FP_OK;
}

/* ---- Routines -------------------------------------------------------------------------------- */

/* A list that is left out stands for every name. */
static fp_status read_choice(const fp_fields *r, const char *field, const fp_vocabulary *words,
                             bool *listed)
{
    if (!json_object_get(r->object, field))
        for (int i = 0; i < words->count; i++)
            listed[i] = true;
    return fp_read_names(r, field, words, listed);
}

static fp_status read_conditions(const fp_fields *r, fp_routine *routine)
{
    FP_TRY(read_choice(r, "classes", &(fp_vocabulary){"class", FP_WORK_CLASS_COUNT, class_name},
                       routine->classes));
    FP_TRY(read_choice(r, "ops", &(fp_vocabulary){"op", FP_OP_COUNT, op_name}, routine->ops));
    FP_TRY(read_choice(r, "dtypes", &fp_dtype_words, routine->dtypes));
    FP_TRY(fp_read_names(r, "with", &(fp_vocabulary){"feature", FP_FEATURE_COUNT, feature_name},
                         routine->features));
    FP_TRY(fp_read_count(r, "max_m", &routine->max_m));
    FP_TRY(fp_read_count(r, "max_n", &routine->max_n));
    FP_TRY(fp_read_count(r, "max_k", &routine->max_k));
    FP_TRY(fp_read_count(r, "max_run", &routine->max_run));
    routine->alignment = 1;
    FP_TRY(fp_read_count(r, "alignment", &routine->alignment));
    return routine->alignment ? FP_OK : fp_fail_field(r, "alignment", "at least 1");
}

static bool read_tile(const json_t *sizes, fp_tile *tile)
{
    double *fields[] = {&tile->m, &tile->n, &tile->k};

    for (size_t i = 0; i < FP_COUNT_OF(fields); i++) {
        if (!fp_is_count(json_array_get(sizes, i)))
            return false;
        *fields[i] = json_number_value(json_array_get(sizes, i));
    }
    return json_array_size(sizes) == FP_COUNT_OF(fields) && tile->m * tile->n * tile->k > 0;
}

static fp_status read_tiles(const fp_fields *r, fp_behaviour *behaviour)
{
    const json_t *tiles = json_object_get(r->object, "tiles");

    FP_TRY(count_items(r, "tiles", FP_MAX_TILES, &behaviour->tile_count));

    bool valid = behaviour->tile_count > 0;

    for (uint32_t i = 0; valid && i < behaviour->tile_count; i++)
        valid = read_tile(json_array_get(tiles, i), &behaviour->tiles[i]);
    if (!valid)
        return fp_fail_field(r, "tiles", "a list of [m, n, k], each a whole number from 1");
    behaviour->max_split = 1;
    FP_TRY(fp_read_count(r, "max_split", &behaviour->max_split));
    if (behaviour->max_split < 1 || behaviour->max_split > MAX_SPLIT)
        return fp_fail_field(r, "max_split", "from 1 to 65536");
    return fp_read_count(r, "workspace_bytes", &behaviour->workspace_bytes);
}

static fp_status read_terms(const fp_fields *r, fp_behaviour *behaviour)
{
    const struct {
        const char *name;
        double *value, unset, least;
    } terms[] = {
#define FP_TERM(name, unset, least) {#name, &behaviour->name, unset, least},
#include "cost/device/terms.def"
#undef FP_TERM
    };

    for (size_t i = 0; i < FP_COUNT_OF(terms); i++) {
        *terms[i].value = terms[i].unset;
        FP_TRY(fp_read_real(r, terms[i].name, terms[i].least, FP_MAX_REAL, terms[i].value));
    }
    return FP_OK;
}

static fp_status read_routine(const fp_fields *r, fp_routine *routine)
{
    static const char *const fields[] = {
#define FP_TERM(name, ...) #name,
#include "cost/device/terms.def"
#undef FP_TERM
        "name",  "classes", "ops",       "dtypes", "with",      "max_m",           "max_n",
        "max_k", "max_run", "alignment", "tiles",  "max_split", "workspace_bytes", NULL};

    FP_TRY(fp_refuse_unknown_fields(r, fields));
    FP_TRY(fp_require_field(r, "name"));
    FP_TRY(fp_read_string(r, "name", &routine->name));
    FP_TRY(read_conditions(r, routine));
    FP_TRY(read_tiles(r, &routine->behaviour));
    return read_terms(r, &routine->behaviour);
}

static fp_status read_routines(const fp_fields *r, fp_device_model *device)
{
    FP_TRY(count_items(r, "routines", MAX_ROUTINES, &device->routine_count));
    device->routines = FP_NEW(r->arena, fp_routine, device->routine_count + 1);
    FP_TRY_ALLOC(device->routines);
    for (uint32_t i = 0; i < device->routine_count; i++) {
        fp_fields item;

        FP_TRY(enter_item(r, "routines", i, &item));
        FP_TRY(read_routine(&item, &device->routines[i]));
    }
    return FP_OK;
}

/* ---- The chip -------------------------------------------------------------------------------- */

static fp_status read_cache(const fp_fields *r, double smaller, fp_cache_level *cache)
{
    static const char *const fields[] = {"bytes", "kept_bytes", "bytes_per_ns", NULL};

    FP_TRY(fp_refuse_unknown_fields(r, fields));
    FP_TRY(fp_require_field(r, "bytes"));
    FP_TRY(fp_require_field(r, "bytes_per_ns"));
    FP_TRY(fp_read_real(r, "bytes", 1, FP_MAX_REAL, &cache->bytes));
    if (cache->bytes <= smaller)
        return fp_fail_field(r, "bytes", "more than that of the cache before it");
    cache->kept_bytes = cache->bytes;
    FP_TRY(fp_read_real(r, "kept_bytes", 0, cache->bytes, &cache->kept_bytes));
    return fp_read_real(r, "bytes_per_ns", FP_MIN_RATE, FP_MAX_REAL, &cache->bytes_per_ns);
}

static fp_status read_chip(const fp_fields *r, fp_chip *chip)
{
    uint64_t units = 1;

    FP_TRY(fp_read_count(r, "units", &units));
    if (units == 0)
        return fp_fail_field(r, "units", "at least 1");
    chip->units = (double)units;
    FP_TRY(count_items(r, "caches", FP_MAX_CACHES, &chip->cache_count));
    for (uint32_t i = 0; i < chip->cache_count; i++) {
        fp_fields item;

        FP_TRY(enter_item(r, "caches", i, &item));
        FP_TRY(read_cache(&item, i ? chip->caches[i - 1].bytes : 0, &chip->caches[i]));
    }
    return FP_OK;
}

static fp_status read_matrix_rates(const fp_fields *r, fp_device_model *device)
{
    static const char field[] = "matrix_flops_per_ns";
    const char *names[FP_DTYPE_COUNT + 1] = {0};
    fp_fields rates = {r->arena, json_object_get(r->object, field), "device.matrix_flops_per_ns.",
                       r->error};

    if (rates.object && !json_is_object(rates.object))
        return fp_fail_field(r, field, "an object, such as {\"f16\": 750000}");
    for (int dtype = 0; dtype < FP_DTYPE_COUNT; dtype++) {
        names[dtype] = fp_dtype_name((fp_dtype)dtype);
        device->matrix_flops_per_ns[dtype] = device->flops_per_ns;
        FP_TRY(fp_read_real(&rates, names[dtype], FP_MIN_RATE, FP_MAX_REAL,
                            &device->matrix_flops_per_ns[dtype]));
    }
    return fp_refuse_unknown_fields(&rates, names);
}

fp_status fp_read_device_model(const fp_fields *r, double flops_per_ns, double bytes_per_ns,
                               const fp_device_model **device)
{
    static const char *const fields[] = {
        "units", "caches", "matrix_flops_per_ns", "node_ns", "node_miss_ns", "routines", NULL};
    fp_fields inner = {r->arena, json_object_get(r->object, "device"), "device.", r->error};

    if (!inner.object)
        return FP_OK;
    if (!json_is_object(inner.object))
        return fp_fail_field(r, "device", "an object; `fuseplan targets h100` has one");

    fp_device_model *made = FP_NEW(r->arena, fp_device_model, 1);

    FP_TRY_ALLOC(made);
    made->flops_per_ns = flops_per_ns;
    made->chip.bytes_per_ns = bytes_per_ns;
    *device = made;
    FP_TRY(fp_refuse_unknown_fields(&inner, fields));
    FP_TRY(read_chip(&inner, &made->chip));
    FP_TRY(read_matrix_rates(&inner, made));
    FP_TRY(fp_read_real(&inner, "node_ns", 0, FP_MAX_REAL, &made->node_ns));
    FP_TRY(fp_read_real(&inner, "node_miss_ns", 0, FP_MAX_REAL, &made->node_miss_ns));
    return read_routines(&inner, made);
}
