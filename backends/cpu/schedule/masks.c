/* Finds the mask that hides some of a matmul's columns, as a causal one does half of attention's
 * scores. Those columns may then be 0, since that changes no bit of what the mask leaves. */
#include <math.h>

#include "backends/cpu/schedule/scheduler.h"

/* What runtime/matrices.h allows for, between a product and its addend. */
enum { MOST_SCALE = 1024 };

/* The one load of that buffer among the values of the last search; or FP_NONE. */
static uint32_t only_load(const fp_scheduler *s, uint32_t buffer)
{
    uint32_t found = FP_NONE, count = 0;

    for (uint32_t i = 0; i < s->found.count; i++) {
        const fp_loop_value *value = &s->kernel->values.items[s->found.items[i]];

        if (value->form == FP_VALUE_LOAD && value->access.buffer == buffer) {
            found = s->found.items[i];
            count++;
        }
    }
    return count == 1 ? found : FP_NONE;
}

/* The map that is a value's one use; or FP_NONE. */
static uint32_t only_use(const fp_scheduler *s, fp_stores stores, uint32_t id)
{
    const fp_loop_value *values = s->kernel->values.items;
    uint32_t found = FP_NONE, count = 0;

    for (uint32_t i = 0; i < stores.count; i++)
        if (stores.items[i].value == id)
            return FP_NONE;
    for (uint32_t i = 0; i < s->found.count; i++) {
        for (int slot = 0; slot < 3; slot++) {
            if (values[s->found.items[i]].operands[slot] == id) {
                found = s->found.items[i];
                count++;
            }
        }
    }
    return count == 1 && values[found].form == FP_VALUE_MAP ? found : FP_NONE;
}

/* The one variable, the rows aside, that a position steps through by 1; or FP_NONE. */
static uint32_t column_of(const fp_kernel *k, const fp_affine *at)
{
    uint32_t found = FP_NONE;

    for (uint32_t i = 0; i < at->count; i++) {
        fp_stride stride = at->strides[i];
        uint32_t role = k->variables.items[stride.variable].role;

        if (role == FP_VARIABLE_OUTER || role == FP_VARIABLE_TILE)
            continue;
        if (found != FP_NONE || role != FP_VARIABLE_INNER || stride.step != FP_ONE)
            return FP_NONE;
        found = stride.variable;
    }
    return found;
}

/* The position of a row's last column, if the test is `column <= that`; or NULL. */
static const fp_affine *diagonal_of(const fp_kernel *k, uint32_t test, uint32_t row,
                                    uint32_t column)
{
    const fp_loop_value *values = k->values.items;

    if (values[test].form != FP_VALUE_MAP || values[test].how != FP_DO_LE)
        return NULL;

    const fp_loop_value *key = &values[values[test].operands[0]];
    const fp_loop_value *query = &values[values[test].operands[1]];

    return key->form == FP_VALUE_IOTA && key->uses == fp_only_variable(column) &&
                   key->access.at->first == FP_NOUGHT &&
                   fp_step_of(key->access.at, column) == FP_ONE && query->form == FP_VALUE_IOTA &&
                   query->uses == fp_only_variable(row) &&
                   fp_step_of(query->access.at, row) == FP_ONE
               ? query->access.at
               : NULL;
}

static bool is_row_of_addends(const fp_kernel *k, const fp_loop_value *value, uint32_t column)
{
    return value->form == FP_VALUE_LOAD && fp_is_plain(k, value->access) &&
           column_of(k, value->access.at) == column;
}

/* How much a map may enlarge the operand that is not `other`. */
static double scale_of(const fp_loop_value *map, const fp_loop_value *other, bool other_is_last)
{
    if (other->form != FP_VALUE_CONSTANT)
        return INFINITY;
    if (map->how == FP_DO_MUL)
        return fabs(other->number);
    return map->how == FP_DO_DIV && other_is_last && other->number != 0 ? 1 / fabs(other->number)
                                                                        : INFINITY;
}

fp_access fp_find_mask(fp_scheduler *s, fp_stores stores, const fp_block_matmul *matmul)
{
    const fp_kernel *k = s->kernel;
    const fp_loop_value *values = k->values.items;
    uint32_t score = fp_search_stores(s, stores) ? only_load(s, matmul->result) : FP_NONE;
    uint32_t column = score == FP_NONE ? FP_NONE : column_of(k, values[score].access.at);
    double scale = 1;

    if (column == FP_NONE || values[score].access.at->first != FP_NOUGHT ||
        k->variables.items[column].extent != matmul->width)
        return (fp_access){0};
    for (uint32_t use; (use = only_use(s, stores, score)) != FP_NONE; score = use) {
        const uint32_t *operands = values[use].operands;

        if (values[use].how == FP_DO_WHERE && operands[1] == score)
            return (fp_access){diagonal_of(k, operands[0], matmul->row_variable, column), FP_NONE};
        if (fp_primitives[values[use].how].operand_count != 2)
            break;

        const fp_loop_value *other = &values[operands[operands[0] == score]];

        if (values[use].how == FP_DO_ADD && scale <= MOST_SCALE &&
            is_row_of_addends(k, other, column))
            return other->access;

        double factor = scale_of(&values[use], other, operands[0] == score);

        scale *= factor < 1 ? 1 : factor;
    }
    return (fp_access){0};
}
