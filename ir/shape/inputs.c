/* Where inference starts. ONNX Runtime checks a tensor input's rank and its numbers, but not the
 * names of its sizes, nor the shapes in a sequence. */
#include "ir/shape/walk.h"

/* Leaves each name to the first axis that has it, and makes the other named sizes unknown. */
static fp_type checked_part(fp_site *s, const fp_type *declared, fp_pool *taken)
{
    fp_type type = *declared;
    int64_t number;

    if (type.container != FP_TENSOR)
        type.rank = FP_RANK_UNKNOWN;
    for (int i = 0; i < type.rank; i++) {
        fp_expr *size = &type.dims[i];

        if (fp_as_int(s->x, *size, &number))
            continue;
        if (fp_as_symbol(s->x, *size) == FP_NONE ||
            fp_pool_find(taken, size, sizeof *size) != FP_NONE)
            *size = FP_UNKNOWN;
        else
            fp_pool_intern(&s->walk->scratch, taken, size, sizeof *size);
    }
    return type;
}

void fp_start_from_inputs(fp_site *s)
{
    fp_graph *graph = s->graph;
    fp_pool taken = {0};

    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        fp_tensor *input = &graph->tensors.items[graph->inputs.items[i]];
        const fp_type *type = input->declared ? input->declared : &fp_unknown_type;

        if (!s->model->is_vouched_for) {
            fp_type part = checked_part(s, type, &taken);
            const fp_type *checked = fp_intern_type(s->model, &part);

            type = checked == type || fp_may_assume(s) ? type : checked;
        }
        input->type = fp_settle(s, type);
        fp_name_sizes(s, input, FP_SYMBOL_UNNAMED);
    }
}
