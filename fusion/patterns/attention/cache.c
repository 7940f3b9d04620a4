#include "fusion/patterns/attention/cache.h"

#include "fusion/patterns/attention/strides.h"

enum { KEY = 1, VALUE, BLOCK_TABLE = 3, PAST_KEY = 4 };
enum { BATCH, HEADS, POSITIONS, WIDTH, RANK };

static int axis_of(const fp_match *m, const fp_node *node)
{
    return fp_resolve_axis(((const fp_axis_params *)node->params)->axis,
                           fp_input(m->graph, node, 0)->type->rank);
}

fp_refusal fp_take_growing_cache(fp_match *m, fp_sketch *sketch)
{
    for (uint32_t slot = KEY; slot <= VALUE; slot++) {
        uint32_t present = sketch->operands[slot];
        const fp_node *concat = fp_made_by(m, present, FP_OP_CONCAT);

        if (!concat || concat->operand_count != 2 || axis_of(m, concat) != POSITIONS ||
            !fp_same_shape(sketch->types[slot], fp_tensor_at(m, present)->type) ||
            !fp_is_laid_out(m->x, sketch->types[slot], NULL))
            return FP_IGNORE;
        fp_include_node(m, concat);
        fp_keep(m, present);
        fp_set_operand(sketch, slot, concat->inputs[1]);
        fp_set_operand(sketch, PAST_KEY + slot - KEY, concat->inputs[0]);
    }
    return FP_ACCEPT;
}

/* That pool[table] is read as [batch, blocks * block size, heads, width]. */
static bool reads_whole_blocks(const fp_match *m, const fp_node *gather, const fp_type *seen)
{
    const fp_type *pool = fp_input(m->graph, gather, 0)->type;
    fp_expr blocks = fp_elements(m->x, fp_input(m->graph, gather, 1)->type);

    return pool->rank == RANK && axis_of(m, gather) == 0 &&
           !fp_output(m->graph, gather, 0)->type->has_strides && seen->rank == RANK &&
           fp_is_laid_out(m->x, seen, (int[]){BATCH, POSITIONS, HEADS, WIDTH}) &&
           seen->dims[HEADS] == pool->dims[2] && seen->dims[WIDTH] == pool->dims[3] &&
           fp_is_known(fp_exact_div(m->x, blocks, seen->dims[BATCH]));
}

fp_refusal fp_take_paged_cache(fp_match *m, fp_sketch *sketch)
{
    const fp_node *keys = fp_made_by(m, sketch->operands[KEY], FP_OP_INDEX_SELECT);
    const fp_node *values = fp_made_by(m, sketch->operands[VALUE], FP_OP_INDEX_SELECT);

    if (!keys || !values || fp_input(m->graph, keys, 1)->type->rank < 1 ||
        !reads_whole_blocks(m, keys, sketch->types[KEY]) ||
        !reads_whole_blocks(m, values, sketch->types[VALUE]))
        return FP_IGNORE;
    fp_include_node(m, keys);
    fp_include_node(m, values);
    if (keys->inputs[1] != values->inputs[1])
        return FP_REFUSE(OPERAND, values->inputs[1], "is not the block table of the keys");

    const fp_type *table = fp_input(m->graph, keys, 1)->type;
    fp_expr batch = sketch->types[KEY]->dims[BATCH];
    fp_type rows = fp_tensor_type(
        table->dtype, 2, (fp_expr[]){batch, fp_exact_div(m->x, fp_elements(m->x, table), batch)});

    fp_set_operand(sketch, KEY, keys->inputs[0]);
    fp_set_operand(sketch, VALUE, values->inputs[0]);
    fp_set_operand(sketch, BLOCK_TABLE, keys->inputs[1]);
    if (table->rank != 2 || table->dims[0] != batch) {
        if (table->has_strides)
            return FP_IGNORE;
        sketch->types[BLOCK_TABLE] = fp_intern_type(m->model, &rows);
    }
    return FP_ACCEPT;
}
