#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>
#include <xxhash.h>

static void require(bool condition, const trial *t, const char *promise)
{
    if (condition)
        return;
    fprintf(stderr, "broken promise: %s; the last error: %s\n", promise, t->error.message);
    abort();
}

static void *resize(void *context, void *block, size_t size)
{
    trial *t = context;

    if (size == 0) {
        free(block);
        return NULL;
    }
    /* It wraps around, so that one allocation fails and the later ones work. */
    return t->allocations_left-- == 0 ? NULL : realloc(block, size);
}

static int keep(void *context, const char *bytes, size_t size)
{
    trial *t = context;

    t->text = realloc(t->text, t->length + size + 1);
    require(t->text && bytes, t, "the sink gets bytes, and has room for them");
    memcpy(t->text + t->length, bytes, size);
    t->length += size;
    return 0;
}

static int check_warning(void *context, const char *bytes, size_t size)
{
    require(size > 0 && !memchr(bytes, '\n', size), context, "a warning is one line");
    return 0;
}

uint32_t roll(trial *t, uint32_t sides)
{
    t->dice = XXH3_64bits(&t->dice, sizeof t->dice);
    return (uint32_t)(t->dice % sides);
}

void start_trial(trial *t, const uint8_t *bytes, size_t size)
{
    *t = (trial){
        .dice = XXH3_64bits(bytes, size),
        .allocator = {resize, t},
        .sink = {keep, t},
        .warnings = {check_warning, t},
    };
    t->allocations_left = roll(t, 8) ? UINT64_MAX : roll(t, 16U << roll(t, 10));
}

void end_trial(trial *t)
{
    free(t->text);
}

bool passed(trial *t, fp_status status)
{
    const char *message = t->error.message;

    t->length = 0;
    if (status == FP_OK)
        return true;
    require(status == t->error.status && *message && !strchr(message, '\n'), t,
            "a failure has a message of one line");
    require(status != FP_ERR_INTERNAL, t, "no input causes an internal error");
    return false;
}

static bool is_json(const trial *t)
{
    json_t *value = json_loadb(t->text, t->length, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);

    json_decref(value);
    return value != NULL;
}

static bool is_printable(const trial *t)
{
    for (size_t i = 0; i < t->length; i++)
        if ((unsigned char)t->text[i] < ' ' && t->text[i] != '\n')
            return false;
    return true;
}

bool reported(trial *t, fp_format format, fp_status status)
{
    if (status == FP_OK && format == FP_FORMAT_JSON)
        require(is_json(t), t, "a JSON report parses");
    if (status == FP_OK && format == FP_FORMAT_TEXT)
        require(is_printable(t), t, "a text report has no control character");
    return passed(t, status);
}

void save_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");

    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0) {
        perror(path);
        abort();
    }
}

fp_plan_options any_options(trial *t)
{
    static const char *const targets[] = {"ort", "ort", "cpu", "cpu", "onnx", "h100", "torch"};
    fp_plan_options options = {.size = sizeof options, .warnings = t->warnings};

    options.target = targets[roll(t, sizeof targets / sizeof *targets)];
    options.strategy = roll(t, 2) ? FP_SELECT_OPTIMAL : (fp_selection)roll(t, FP_SELECT_NONE + 1);
    options.flags = roll(t, 2) ? FP_PLAN_ALL_CANDIDATES : 0;
    if (strcmp(options.target, "ort") == 0 && roll(t, 2))
        options.flags |= FP_PLAN_GENERATE;
    return options;
}

/* False if the model has no such form. */
static bool write_and_read(trial *t, const fp_model *model, fp_model_format format)
{
    fp_write_options options = {sizeof options, format, .warnings = t->warnings};
    fp_status status = fp_model_write(model, &options, &t->sink, &t->error);
    fp_model *again = NULL;

    if (status == FP_OK)
        require(fp_model_open_bytes(t->text, t->length, NULL, &again, &t->error) == FP_OK, t,
                "a written model reads back");
    fp_model_free(again);
    return passed(t, status);
}

void plan_and_fuse(trial *t, const fp_model *model, const fp_plan_options *options)
{
    fp_format format = (fp_format)roll(t, FP_FORMAT_HTML + 1);
    fp_model *fused;
    fp_plan *plan;
    char node[16];

    if (!passed(t, fp_plan_create(model, options, &plan, &t->error)))
        return;
    reported(t, format, fp_plan_write(plan, format, &t->sink, &t->error));
    snprintf(node, sizeof node, "#%u", roll(t, 2U << roll(t, 5)));
    format = (fp_format)roll(t, FP_FORMAT_JSON + 1);
    reported(t, format,
             fp_plan_explain(plan, node, roll(t, 2) ? "#0" : NULL, format, &t->sink, &t->error));
    /* Generates the C, and does not compile it. */
    if (options->flags & FP_PLAN_GENERATE)
        passed(t, fp_plan_build_kernels(plan, NULL, NULL, &t->error));
    if (passed(t, fp_plan_apply(plan, &fused, &t->error))) {
        if (roll(t, 4) == 0 || !write_and_read(t, fused, FP_MODEL_ONNX))
            write_and_read(t, fused, FP_MODEL_TEXT);
        fp_model_free(fused);
    }
    fp_plan_free(plan);
}

void count_costs(trial *t, const fp_model *model, const fp_plan_options *options)
{
    fp_cost_options own = {sizeof own, options->target, .warnings = t->warnings,
                           .convention = (fp_convention)roll(t, FP_CONVENTION_ONNX + 1),
                           .profiles = options->profiles};
    fp_format format = (fp_format)roll(t, FP_FORMAT_CSV + 1);
    fp_costs *costs;

    if (!passed(t, fp_costs_create(model, &own, &costs, &t->error)))
        return;
    reported(t, format, fp_costs_write(costs, format, &t->sink, &t->error));
    fp_costs_free(costs);
}
