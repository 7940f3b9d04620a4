/* Adding to a graph of a model. Names and labels are borrowed: they must live as long as the model.
 */
#ifndef FP_IR_BUILD_H
#define FP_IR_BUILD_H

#include "ir/model.h"

/* FP_ERR_LIMIT for a name of that length, or for a model with that many more nodes. */
fp_status fp_check_name(size_t length, fp_error *error);
fp_status fp_check_room(const fp_model *model, size_t nodes, fp_error *error);

/* `type` is what the model declares, or NULL. An input or overridable weight joins graph->inputs.
 */
fp_status fp_add_tensor(fp_model *model, fp_graph *graph, const char *name, fp_role role,
                        const fp_type *type, uint32_t *id);

/* Gives a stored tensor its payload, and decodes its values if it is small and they are at hand. */
fp_status fp_set_payload(fp_model *model, fp_tensor *tensor, fp_payload payload);

/* Nameless constants of rank 1, or of rank 0 when `scalar`. */
fp_status fp_add_int_literal(fp_model *model, fp_graph *graph, fp_ints values, bool scalar,
                             uint32_t *id);
fp_status fp_add_real_literal(fp_model *model, fp_graph *graph, fp_dtype dtype, fp_reals values,
                              bool scalar, uint32_t *id);

typedef struct {
    fp_op op;
    const char *name;   /* or NULL */
    const char *label;  /* NULL: the op's own name */
    const void *params; /* NULL: the defaults */
    fp_ids operands;
    fp_ids captured; /* a body's fp_capture.slot counts from the first operand */
    fp_ids outputs;  /* tensors of role FP_ROLE_RESULT that have no producer yet */
    fp_ids after;
    fp_graph *bodies[2];
    bool in_place;
} fp_node_spec;

/* The new node's id is graph->nodes.count - 1. An output that is already defined, or a wrong number
 * of operands, is FP_ERR_INVALID_GRAPH, and a node too many FP_ERR_LIMIT. On failure the graph is
 * unchanged. */
fp_status fp_add_node(fp_model *model, fp_graph *graph, const fp_node_spec *spec, fp_error *error);

#endif
