/* The rule for Einsum. */
#include <string.h>

#include "ir/equation.h"
#include "ir/shape/rule.h"

typedef struct {
    fp_expr sizes[FP_LABEL_COUNT];
    uint32_t uses[FP_LABEL_COUNT];
    fp_type ellipsis;
} index_table;

static void bind_operand(fp_site *s, index_table *table, const fp_einsum_term *indices,
                         uint32_t slot)
{
    const fp_type *type = fp_in(s, slot);
    bool has_ellipsis = indices->ellipsis != FP_NO_ELLIPSIS;
    bool ranked = fp_in_rank(s, slot, indices->count, has_ellipsis ? FP_MAX_RANK : indices->count);
    int spare = ranked ? type->rank - indices->count : FP_RANK_UNKNOWN;

    for (int i = 0; i < indices->count; i++) {
        unsigned char label = indices->labels[i];
        int axis = has_ellipsis && i >= indices->ellipsis ? i + spare : i;
        fp_expr size = ranked ? type->dims[axis] : FP_UNKNOWN;

        /* Runtimes let an index of size 1 broadcast, as NumPy does. */
        table->sizes[label] =
            table->uses[label]++ ? fp_broadcast_sizes(s, table->sizes[label], size) : size;
    }
    if (has_ellipsis) {
        fp_type skipped = fp_tensor_type(type->dtype, spare, type->dims + indices->ellipsis);

        fp_broadcast_into(s, &table->ellipsis, &skipped);
    }
}

/* Without an arrow: the ellipsis, then the indices that appear once, in order. */
static bool implied_output(const index_table *table, fp_einsum_term *output)
{
    *output = (fp_einsum_term){.ellipsis = 0};
    for (int label = 0; label < FP_LABEL_COUNT; label++) {
        if (table->uses[label] != 1)
            continue;
        if (output->count == FP_MAX_RANK)
            return false;
        output->labels[output->count++] = (unsigned char)label;
    }
    return true;
}

static void yield_output(fp_site *s, const index_table *table, const fp_einsum_term *output)
{
    fp_type result = {.dtype = fp_in(s, 0)->dtype};

    if (output->ellipsis != FP_NO_ELLIPSIS)
        result = fp_like(&table->ellipsis, result.dtype);
    for (int i = 0; i < output->count; i++) {
        unsigned char label = output->labels[i];

        if (table->uses[label] == 0)
            fp_misfit(s, "no operand has the index '%c'", label);
        fp_insert_dim(&result, i < output->ellipsis ? i : result.rank, table->sizes[label]);
    }
    fp_yield(s, 0, &result);
}

void fp_shape_einsum(fp_site *s)
{
    const char *equation = ((const fp_einsum_params *)s->node->params)->equation, *at = equation;
    index_table table = {0};
    fp_einsum_term indices;

    fp_yield_dtype(s, 0, fp_in(s, 0)->dtype);
    for (uint32_t i = 0; at && i < s->node->operand_count; i++) {
        at = i == 0 || *at == ',' ? fp_read_einsum_term(at + (i > 0), &indices) : NULL;
        if (at)
            bind_operand(s, &table, &indices, i);
    }
    if (at && !*at) {
        if (implied_output(&table, &indices))
            yield_output(s, &table, &indices);
        else
            fp_yield_too_many_axes(s);
        return;
    }
    at = at && strncmp(at, "->", 2) == 0 ? fp_read_einsum_term(at + 2, &indices) : NULL;
    if (at && !*at)
        yield_output(s, &table, &indices);
    else
        fp_misfit(s, "'%s' is not an equation for %u operands", equation, s->node->operand_count);
}
