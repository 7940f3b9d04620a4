/* The command line. It parses arguments and calls the public API; the library does the rest. */
#ifndef FP_CLI_CLI_H
#define FP_CLI_CLI_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <wchar.h>

#include "fuseplan.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

typedef enum {
#define OPTION(id, ...) OPTION_##id,
#include "options.def"
#undef OPTION
    OPTION_KINDS
} option_id;

#define TAKES(id) (1U << OPTION_##id)
_Static_assert(OPTION_KINDS <= 32, "a set of options is an unsigned");

typedef struct {
    const char *name, *short_name;
    const char *value; /* what help calls it; NULL for a switch */
    const char *help;
} option;

extern const option options[OPTION_KINDS];
extern const char *const devices[2];

typedef struct {
    const char **items;
    size_t count;
} word_list;

/* What the arguments ask for. Its strings are the arguments' own. */
typedef struct {
    word_list operands;
    unsigned given; /* a bit for each option */
    const char *target, *output, *cache, *weights, *inputs, *kernels, *report, *format_name;
    fp_format format;
    fp_model_format model_format;
    fp_convention convention;
    fp_selection strategy;
    uint32_t budget;
    uint64_t seed, runs, threads;
    double tolerance, seconds;
    unsigned device; /* one of `devices` */
    word_list pins, bans;
    fp_profile_choice profiles;
    const char *model;
    fp_size_options sizes;
    fp_pass_options passes;
    fp_dim_range range; /* if it has a name */

    /* Room for as many of each as the arguments could hold. */
    const char **profile_paths;
    fp_dim_binding *dims;
    fp_shape_binding *shapes;
    uint64_t *numbers;
    size_t number_count;
} request;

typedef struct {
    const char *name, *operands, *summary, *details;
    size_t min_operands, max_operands;
    /* NULL if the command needs a runtime, and so is the Python package's. */
    fp_status (*run)(const request *r, const fp_sink *sink, fp_error *error);
    unsigned takes;
    bool writes_model; /* and not a report; it then writes the output file itself */
} command;

/* ---- commands.c ------------------------------------------------------------------------------ */

/* The first is the default. Ends with one that has no name. */
extern const command commands[];

/* ---- kernels.c ------------------------------------------------------------------------------- */

/* LIB.so gives LIB.c. */
void name_source(const char *library, char source[PATH_MAX]);
/* Refuses --kernels and --keep-source where they would overwrite a model, or lead nowhere. */
fp_status check_kernel_options(const request *r, fp_error *error);
/* The lines of Python that load the output and its kernels. */
void print_loading(const request *r, FILE *out);

/* ---- profile.c ------------------------------------------------------------------------------- */

fp_status run_profile(const request *r, const fp_sink *sink, fp_error *error);

/* ---- arguments.c ----------------------------------------------------------------------------- */

/* Splits the arguments in place. Free the request also after a failure. */
fp_status parse_arguments(int count, char **arguments, request *r, fp_error *error);
void free_request(request *r);
/* From --format, or else from the name of the output file. */
fp_status choose_format(const command *c, request *r, fp_error *error);

/* Finds `word` among `words`, in any case. An error says that `what` cannot be that word. */
fp_status choose(const char *what, const char *word, const char *const *words, size_t count,
                 unsigned *choice, fp_error *error);

/* ---- heap.c ---------------------------------------------------------------------------------- */

/* Tunes the C library's allocator for one short run. Call it before anything allocates. */
void prepare_heap(void);

/* ---- help.c ---------------------------------------------------------------------------------- */

/* Such as "-o, --output". */
typedef struct {
    char text[32];
} option_names;

option_names names_of(const option *o);

/* Of one command, or with NULL of them all. */
void print_help(const command *c, FILE *out);

/* ---- printable.c ----------------------------------------------------------------------------- */

typedef struct {
    wint_t code; /* WEOF for a byte that is not UTF-8 */
    size_t length;
    bool is_printable; /* it neither controls a terminal nor turns text around */
} character;

character character_at(const char *text);

/* Fills `error` with one printable line, and returns `status`. */
fp_status fail(fp_error *error, fp_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* ---- output.c -------------------------------------------------------------------------------- */

fp_sink stream_sink(FILE *stream);
/* Prints each warning as a line of standard error. */
fp_sink warning_sink(void);
/* For fp_pass_options.timed. */
void print_pass_time(void *context, const char *pass, uint64_t nanoseconds);
/* Flushes, and returns a failure to write, or else `status`. */
fp_status finish_stdout(fp_status status, fp_error *error);
bool is_same_file(const char *a, const char *b);

/* ---- python.c -------------------------------------------------------------------------------- */

/* Replaces the process, and so returns only on failure. */
fp_status run_in_python(const command *c, const request *r, fp_error *error);

#endif
