/* What the reports for a person have in common. */
#ifndef FP_REPORT_PAGE_H
#define FP_REPORT_PAGE_H

#include "passes/sizes.h"
#include "report/layout.h"
#include "report/units.h"

typedef struct {
    uint64_t value;
    bool known;
} fp_quantity;

#define FP_EXACTLY(value) ((fp_quantity){value, true})

fp_quantity fp_quantity_of(const fp_exprs *x, fp_expr count);

/* A table of figures before and after, and how each changed. A row with no known figure is left
 * out. `before` heads the first column of figures. */
fp_table fp_change_table(fp_stream *stream, const char *before);
void fp_add_change(fp_table *table, const char *label, fp_unit *unit, fp_quantity before,
                   fp_quantity after);

bool fp_same_sizes(const fp_sizes *a, const fp_sizes *b);
/* "batch=1, sequence=128": those that were assumed, or the others. Lives in the stream. */
const char *fp_dims_phrase(fp_stream *stream, const fp_sizes *sizes, bool assumed);
/* Which sizes were given and which assumed; nothing if there are none. */
void fp_sizes_paragraph(fp_stream *stream, const fp_sizes *sizes);

/* What a report calls the model. */
const char *fp_model_title(const fp_model *model);

/* For sorting rows: the heaviest first, and equals by ascending id. */
typedef struct {
    uint64_t weight;
    uint32_t id;
} fp_ranked;

void fp_rank(fp_ranked *items, size_t count);

#endif
