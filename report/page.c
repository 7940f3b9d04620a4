#include "report/page.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED_DIMS = 8 };

fp_quantity fp_quantity_of(const fp_exprs *x, fp_expr count)
{
    uint64_t value;

    return fp_as_count(x, count, &value) ? FP_EXACTLY(value) : (fp_quantity){0};
}

fp_table fp_change_table(fp_stream *stream, const char *before)
{
    fp_table table = {stream, "lrrr"};

    FP_ROW(&table, "", before, "after", "change");
    return table;
}

void fp_add_change(fp_table *table, const char *label, fp_unit *unit, fp_quantity before,
                   fp_quantity after)
{
    fp_figure first = unit(before.value), second = unit(after.value);
    fp_figure change = fp_change(before.value, after.value);

    if (before.known || after.known)
        FP_ROW(table, label, before.known ? first.text : "unknown",
               after.known ? second.text : "unknown",
               before.known && after.known ? change.text : "");
}

bool fp_same_sizes(const fp_sizes *a, const fp_sizes *b)
{
    for (uint32_t i = 0; i < a->dims.count && i < b->dims.count; i++)
        if (a->dims.items[i].value != b->dims.items[i].value ||
            strcmp(a->dims.items[i].name, b->dims.items[i].name) != 0)
            return false;
    return a->dims.count == b->dims.count;
}

const char *fp_dims_phrase(fp_stream *stream, const fp_sizes *sizes, bool assumed)
{
    fp_text phrase = {.arena = &stream->scratch};
    uint32_t count = 0;

    for (uint32_t i = 0; i < sizes->dims.count; i++) {
        fp_bound_dim dim = sizes->dims.items[i];

        if (dim.assumed == assumed && count++ < MAX_LISTED_DIMS)
            fp_text_format(&phrase, "%s%s=%" PRIu64, count > 1 ? ", " : "", dim.name, dim.value);
    }
    if (count > MAX_LISTED_DIMS)
        fp_text_format(&phrase, " and %s more in the JSON",
                       fp_in_full(count - MAX_LISTED_DIMS).text);
    return fp_text_string(&phrase);
}

void fp_sizes_paragraph(fp_stream *stream, const fp_sizes *sizes)
{
    const char *given = fp_dims_phrase(stream, sizes, false);
    const char *assumed = fp_dims_phrase(stream, sizes, true);

    if (*assumed)
        fp_paragraph(stream, "Sizes: %s%sassumed %s (set them with --dim NAME=N)", given,
                     *given ? "; " : "", assumed);
    else if (*given)
        fp_paragraph(stream, "Sizes: %s", given);
}

const char *fp_model_title(const fp_model *model)
{
    return *model->name ? model->name : "The model";
}

static int compare_ranked(const void *left, const void *right)
{
    const fp_ranked *a = left, *b = right;

    if (a->weight != b->weight)
        return a->weight < b->weight ? 1 : -1;
    return (a->id > b->id) - (a->id < b->id);
}

void fp_rank(fp_ranked *items, size_t count)
{
    if (count > 1)
        qsort(items, count, sizeof *items, compare_ranked);
}
