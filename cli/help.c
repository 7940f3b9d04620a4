#include "cli.h"

enum { HELP_COLUMN = 28 };

static void print_entry(FILE *out, int written, const char *help)
{
    if (written + 2 > HELP_COLUMN) {
        fputc('\n', out);
        written = 0;
    }
    fprintf(out, "%*s", HELP_COLUMN - written, "");
    for (; *help; help++)
        fprintf(out, "%c%*s", *help, *help == '\n' ? HELP_COLUMN : 0, "");
    fputc('\n', out);
}

option_names names_of(const option *o)
{
    option_names names;

    snprintf(names.text, sizeof names.text, "%s%s%s", o->short_name ? o->short_name : "",
             o->short_name ? ", " : "", o->name);
    return names;
}

static void print_options(FILE *out, unsigned wanted)
{
    for (int id = 0; id < OPTION_KINDS; id++) {
        const option *o = &options[id];

        if (wanted >> id & 1)
            print_entry(out, fprintf(out, "  %s %s", names_of(o).text, o->value ? o->value : ""),
                        o->help);
    }
}

void print_help(const command *c, FILE *out)
{
    if (c) {
        fprintf(out, "Usage: fuseplan %s%s%s [OPTIONS]\n\n%s\n%s\n\nOptions:\n", c->name,
                *c->operands ? " " : "", c->operands, c->summary, c->details);
        print_options(out, c->takes | TAKES(HELP));
        return;
    }
    fprintf(out,
            "fuseplan decides which operators of a tensor graph to fuse, by cost.\n\n"
            "Usage: fuseplan COMMAND [OPTIONS]\n"
            "       fuseplan MODEL [OPTIONS]   means `fuseplan %s MODEL`\n\nCommands:\n",
            commands[0].name);
    for (c = commands; c->name; c++)
        print_entry(out, fprintf(out, "  %s %s", c->name, c->operands), c->summary);
    fputs("\nCommon options:\n", out);
    print_options(out, TAKES(TARGET) | TAKES(DIM) | TAKES(SHAPE) | TAKES(FORMAT) | TAKES(OUTPUT) |
                           TAKES(HELP) | TAKES(VERSION));
    fputs("\nMODEL is an ONNX file or the text IR; - reads standard input.\n"
          "`fuseplan COMMAND --help` lists a command's own options.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage.\n",
          out);
}
