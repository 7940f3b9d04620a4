/* A program of the build. It prints the man page, from the tables behind --help. */
#include "cli.h"

static void print_roff(const char *text)
{
    for (; *text; text++) {
        if (*text == '\n')
            fputs("\n.br\n\\&", stdout);
        else if (*text == '-' || *text == '\\')
            fputs(*text == '-' ? "\\-" : "\\e", stdout);
        else if (*text == '`')
            fputs("\\(dq", stdout);
        else
            putchar(*text);
    }
}

static void print_line(const char *text)
{
    /* A line of roff that opens with a full stop or an apostrophe would be a request. */
    fputs("\\&", stdout);
    print_roff(text);
    putchar('\n');
}

static void print_term(const char *name, const char *rest)
{
    fputs(".TP\n\\fB", stdout);
    print_roff(name);
    fputs("\\fR ", stdout);
    print_line(rest);
}

static void print_option(option_id id)
{
    const option *o = &options[id];
    const char *separator = "Taken by ";

    print_term(names_of(o).text, o->value ? o->value : "");
    print_line(o->help);
    for (const command *c = commands; c->name; c++)
        if (c->takes >> id & 1) {
            printf("%s\\fB%s\\fR", separator, c->name);
            separator = ", ";
        }
    if (*separator == ',')
        puts(".");
}

int main(void)
{
    printf(".TH FUSEPLAN 1 \"\" \"fuseplan %s\" \"User Commands\"\n.ad l\n.nh\n", fp_version());
    puts(".SH NAME\n"
         "fuseplan \\- decide which operators of a tensor graph to fuse, by cost\n"
         ".SH SYNOPSIS\n"
         "\\fBfuseplan\\fR COMMAND [OPTIONS]\n.br\n"
         "\\fBfuseplan\\fR MODEL [OPTIONS]\n"
         ".SH DESCRIPTION\n"
         "fuseplan estimates the cost of every node of a model, picks the fusions that beat the\n"
         "sum of their parts, explains each choice, and writes the fused model.\n"
         "MODEL is an ONNX file or the text IR; \\- reads standard input.\n"
         "A model with no command is planned.\n"
         ".SH COMMANDS");
    for (const command *c = commands; c->name; c++) {
        print_term(c->name, c->operands);
        print_line(c->summary);
        puts(".br");
        print_line(c->details);
    }
    puts(".SH OPTIONS");
    for (int id = 0; id < OPTION_KINDS; id++)
        print_option((option_id)id);
    puts(".SH EXIT STATUS\n"
         "0 when done, 1 on failure or when \\fBverify\\fR finds a difference, 2 for wrong usage.\n"
         ".SH EXAMPLES\n.nf");
    print_line("fuseplan plan model.onnx --dim batch=8 -o plan.html");
    print_line("fuseplan fuse model.onnx --target ort -o fused.onnx");
    print_line("fuseplan verify model.onnx fused.onnx");
    puts(".fi");
    return fflush(stdout) == 0 && !ferror(stdout) ? EXIT_DONE : EXIT_FAILED;
}
