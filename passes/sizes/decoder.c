/* The lengths of a decoder with a KV cache depend on one another, though its graph seldom proves
 * it. Exporters name them much alike, so they are found by name. */
#include <string.h>

#include "passes/sizes/binder.h"

/* Each is FP_UNKNOWN until it is found. */
typedef struct {
    fp_expr past, fresh, total;
    fp_expr rows;    /* of a cache with heads: the past, where the file fixes that */
    bool is_decoder; /* and not some other model with a cache, such as one that streams sound */
} lengths;

static bool says(const char *name, const char *word)
{
    return strstr(name, word) != NULL;
}

static bool names_a_cache(const char *name)
{
    return says(name, "past") || says(name, "cache");
}

/* Takes a symbol of the input, unless it is the batch or belongs to an encoder. */
static void read_input(const fp_binder *b, const fp_tensor *input, lengths *found)
{
    const fp_type *type = input->declared ? input->declared : input->type;

    if (says(input->name, "encoder"))
        return;
    if (says(input->name, "past") && type->rank >= 4 && !fp_is_known(found->rows))
        found->rows = type->dims[type->rank - 2];
    for (int axis = 1; axis < type->rank; axis++) {
        fp_expr size = type->dims[axis], *role = &found->fresh;
        uint32_t symbol = fp_is_known(size) ? fp_as_symbol(b->model->exprs, size) : FP_NONE;

        if (symbol == FP_NONE)
            continue;

        const char *name = fp_symbol_at(b->model->exprs, symbol)->name;

        if (names_a_cache(input->name))
            role = &found->past;
        else if (says(input->name, "mask") || says(name, "total") || names_a_cache(name))
            role = &found->total;
        /* A mask's last axis is the total, and a cache's first free one the past. */
        if (!says(name, "batch") && (role == &found->total || !fp_is_known(*role)))
            *role = size;
        found->is_decoder |= says(input->name, "past") ||
                             (role == &found->fresh && fp_dtype_is_integral(type->dtype));
    }
}

void fp_assume_one_new_token(const fp_binder *b)
{
    fp_exprs *x = b->model->exprs;
    fp_subst *subst = &b->sizes->subst;
    const fp_graph *graph = b->model->graph;
    lengths found = {FP_UNKNOWN, FP_UNKNOWN, FP_UNKNOWN, FP_UNKNOWN, false};

    for (uint32_t i = 0; i < graph->inputs.count; i++)
        read_input(b, &graph->tensors.items[graph->inputs.items[i]], &found);
    if (!fp_is_known(found.past))
        found.past = found.rows;
    if (!found.is_decoder || !fp_is_known(found.past) || found.past == found.fresh)
        return;

    fp_expr fresh = fp_is_known(found.fresh) ? found.fresh : FP_SMALL(1);

    /* An equation that contradicts the given sizes, or an earlier one, changes nothing. */
    if (fp_is_known(found.total) && found.total != found.past && found.total != fresh)
        fp_subst_equate(x, subst, found.total, fp_add(x, found.past, fresh));
    fp_subst_equate(x, subst, fresh, FP_SMALL(1));
    fp_subst_equate(x, subst, found.past, FP_SMALL(FP_ASSUMED_SIZE));
}
