/* What `fuse` does for --kernels. */
#include "cli.h"

#include <string.h>
#include <sys/stat.h>

void name_source(const char *library, char source[PATH_MAX])
{
    size_t length = strlen(library);

    if (length > strlen(".so") && strcmp(library + length - strlen(".so"), ".so") == 0)
        length -= strlen(".so");
    snprintf(source, PATH_MAX, "%.*s.c", (int)length, library);
}

/* Gives the last part of the path, and the folder that holds it. NULL if there is no such folder.
 */
static const char *locate(const char *path, struct stat *folder)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char here[PATH_MAX];

    snprintf(here, sizeof here, "%.*s.", (int)(name - path), path);
    return stat(here, folder) == 0 ? name : NULL;
}

/* Neither file need exist yet. */
static bool is_same_place(const char *a, const char *b)
{
    struct stat first, second;
    const char *name = locate(a, &first), *other = locate(b, &second);

    return name && other && strcmp(name, other) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool is_a_model(const request *r, const char *path)
{
    return is_same_file(path, r->operands.items[0]) ||
           (r->output && (is_same_place(path, r->output) || is_same_file(path, r->output)));
}

fp_status check_kernel_options(const request *r, fp_error *error)
{
    bool keeps_source = r->given & TAKES(KEEP_SOURCE);
    char source[PATH_MAX];

    if (!r->kernels)
        return keeps_source ? fail(error, FP_ERR_ARGUMENT, "--keep-source needs --kernels LIB.so")
                            : FP_OK;
    name_source(r->kernels, source);
    if (is_a_model(r, r->kernels) || (keeps_source && is_a_model(r, source)))
        return fail(error, FP_ERR_ARGUMENT,
                    "--kernels %s would overwrite a model; give the library a name of its own",
                    r->kernels);
    return FP_OK;
}

/* As Python spells a path, where a byte that is not UTF-8 is a lone surrogate. */
static void print_string(const char *prefix, const char *text, FILE *out)
{
    fprintf(out, "\"%s", prefix);
    while (*text) {
        character next = character_at(text);

        if (next.is_printable)
            fprintf(out, "%s%.*s", strchr("\"\\", *text) ? "\\" : "", (int)next.length, text);
        else
            fprintf(out, "\\u%04x", next.code == WEOF ? 0xDC00U + (unsigned char)*text : next.code);
        text += next.length;
    }
    fputc('"', out);
}

void print_loading(const request *r, FILE *out)
{
    fputs("# To load the model with its kernels, in Python:\n"
          "import onnxruntime\n"
          "options = onnxruntime.SessionOptions()\n"
          "options.register_custom_ops_library(",
          out);
    /* Without a slash, the system would look among its own libraries. */
    print_string(strchr(r->kernels, '/') ? "" : "./", r->kernels, out);
    fputs(")\nsession = onnxruntime.InferenceSession(", out);
    print_string("", r->output, out);
    fputs(", options)\n", out);
}
