#include "report/layout.h"

#include <string.h>

#include "base/quote.h"

enum { GAP = 2, NARROWEST = 16, MAX_FORMULA_LINES = 4 };

static const char *printable(fp_stream *stream, const char *string)
{
    fp_text text = {.arena = &stream->scratch};

    fp_text_add_printable(&text, string ? string : "");
    return fp_text_string(&text);
}

static bool starts_character(char byte)
{
    return (byte & 0xC0) != 0x80;
}

static size_t width_of(const char *text, size_t length)
{
    size_t width = 0;

    for (size_t i = 0; i < length; i++)
        width += starts_character(text[i]);
    return width;
}

/* The bytes of the first `width` characters. */
static size_t prefix_length(const char *text, size_t width)
{
    size_t length = 0;

    while (text[length] && (!starts_character(text[length]) || width-- > 0))
        length++;
    return length;
}

static void add_spaces(fp_text *out, size_t count)
{
    while (count-- > 0)
        fp_text_append(out, " ", 1);
}

/* ---- Tables ---------------------------------------------------------------------------------- */

void fp_table_add(fp_table *table, const char *const *cells)
{
    for (size_t i = 0; table->columns[i]; i++)
        (void)FP_PUSH(&table->stream->scratch, &table->cells, printable(table->stream, cells[i]));
}

static void measure(const fp_table *table, size_t count, size_t *widths)
{
    size_t total = 0;

    /* The heading comes last, to see which columns are empty without it. */
    for (size_t i = table->cells.count; i-- > 0;) {
        size_t width = width_of(table->cells.items[i], strlen(table->cells.items[i]));

        if (width > widths[i % count] && (i >= count || widths[i] > 0))
            widths[i % count] = width;
    }
    for (size_t c = 0; c < count; c++)
        total += widths[c] ? GAP + widths[c] : 0;
    while (total > FP_LINE_WIDTH) {
        size_t *widest = NULL;

        for (size_t c = 0; c < count; c++)
            if (strchr("em", table->columns[c]) && widths[c] > (widest ? *widest : NARROWEST))
                widest = &widths[c];
        if (!widest)
            return;
        --*widest;
        total--;
    }
}

static bool is_space(const char *at)
{
    return *at == ' ';
}

static bool starts_term(const char *at)
{
    return at[0] == ' ' && (at[1] == '+' || at[1] == '-');
}

/* The last seam within `length` bytes, or 0. */
static size_t last_seam(const char *text, size_t length, bool (*is_seam)(const char *at))
{
    while (length > 0 && !is_seam(text + length))
        length--;
    return length;
}

/* Ends after a whole term or word where there is one, so that no number is shown in part. */
static size_t add_start(fp_text *out, const char *cell, size_t room)
{
    size_t term = last_seam(cell, prefix_length(cell, room - 4), starts_term);
    size_t word = last_seam(cell, prefix_length(cell, room - 2), is_space);
    size_t length = term ? term + 3 : word ? word + 1 : prefix_length(cell, room - 1);

    fp_text_append(out, cell, length);
    fp_text_add(out, "…");
    return width_of(cell, length) + 1;
}

/* Returns the width taken. */
static size_t add_fitted(fp_text *out, const char *cell, size_t room, char kind)
{
    size_t width = width_of(cell, strlen(cell));

    if (width <= room) {
        fp_text_add(out, cell);
        return width;
    }
    if (kind == 'e')
        return add_start(out, cell, room);

    const char *end = cell + prefix_length(cell, width - room + 1), *slash = strchr(end, '/');

    /* Whole parts of a path read best, unless that leaves little. */
    if (slash && 2 * strlen(slash) > strlen(end))
        end = slash;
    fp_text_add(out, "…");
    fp_text_add(out, end);
    return width_of(end, strlen(end)) + 1;
}

static void print_row(const fp_table *table, const char *const *cells, const size_t *widths)
{
    fp_text *out = &table->stream->text;
    size_t owed = 0, start = out->length;

    for (size_t c = 0; table->columns[c]; c++) {
        if (widths[c] == 0)
            continue;
        owed += GAP + widths[c];
        if (!*cells[c])
            continue;

        size_t room = table->columns[c] == 'r' ? width_of(cells[c], strlen(cells[c])) : widths[c];

        add_spaces(out, owed - room);
        owed = room - add_fitted(out, cells[c], room, table->columns[c]);
    }
    fp_text_append(out, "\n", out->length > start);
    fp_stream_drain(table->stream);
}

void fp_table_print(const fp_table *table)
{
    size_t count = strlen(table->columns), widths[FP_MAX_COLUMNS] = {0};

    if (table->stream->scratch.failed || count == 0)
        return;
    measure(table, count, widths);
    for (size_t i = 0; i < table->cells.count; i += count)
        print_row(table, &table->cells.items[i], widths);
}

/* ---- Paragraphs ------------------------------------------------------------------------------ */

/* Where the line that starts at `text` ends: at the last `seam` that fits, else at the first. */
static size_t line_length(const char *text, size_t room, bool (*is_seam)(const char *at))
{
    size_t fits = prefix_length(text, room);
    size_t length = text[fits] ? last_seam(text, fits, is_seam) : fits;

    if (length == 0)
        for (length = fits; text[length] && !is_seam(text + length);)
            length++;
    return length;
}

void fp_paragraph(fp_stream *stream, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    const char *text = printable(stream, fp_arena_vformat(&stream->scratch, format, arguments));

    va_end(arguments);

    size_t hanging = strspn(text, " ") + GAP;

    for (size_t indent = 0; *text; indent = hanging) {
        size_t length =
            stream->unwrapped ? strlen(text) : line_length(text, FP_LINE_WIDTH - indent, is_space);

        add_spaces(&stream->text, indent);
        fp_text_append(&stream->text, text, length);
        fp_text_add(&stream->text, "\n");
        text += length + (text[length] == ' ');
    }
}

void fp_formula_paragraph(fp_stream *stream, const char *label, const char *expression)
{
    fp_text *out = &stream->text;
    size_t indent = strlen(label), room = FP_LINE_WIDTH - indent;

    fp_text_add(out, label);
    for (int line = 0; *expression; line++) {
        size_t length = line_length(expression, room, starts_term);

        add_spaces(out, line ? indent : 0);
        if (line == MAX_FORMULA_LINES || length > MAX_FORMULA_LINES * room) {
            fp_text_add(out, "… (--format json has all of it)\n");
            return;
        }
        fp_text_append(out, expression, length);
        fp_text_add(out, "\n");
        expression += length + (expression[length] == ' ');
    }
}
