#include "cost/profile/fields.h"

#include <string.h>

#include "base/names.h"

#define FIELD(name, member)                                                                        \
    {                                                                                              \
        name, offsetof(fp_workload, member), sizeof((fp_workload){0}.member)                       \
    }

const fp_work_field fp_work_fields[] = {
    FIELD("flops", flops),
    FIELD("bytes", bytes_moved),
    FIELD("overhead_ns", overhead_ns),
    FIELD("operations", operations),
    FIELD("input", input_elements),
    FIELD("output", output_elements),
    FIELD("run", run),
    FIELD("rows", rows),
    FIELD("row_length", row_length),
    FIELD("batch", batch),
    FIELD("m", m),
    FIELD("n", n),
    FIELD("k", k),
    FIELD("window", window),
    FIELD("reductions", reductions),
    FIELD("broadcast", broadcast),
    FIELD("strided", strided),
    FIELD("appends", appends),
    FIELD("bias", bias),
    FIELD("activation", activation),
    {0},
};

uint64_t fp_work_field_value(const fp_workload *work, const fp_work_field *field)
{
    const void *at = (const char *)work + field->offset;

    if (field->size == sizeof(bool))
        return *(const bool *)at;
    return field->size == sizeof(uint32_t) ? *(const uint32_t *)at : *(const uint64_t *)at;
}

const json_t *fp_member(const json_t *object, const char *key)
{
    json_t *members = (json_t *)object; /* jansson's iterators lack const, and change nothing */
    const json_t *value = json_object_get(object, key);

    for (void *at = json_object_iter(members); at && !value;
         at = json_object_iter_next(members, at))
        if (fp_same_name(json_object_iter_key(at), key))
            value = json_object_iter_value(at);
    return value;
}

static fp_status wrong(fp_error *fault, const char *key, const char *expected)
{
    return fp_fail_field(&(fp_fields){.path = "", .error = fault}, key, expected);
}

/* One that is absent keeps the value that it had, unless that is NULL. */
static fp_status read_text(const json_t *object, const char *key, const char **text,
                           fp_error *fault)
{
    const json_t *value = fp_member(object, key);

    if (value)
        *text = json_string_value(value);
    return *text ? FP_OK : wrong(fault, key, "a string");
}

fp_status fp_read_whole(const json_t *object, const char *key, uint64_t *count, fp_error *fault)
{
    const json_t *value = fp_member(object, key);
    double number = json_number_value(value);

    if (!fp_is_whole(value))
        return wrong(fault, key, "a whole number");
    *count = number < 0x1p64 ? (uint64_t)number : UINT64_MAX;
    return FP_OK;
}

fp_status fp_read_time(const json_t *object, const char *key, double *nanoseconds, fp_error *fault)
{
    *nanoseconds = json_number_value(fp_member(object, key));
    return fp_is_time(*nanoseconds) ? FP_OK : wrong(fault, key, "a number from 0.001 to 1e15");
}

fp_status fp_read_header(const json_t *object, const char *format, fp_error *fault)
{
    const char *given = json_string_value(fp_member(object, "format"));
    uint64_t version;

    if (!given || !fp_same_name(given, format))
        return fp_fail(fault, FP_ERR_FORMAT, "it lacks \"format\": \"%s\"", format);
    FP_TRY(fp_read_whole(object, "version", &version, fault));
    if (version > FP_PROFILE_VERSION)
        return fp_fail(fault, FP_ERR_FORMAT, "its \"version\" needs a newer fuseplan");
    return version ? FP_OK : wrong(fault, "version", "1");
}

fp_status fp_read_device(fp_reading *reading, const json_t *object, const fp_device **device,
                         fp_error *fault)
{
    const json_t *hardware = fp_member(object, "hardware");
    fp_device given = {{.architecture = "", .driver = ""}};

    if (!json_is_object(hardware))
        return wrong(fault, "hardware", "an object");
    FP_TRY(read_text(hardware, "device", &given.hardware.device, fault));
    FP_TRY(read_text(hardware, "architecture", &given.hardware.architecture, fault));
    FP_TRY(read_text(hardware, "driver", &given.hardware.driver, fault));
    FP_TRY(read_text(object, "backend", &given.backend, fault));
    *device = fp_keep_device(reading, &given);
    return fp_arena_status(reading->arena);
}

static fp_status read_field(const json_t *kernel, const fp_work_field *field, fp_workload *work,
                            fp_error *fault)
{
    const json_t *value = fp_member(kernel, field->name);
    void *at = (char *)work + field->offset;
    uint64_t count;

    if (!value)
        return FP_OK;
    if (field->size == sizeof(bool)) {
        *(bool *)at = json_is_true(value);
        return json_is_boolean(value) ? FP_OK : wrong(fault, field->name, "true or false");
    }
    FP_TRY(fp_read_whole(kernel, field->name, &count, fault));
    if (field->size == sizeof(uint32_t))
        *(uint32_t *)at = count < UINT32_MAX ? (uint32_t)count : UINT32_MAX;
    else
        *(uint64_t *)at = count;
    return FP_OK;
}

static fp_status read_word(fp_reading *reading, const json_t *object, const char *key,
                           const char **word, fp_error *fault)
{
    FP_TRY(read_text(object, key, word, fault));
    *word = fp_keep_word(reading, *word);
    return *word ? FP_OK : FP_ERR_NOMEM;
}

static fp_status read_names(fp_reading *reading, const json_t *kernel, fp_workload *work,
                            fp_error *fault)
{
    const char *op = fp_ops[FP_OP_OPAQUE].name, *dtype = NULL, *work_class = NULL;

    FP_TRY(read_word(reading, kernel, "kind", &work->kind, fault));
    FP_TRY(read_word(reading, kernel, "op", &op, fault));
    FP_TRY(read_word(reading, kernel, "dtype", &dtype, fault));
    FP_TRY(read_word(reading, kernel, "class", &work_class, fault));
    if (!fp_op_parse(op, strlen(op), &work->op))
        return wrong(fault, "op", "an op that `fuseplan formulas` lists");
    if (!fp_dtype_parse(dtype, strlen(dtype), &work->dtype))
        return wrong(fault, "dtype", "a dtype, such as \"f32\"");
    for (work->work_class = 0; work->work_class < FP_WORK_CLASS_COUNT; work->work_class++)
        if (strcmp(work_class, fp_work_class_name(work->work_class)) == 0)
            return FP_OK;
    return wrong(fault, "class", "map, reduce, rows, matmul, conv or attention");
}

fp_status fp_read_work(fp_reading *reading, const json_t *object, fp_workload *work,
                       fp_error *fault)
{
    const json_t *kernel = fp_member(object, "kernel");

    *work = (fp_workload){0};
    if (!json_is_object(kernel))
        return wrong(fault, "kernel", "an object");
    FP_TRY(read_names(reading, kernel, work, fault));
    for (const fp_work_field *field = fp_work_fields; field->name; field++)
        FP_TRY(read_field(kernel, field, work, fault));
    if (work->flops == 0 && work->bytes_moved == 0)
        return wrong(fault, "bytes", "above 0, unless \"flops\" is");
    return FP_OK;
}
