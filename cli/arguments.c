#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const option options[OPTION_KINDS] = {
#define OPTION(id, ...) {__VA_ARGS__},
#include "options.def"
#undef OPTION
};

const char *const devices[2] = {"cpu", "cuda"};

/* In the order of their enums. */
static const char *const formats[] = {"text", "json", "csv", "dot", "html"};
static const char *const model_formats[] = {"onnx", "text"};
static const char *const conventions[] = {"kernel", "onnx"};
static const char *const objectives[] = {"median", "p95"};
static const char *const strategies[] = {"optimal", "greedy", "all", "none"};

static int find_word(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(word, words[i]) == 0)
            return (int)i;
    return -1;
}

fp_status choose(const char *what, const char *word, const char *const *words, size_t count,
                 unsigned *choice, fp_error *error)
{
    const char *nearest = fp_nearest_name(word, words, count);
    int found = find_word(word, words, count);
    char all[64] = "";

    *choice = (unsigned)found;
    if (found >= 0)
        return FP_OK;
    if (nearest)
        return fail(error, FP_ERR_ARGUMENT, "%s cannot be '%s'; did you mean '%s'?", what, word,
                    nearest);
    for (size_t i = 0; i < count; i++)
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", i ? "|" : "", words[i]);
    return fail(error, FP_ERR_ARGUMENT, "%s cannot be '%s'; use %s", what, word, all);
}

static const char *input_path(const char *word)
{
    return strcmp(word, "-") == 0 ? "/dev/stdin" : word;
}

/* Reads digits that make a size, which is at most INT64_MAX, and the blanks around them. */
static bool read_number(const char **at, uint64_t *number)
{
    const char *first = *at + strspn(*at, " ");

    for (*number = 0, *at = first; **at >= '0' && **at <= '9'; ++*at) {
        uint64_t digit = (uint64_t)(**at - '0');

        if (*number > (INT64_MAX - digit) / 10)
            return false;
        *number = 10 * *number + digit;
    }

    bool found = *at > first;

    *at += strspn(*at, " ");
    return found;
}

/* A name may hold '=' itself. NULL when there is no name. */
static char *last_equals(char *binding)
{
    char *equals = strrchr(binding, '=');

    return equals == binding ? NULL : equals;
}

static fp_status set_range(request *r, char *binding, char *equals, fp_error *error)
{
    const char *at = equals + 1, *after_dots = strstr(at, "..") + 2;
    fp_dim_range range = {binding};

    if (!read_number(&at, &range.first) || at + 2 != after_dots ||
        !read_number(&after_dots, &range.last) || *after_dots || range.first > range.last)
        return fail(error, FP_ERR_ARGUMENT,
                    "--dim cannot be '%s'; a range rises, as in --dim sequence=1..4096", binding);
    if (r->range.name)
        return fail(error, FP_ERR_ARGUMENT, "only one --dim can be a range; give '%s' one number",
                    r->range.name);
    *equals = '\0';
    r->range = range;
    return FP_OK;
}

static fp_status set_budget(request *r, const char *value, fp_error *error)
{
    const char *at = value;
    uint64_t budget;

    if (!read_number(&at, &budget) || *at || budget == 0 || budget > UINT32_MAX)
        return fail(error, FP_ERR_ARGUMENT, "--budget cannot be '%s'; give a number from 1 to %u",
                    value, UINT32_MAX);
    r->budget = (uint32_t)budget;
    return FP_OK;
}

static fp_status set_number(option_id id, const char *value, uint64_t *number, fp_error *error)
{
    const char *at = value;

    if (!read_number(&at, number) || *at)
        return fail(error, FP_ERR_ARGUMENT, "%s cannot be '%s'; give a whole number below 2^63",
                    options[id].name, value);
    return FP_OK;
}

static fp_status set_real(option_id id, const char *value, const char *example, double *number,
                          fp_error *error)
{
    char *end;

    *number = strtod(value, &end);
    if (*end || !isfinite(*number) || *number < 0)
        return fail(error, FP_ERR_ARGUMENT, "%s cannot be '%s'; give a number from 0, such as %s",
                    options[id].name, value, example);
    return FP_OK;
}

static fp_status add_dim(request *r, char *binding, fp_error *error)
{
    char *equals = last_equals(binding);
    const char *at = equals ? equals + 1 : "";
    fp_dim_binding dim = {binding};

    if (equals && strstr(at, ".."))
        return set_range(r, binding, equals, error);
    if (!equals || !read_number(&at, &dim.value) || *at)
        return fail(
            error, FP_ERR_ARGUMENT,
            "--dim cannot be '%s'; give a name and a whole number below 2^63, as in --dim batch=8",
            binding);
    *equals = '\0';
    r->dims[r->sizes.dim_count++] = dim;
    return FP_OK;
}

static fp_status add_shape(request *r, char *binding, fp_error *error)
{
    char *equals = last_equals(binding);
    const char *at = equals ? equals + 1 : "";
    uint64_t *dims = r->numbers + r->number_count;
    size_t rank = 0;
    bool valid = equals != NULL;

    while (valid && *at)
        valid = (rank == 0 || strchr("xX,", *at++)) && read_number(&at, &dims[rank++]);
    if (!valid)
        return fail(error, FP_ERR_ARGUMENT,
                    "--shape cannot be '%s'; give an input and its sizes, as in --shape "
                    "image=1x3x224x224",
                    binding);
    *equals = '\0';
    r->number_count += rank;
    r->shapes[r->sizes.shape_count++] = (fp_shape_binding){binding, dims, rank};
    return FP_OK;
}

static fp_status set_option(request *r, option_id id, char *value, fp_error *error)
{
    switch (id) {
    case OPTION_TARGET:
        r->target = input_path(value);
        break;
    case OPTION_OUTPUT:
        r->output = strcmp(value, "-") == 0 ? NULL : value;
        break;
    case OPTION_DUMP_AFTER:
        if (r->passes.dump_after)
            return fail(error, FP_ERR_ARGUMENT,
                        "give --dump-after once, with commas between passes");
        r->passes.dump_after = value;
        break;
    case OPTION_CACHE:
        r->cache = value;
        break;
    case OPTION_PIN:
        r->pins.items[r->pins.count++] = value;
        break;
    case OPTION_BAN:
        r->bans.items[r->bans.count++] = value;
        break;
    case OPTION_INPUTS:
        r->inputs = value;
        break;
    case OPTION_SEED:
        return set_number(id, value, &r->seed, error);
    case OPTION_RUNS:
        return set_number(id, value, &r->runs, error);
    case OPTION_TOLERANCE:
        return set_real(id, value, "1e-3", &r->tolerance, error);
    case OPTION_SECONDS:
        return set_real(id, value, "60", &r->seconds, error);
    case OPTION_THREADS:
        return set_number(id, value, &r->threads, error);
    case OPTION_DEVICE:
        return choose(options[id].name, value, devices, COUNT_OF(devices), &r->device, error);
    case OPTION_PROFILE:
        r->profile_paths[r->profiles.count++] = input_path(value);
        break;
    case OPTION_HARDWARE:
        r->profiles.hardware = value;
        break;
    case OPTION_MODEL:
        r->model = input_path(value);
        break;
    case OPTION_OBJECTIVE:
        return choose(options[id].name, value, objectives, COUNT_OF(objectives),
                      &r->profiles.objective, error);
    case OPTION_BUDGET:
        return set_budget(r, value, error);
    case OPTION_STRATEGY:
        return choose(options[id].name, value, strategies, COUNT_OF(strategies), &r->strategy,
                      error);
    case OPTION_DIM:
        return add_dim(r, value, error);
    case OPTION_SHAPE:
        return add_shape(r, value, error);
    case OPTION_COUNT:
        return choose(options[id].name, value, conventions, COUNT_OF(conventions), &r->convention,
                      error);
    case OPTION_FORMAT:
        r->format_name = value;
        break;
    case OPTION_KERNELS:
        r->kernels = value;
        break;
    case OPTION_REPORT:
        r->report = value;
        break;
    case OPTION_WEIGHTS:
        r->weights = value;
        break;
    default:
        break;
    }
    return FP_OK;
}

static fp_status find_option(const char *word, option_id *id, fp_error *error)
{
    const char *names[OPTION_KINDS];

    for (*id = 0; *id < OPTION_KINDS; ++*id) {
        const option *o = &options[*id];

        if (strcmp(word, o->name) == 0 || (o->short_name && strcmp(word, o->short_name) == 0))
            return FP_OK;
        names[*id] = o->name + 2;
    }

    const char *nearest = fp_nearest_name(word + strspn(word, "-"), names, OPTION_KINDS);

    if (nearest)
        return fail(error, FP_ERR_ARGUMENT, "unknown option '%s'; did you mean '--%s'?", word,
                    nearest);
    return fail(error, FP_ERR_ARGUMENT, "unknown option '%s'; see `fuseplan --help`", word);
}

/* `calibrate` keeps no library, so there the word after --kernels is one only if it looks so. */
static bool lacks_library(const request *r, const char *word)
{
    const char *extension = word ? strrchr(word, '.') : NULL;

    return r->operands.count > 0 && strcmp(r->operands.items[0], "calibrate") == 0 &&
           (!extension || strcmp(extension, ".so") != 0);
}

/* Takes one argument, or two. */
static fp_status read_option(request *r, char ***next, fp_error *error)
{
    char *word = *(*next)++, *value = strchr(word, '=');
    option_id id;

    if (value)
        *value++ = '\0';
    if (find_option(word, &id, error) != FP_OK)
        return error->status;
    r->given |= 1U << id;
    if (id == OPTION_TIME_PASSES)
        r->passes.timed = print_pass_time;
    if (!options[id].value)
        return value ? fail(error, FP_ERR_ARGUMENT, "%s takes no value", word) : FP_OK;
    if (!value && id == OPTION_KERNELS && lacks_library(r, **next))
        return FP_OK;
    if (!value && **next && strncmp(**next, "--", 2) != 0)
        value = *(*next)++;
    if (!value || !*value)
        return fail(error, FP_ERR_ARGUMENT, "%s needs a value: %s %s", word, word,
                    options[id].value);
    return set_option(r, id, value, error);
}

static fp_status format_from_extension(request *r, fp_error *error)
{
    /* Text under one of these names would be taken for something else. */
    static const char *const misleading[] = {"htm", "svg", "png", "pdf", "xlsx", "onnx"};
    const char *dot = r->output ? strrchr(r->output, '.') : NULL;

    if (!dot)
        return FP_OK;
    if (find_word(dot + 1, misleading, COUNT_OF(misleading)) >= 0)
        return fail(error, FP_ERR_ARGUMENT,
                    "%s: no report is written as %s; end the name with .txt, .json or .csv, "
                    "or for a plan .dot or .html",
                    r->output, dot);

    int found = find_word(dot + 1, formats, COUNT_OF(formats));

    r->format = found < 0 ? FP_FORMAT_TEXT : (fp_format)found;
    return FP_OK;
}

static fp_status model_format_from_extension(request *r, fp_error *error)
{
    static const char *const of_text[] = {"fp", "fuseplan", "txt"};
    const char *dot = r->output ? strrchr(r->output, '.') : NULL;

    if (dot && find_word(dot + 1, of_text, COUNT_OF(of_text)) >= 0)
        r->model_format = FP_MODEL_TEXT;
    else if (dot && find_word(dot + 1, formats, COUNT_OF(formats)) >= 0)
        return fail(error, FP_ERR_ARGUMENT,
                    "%s: no model is written as %s; end the name with .onnx or .fp", r->output,
                    dot);
    return FP_OK;
}

fp_status choose_format(const command *c, request *r, fp_error *error)
{
    if (!r->format_name)
        return (c->writes_model ? model_format_from_extension : format_from_extension)(r, error);
    if (c->writes_model)
        return choose(options[OPTION_FORMAT].name, r->format_name, model_formats,
                      COUNT_OF(model_formats), &r->model_format, error);
    return choose(options[OPTION_FORMAT].name, r->format_name, formats, COUNT_OF(formats),
                  &r->format, error);
}

static bool make_room(request *r, int count, char **arguments)
{
    size_t room = (size_t)count + 1, characters = 1;

    for (int i = 0; i < count; i++)
        characters += strlen(arguments[i]);
    r->operands.items = calloc(room, sizeof *r->operands.items);
    r->pins.items = calloc(room, sizeof *r->pins.items);
    r->bans.items = calloc(room, sizeof *r->bans.items);
    r->profiles.paths = r->profile_paths = calloc(room, sizeof *r->profile_paths);
    r->sizes.dims = r->dims = calloc(room, sizeof *r->dims);
    r->sizes.shapes = r->shapes = calloc(room, sizeof *r->shapes);
    r->numbers = calloc(characters, sizeof *r->numbers);
    return r->operands.items && r->pins.items && r->bans.items && r->profile_paths && r->dims &&
           r->shapes && r->numbers;
}

fp_status parse_arguments(int count, char **arguments, request *r, fp_error *error)
{
    bool options_ended = false;

    *r = (request){.passes = {sizeof r->passes, .dump = stream_sink(stderr)}};
    if (!make_room(r, count, arguments))
        return fail(error, FP_ERR_NOMEM, "out of memory");
    for (char **next = arguments; *next;) {
        if (options_ended || **next != '-' || strcmp(*next, "-") == 0) {
            r->operands.items[r->operands.count++] = input_path(*next++);
        } else if (strcmp(*next, "--") == 0) {
            options_ended = true;
            next++;
        } else if (read_option(r, &next, error) != FP_OK) {
            return error->status;
        }
    }
    return FP_OK;
}

void free_request(request *r)
{
    free((void *)r->operands.items);
    free((void *)r->pins.items);
    free((void *)r->bans.items);
    free((void *)r->profile_paths);
    free(r->dims);
    free(r->shapes);
    free(r->numbers);
}
