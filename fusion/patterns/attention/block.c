#include "fusion/patterns/attention/block.h"

#include <math.h>

enum { FRAME_RANK = 4 };

/* What the queries were reshaped from, when that only folded their heads into the batch. */
static const fp_type *unfolded_queries(const fp_match *m, uint32_t queries)
{
    const fp_node *scale = fp_made_by(m, queries, FP_OP_MUL);
    const fp_node *reshape =
        fp_made_by(m, scale ? scale->inputs[fp_scaled_slot(m, scale)] : queries, FP_OP_RESHAPE);

    if (!reshape || fp_check_keeps_matrices(m, reshape).reason != FP_ACCEPTED)
        return NULL;
    return fp_input(m->graph, reshape, 0)->type;
}

/* Of the shapes that the scores go through, the one that tells the most axes apart. */
static fp_type choose_frame(const fp_match *m, const fp_type *scores, const fp_score_steps *steps)
{
    const fp_type *finest = scores;
    const fp_type *queries = unfolded_queries(m, steps->product->inputs[0]);

    for (uint32_t i = 0; i < steps->count; i++) {
        const fp_type *type = fp_input(m->graph, steps->items[i].node, steps->items[i].slot)->type;

        finest = type->rank > finest->rank ? type : finest;
    }
    if (finest->rank < FRAME_RANK && queries && queries->rank == FRAME_RANK &&
        fp_proves_equal(fp_dims_product(m->x, queries, 0, FRAME_RANK - 2),
                        fp_dims_product(m->x, finest, 0, finest->rank - 2)))
        finest = queries;

    int rank = finest->rank > FRAME_RANK ? finest->rank : FRAME_RANK;
    fp_type frame = fp_tensor_type(scores->dtype, rank, NULL);

    for (int i = 1; i <= rank; i++)
        frame.dims[rank - i] = i <= finest->rank ? fp_dim(i <= 2 ? scores : finest, -i) : FP_ONE;
    return frame;
}

fp_refusal fp_read_block(fp_match *m, uint32_t scores, fp_attention_block *block)
{
    fp_score_steps steps = fp_find_score_steps(m, scores);

    if (!steps.product)
        return FP_IGNORE;
    for (uint32_t i = 0; i < steps.count; i++)
        fp_include_node(m, steps.items[i].node);
    fp_include_node(m, steps.product);
    FP_REQUIRE(fp_check_guarded_softmax(m));
    FP_REQUIRE(fp_read_product(m, steps.product, FP_RESULT, &block->product));
    block->scoring = fp_no_scoring();
    for (uint32_t i = 0; i < steps.count; i++)
        FP_REQUIRE(fp_read_score_step(m, steps.items[i], &block->scoring));
    block->frame = choose_frame(m, fp_tensor_at(m, scores)->type, &steps);
    return FP_ACCEPT;
}

static bool ends_with(const fp_type *frame, const fp_type *scores)
{
    for (int i = 1; i <= scores->rank; i++)
        if (fp_dim(frame, -i) != fp_dim(scores, -i))
            return false;
    return true;
}

static fp_refusal add_masks(fp_match *m, const fp_attention_block *block, fp_sketch *sketch)
{
    fp_attention_params *params = &sketch->params.attention_params;
    uint32_t count = block->scoring.mask_count;

    for (uint32_t i = 0; i < count; i++) {
        const fp_mask *mask = &block->scoring.masks[count - 1 - i];
        uint32_t slot = fp_mask_slot(sketch->op, i);
        fp_type regrouped;

        fp_set_operand(sketch, slot, mask->tensor);
        m->reals[i] = mask->value;
        m->ints[i] = mask->hides;
        params->mask_dtype = mask->scores->dtype;
        if (ends_with(&block->frame, mask->scores))
            continue;
        if (!fp_broadcast_in_frame(m, mask->tensor, mask->scores, &block->frame, &regrouped))
            return FP_REFUSE(MASK, mask->tensor, "does not line up with the batch and the heads");
        sketch->types[slot] = fp_intern_type(m->model, &regrouped);
    }
    params->mask_values = (fp_reals){m->reals, count};
    params->mask_hides = (fp_ints){m->ints, count};
    return FP_ACCEPT;
}

fp_refusal fp_sketch_block(fp_match *m, const fp_attention_block *block, fp_op op,
                           const fp_heads *heads, uint32_t count)
{
    fp_sketch *sketch = fp_sketch_node(m, op, NULL, 0);
    fp_attention_params *params = &sketch->params.attention_params;

    for (uint32_t slot = 0; slot < count; slot++) {
        fp_take_heads(m, &heads[slot]);
        fp_set_operand(sketch, slot, heads[slot].tensor);
        sketch->types[slot] = fp_intern_type(m->model, &heads[slot].type);
    }
    params->scale = block->scoring.scale * block->product.alpha * heads[0].scale * heads[1].scale;
    params->softcap = block->scoring.softcap;
    params->floor = block->scoring.floor;
    params->nan_guard = fp_has(m, FP_NANS);
    if (!isnormal(fp_dtype_round(FP_DTYPE_F32, params->scale)))
        return FP_REFUSE(NUMERICS, m->values[FP_SCORES], "has a scale that f32 cannot hold");
    return add_masks(m, block, sketch);
}
