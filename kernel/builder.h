/* What the rules that spell ops share. A rule returns the node's first result, or NULL for an op
 * that is not its own. */
#ifndef FP_KERNEL_BUILDER_H
#define FP_KERNEL_BUILDER_H

#include "kernel/build.h"

typedef struct {
    fp_arrays *b;
    const fp_group *group;
    const fp_node *node;
    fp_extents shape; /* of the node's first result */
    fp_pool tensors;  /* those that have an array, by its place in `arrays` */
    FP_VEC(const fp_array *) arrays;
} fp_speller;

static inline const fp_tensor *fp_operand_tensor(const fp_speller *s, uint32_t slot)
{
    return fp_input(s->group->graph, s->node, slot);
}

/* NULL when the operand is omitted. */
const fp_array *fp_optional_array(fp_speller *s, uint32_t slot);
const fp_array *fp_array_at(fp_speller *s, uint32_t slot);
/* Stretched to the result's shape. */
const fp_array *fp_stretched(fp_speller *s, uint32_t slot);
/* A vector that lies along `axis` of an array of that rank. */
const fp_array *fp_along_axis(fp_speller *s, const fp_array *vector, int axis, int rank);
/* An element of a small operand that describes the work; unknown unless it is known ahead. */
fp_expr fp_size_at(const fp_speller *s, uint32_t slot, uint32_t index);

const fp_array *fp_constant(fp_arrays *b, fp_lanes lanes, double number);
const fp_array *fp_scaled(fp_arrays *b, const fp_array *x, double factor);
const fp_array *fp_shifted(fp_arrays *b, const fp_array *x, double addend);
const fp_array *fp_inverse(fp_arrays *b, const fp_array *x);

/* Defines a result, unless the node omits it. The array takes the result's shape. */
void fp_spell_result(fp_speller *s, uint32_t slot, const fp_array *array);

/* activations.c */
const fp_array *fp_spell_activation(fp_speller *s);
/* attention.c */
const fp_array *fp_spell_attention(fp_speller *s);
/* elementwise.c */
const fp_array *fp_spell_elementwise(fp_speller *s);
/* moves.c */
const fp_array *fp_spell_move(fp_speller *s);
/* rows.c */
const fp_array *fp_spell_rows(fp_speller *s);
const fp_array *fp_softmax(fp_arrays *b, const fp_array *array, fp_axes axes, bool zero_if_masked);
const fp_array *fp_log_softmax(fp_arrays *b, const fp_array *array, fp_axes axes);
/* products.c */
const fp_array *fp_spell_product(fp_speller *s);
/* loss.c */
const fp_array *fp_spell_loss(fp_speller *s);

#endif
