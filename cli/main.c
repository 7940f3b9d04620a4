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

static const char *nearest_command(const char *word)
{
    const char *nearest = NULL;

    for (const command *c = commands; c->name; c++)
        nearest = fp_nearest_name(word, (const char *[]){nearest ? nearest : "", c->name}, 2);
    return nearest;
}

/* `otherwise` says what the word is not, when no command is near it. */
static fp_status fail_command(const char *word, const char *otherwise, fp_error *error)
{
    const char *nearest = nearest_command(word);

    if (nearest)
        return fail(error, FP_ERR_ARGUMENT, "unknown command '%s'; did you mean '%s'?", word,
                    nearest);
    return fail(error, FP_ERR_ARGUMENT, "'%s' is %s; see `fuseplan --help`", word, otherwise);
}

static bool could_be_a_path(const char *word)
{
    return access(word, F_OK) == 0 || strpbrk(word, "./");
}

static bool is_any_of(const char *path, const char *const *others, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (others[i] && is_same_file(path, others[i]))
            return true;
    return false;
}

/* Only a fused model may replace the model that it was made from. */
static bool overwrites_an_input(const command *c, const request *r)
{
    const char *const named[] = {r->model, r->inputs, r->target,
                                 c->writes_model ? NULL : r->kernels};

    return is_any_of(r->output, named, COUNT_OF(named)) ||
           is_any_of(r->output, r->profiles.paths, r->profiles.count) ||
           (!c->writes_model && is_any_of(r->output, r->operands.items, r->operands.count));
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
        return fail(error, FP_ERR_ARGUMENT, "an argument is missing; use `fuseplan %s %s`%s",
                    c->name, c->operands,
                    strstr(c->operands, "NODE") ? ", with quotes around a '#ID'" : "");
    if (r->operands.count > c->max_operands)
        return fail(error, FP_ERR_ARGUMENT, "'%s' is one argument too many; use `fuseplan %s%s%s`",
                    r->operands.items[c->max_operands], c->name, *c->operands ? " " : "",
                    c->operands);
    if (r->output && overwrites_an_input(c, r))
        return fail(error, FP_ERR_ARGUMENT,
                    "%s: the output would overwrite its input; choose another name", r->output);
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

static fp_status run_help(const request *r, fp_error *error)
{
    const char *topic = r->operands.items[1];

    if (topic && !find_command(topic))
        return fail_command(topic, "no command", error);
    return print_about(topic ? find_command(topic) : NULL, true, error);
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
        return run_help(&r, error);
    if (r.given & (TAKES(HELP) | TAKES(VERSION)))
        return print_about(c, r.given & TAKES(HELP), error);
    if (c)
        r.operands = (word_list){r.operands.items + 1, r.operands.count - 1};
    else if (r.operands.count > 0 && !could_be_a_path(first))
        return fail_command(first, "neither a command nor a file", error);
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
