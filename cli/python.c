/* Hands a command that needs a runtime to the Python package, as KEY=VALUE words that are already
 * checked. The other end is python/fuseplan/_commands.py, which never starts this tool. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INSTALL "run `pip install '.[verify]'` in fuseplan's source folder"

/* Before 3.11, Python ignores PYTHONSAFEPATH and puts the current directory on its path. */
static const char script[] =
    "import sys\n"
    "sys.path[:] = filter(None, sys.path)\n"
    "try:\n"
    "    from fuseplan._commands import main\n"
    "except ImportError:\n"
    "    sys.exit(\"fuseplan: this command needs the Python package, which %s cannot import; \"\n"
    "             \"" INSTALL ", or set FUSEPLAN_PYTHON\" % sys.executable)\n"
    "sys.exit(main(sys.argv[1:]))\n";

__attribute__((format(printf, 2, 3))) static void add_word(FILE *words, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vfprintf(words, format, arguments);
    va_end(arguments);
    fputc('\0', words);
}

static void add_sizes(FILE *words, const fp_size_options *sizes)
{
    for (size_t i = 0; i < sizes->dim_count; i++)
        add_word(words, "dim=%s=%" PRIu64, sizes->dims[i].name, sizes->dims[i].value);
    for (size_t i = 0; i < sizes->shape_count; i++) {
        fprintf(words, "shape=%s=", sizes->shapes[i].input);
        for (size_t axis = 0; axis < sizes->shapes[i].rank; axis++)
            fprintf(words, " %" PRIu64, sizes->shapes[i].dims[axis]);
        fputc('\0', words);
    }
}

static void add_request(FILE *words, const command *c, const request *r)
{
    add_word(words, "command=%s", c->name);
    add_word(words, "format=%s", r->format == FP_FORMAT_JSON ? "json" : "text");
    for (size_t i = 0; i < r->operands.count; i++)
        add_word(words, "operand=%s", r->operands.items[i]);
    add_sizes(words, &r->sizes);
    if (r->output)
        add_word(words, "output=%s", r->output);
    if (r->inputs)
        add_word(words, "inputs=%s", r->inputs);
    if (r->given & TAKES(KERNELS))
        add_word(words, "kernels=%s", r->kernels ? r->kernels : "");
    if (r->report)
        add_word(words, "report=%s", r->report);
    if (r->target)
        add_word(words, "target=%s", r->target);
    if (r->given & TAKES(DEVICE))
        add_word(words, "device=%s", devices[r->device]);
    if (r->given & TAKES(SECONDS))
        add_word(words, "seconds=%.17g", r->seconds);
    if (r->given & TAKES(THREADS))
        add_word(words, "threads=%" PRIu64, r->threads);
    if (r->given & TAKES(SEED))
        add_word(words, "seed=%" PRIu64, r->seed);
    if (r->given & TAKES(RUNS))
        add_word(words, "runs=%" PRIu64, r->runs);
    if (r->given & TAKES(TOLERANCE))
        add_word(words, "tolerance=%.17g", r->tolerance);
}

/* Returns only on failure. Each of the words ends with a NUL. */
static fp_status execute(char *words, size_t size, fp_error *error)
{
    char **arguments = calloc(size + 1, sizeof *arguments), **next = arguments;

    if (!arguments || setenv("PYTHONSAFEPATH", "1", 1) != 0) {
        free((void *)arguments);
        return fail(error, FP_ERR_NOMEM, "out of memory");
    }
    for (char *word = words; word < words + size; word += strlen(word) + 1)
        *next++ = word;
    execvp(words, arguments);
    fail(error, FP_ERR_IO,
         "this command needs Python, and %s cannot run: %s; install Python 3.11 or newer and "
         "%s, or set FUSEPLAN_PYTHON",
         words, strerror(errno), INSTALL);
    free((void *)arguments);
    return error->status;
}

fp_status run_in_python(const command *c, const request *r, fp_error *error)
{
    if (r->format > FP_FORMAT_JSON)
        return fail(error, FP_ERR_ARGUMENT, "this report has no such format; use text or json");
    if (r->model_format != FP_MODEL_ONNX)
        return fail(error, FP_ERR_ARGUMENT, "`%s` writes only ONNX; end the name with .onnx",
                    c->name);

    const char *python = getenv("FUSEPLAN_PYTHON");
    char *text = NULL;
    size_t size = 0;
    FILE *words = open_memstream(&text, &size);

    if (!words)
        return fail(error, FP_ERR_NOMEM, "out of memory");
    add_word(words, "%s", python && *python ? python : "python3");
    add_word(words, "-c");
    add_word(words, "%s", script);
    add_request(words, c, r);

    bool is_whole = !ferror(words);
    fp_status status = fclose(words) == 0 && is_whole ? execute(text, size, error)
                                                      : fail(error, FP_ERR_NOMEM, "out of memory");

    free(text);
    return status;
}
