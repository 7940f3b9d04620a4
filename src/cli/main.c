#include "cli.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

static const command *find_command(const char *name)
{
    for (const command *c = commands; c->name; c++)
        if (strcmp(c->name, name) == 0)
            return c;
    return NULL;
}

/* Whether a first word that names no command can be taken for a model. */
static fp_status check_bare_model(const request *r, fp_error *error)
{
    const char *word = r->operands.items[0];

    if (access(word, F_OK) == 0 || strpbrk(word, "./"))
        return FP_OK;
    for (const command *c = commands; c->name; c++)
        if (fp_nearest_name(word, &c->name, 1))
            return fail(error, FP_ERR_ARGUMENT, "unknown command '%s'; did you mean '%s'?", word,
                        c->name);
    return fail(error, FP_ERR_ARGUMENT,
                "'%s' is neither a command nor a file; see `fuseplan --help`", word);
}

static fp_status check_usage(const command *c, const request *r, fp_error *error)
{
    for (int id = 0; id < OPTION_KINDS; id++)
        if ((r->given & ~c->takes) >> id & 1)
            return fail(error, FP_ERR_ARGUMENT, "`%s` does not take %s; see `fuseplan %s --help`",
                        c->name, options[id].name, c->name);
    if (r->range.name && c != &commands[0])
        return fail(error, FP_ERR_ARGUMENT, "only `%s` takes a range; give '%s' one number",
                    commands[0].name, r->range.name);
    if (r->operands.count < c->min_operands)
        return fail(error, FP_ERR_ARGUMENT, "an argument is missing; use `fuseplan %s %s`", c->name,
                    c->operands);
    if (r->operands.count > c->max_operands)
        return fail(error, FP_ERR_ARGUMENT, "'%s' is one argument too many; use `fuseplan %s%s%s`",
                    r->operands.items[c->max_operands], c->name, *c->operands ? " " : "",
                    c->operands);
    for (size_t i = 0; r->output && i <= r->profiles.count; i++) {
        const char *input = i < r->profiles.count ? r->profiles.paths[i] : r->model;

        if (input && is_same_file(r->output, input))
            return fail(error, FP_ERR_ARGUMENT,
                        "%s: the output would overwrite its input; choose another name", r->output);
    }
    for (size_t i = 0; r->output && !c->writes_model && i < r->operands.count; i++)
        if (is_same_file(r->output, r->operands.items[i]))
            return fail(error, FP_ERR_ARGUMENT,
                        "%s: the report would overwrite its input; choose another name", r->output);
    if (r->output && r->inputs && is_same_file(r->output, r->inputs))
        return fail(error, FP_ERR_ARGUMENT,
                    "%s: the report would overwrite --inputs; choose another name", r->output);
    return FP_OK;
}

static fp_status print_about(const command *c, bool wants_help, fp_error *error)
{
    if (wants_help)
        print_help(c, stdout);
    else
        printf("fuseplan %s\n", fp_version());
    return finish_stdout(FP_OK, error);
}

typedef struct {
    const command *c;
    const request *r;
} job;

static fp_status run_job(void *context, const fp_sink *sink, fp_error *error)
{
    const job *j = context;

    return j->c->run(j->r, sink, error);
}

static fp_status run(request r, fp_error *error)
{
    const char *first = r.operands.count ? r.operands.items[0] : "";
    const command *c = find_command(first);

    if (strcmp(first, "help") == 0)
        return print_about(r.operands.count > 1 ? find_command(r.operands.items[1]) : NULL, true,
                           error);
    if (r.given & (TAKES(HELP) | TAKES(VERSION)))
        return print_about(c, r.given & TAKES(HELP), error);
    if (c)
        r.operands = (word_list){r.operands.items + 1, r.operands.count - 1};
    else if (r.operands.count > 0 && check_bare_model(&r, error) != FP_OK)
        return error->status;
    c = c ? c : &commands[0];
    if (choose_format(c, &r, error) != FP_OK || check_usage(c, &r, error) != FP_OK)
        return error->status;
    if (!c->run)
        return run_in_python(c, &r, error);
    if (r.output && !c->writes_model)
        return fp_write_file(r.output, run_job, &(job){c, &r}, error);

    fp_sink sink = stream_sink(stdout);

    return finish_stdout(c->run(&r, &sink, error), error);
}

int main(int argc, char **argv)
{
    fp_error error = {0};
    request r;

    prepare_heap();
    if (argc < 2) {
        print_help(NULL, stderr);
        return EXIT_USAGE;
    }
    /* A limit on the size of files is then an error like a full disk. */
    signal(SIGXFSZ, SIG_IGN);

    fp_status status = parse_arguments(argc - 1, argv + 1, &r, &error);

    if (status == FP_OK)
        status = run(r, &error);
    free_request(&r);
    if (status == FP_OK)
        return EXIT_DONE;
    fprintf(stderr, "fuseplan: %s\n", error.message);
    return status == FP_ERR_ARGUMENT ? EXIT_USAGE : EXIT_FAILED;
}
