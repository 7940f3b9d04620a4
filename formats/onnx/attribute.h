/* A node's attributes, and how they become OpParams. */
#ifndef FP_FORMATS_ONNX_ATTRIBUTE_H
#define FP_FORMATS_ONNX_ATTRIBUTE_H

#include "formats/onnx/reader.h"

/* Adds an attribute to `list`. Inside a function, a reference stands for the call's attribute, or
 * for none when the call has none. */
fp_status fp_onnx_read_attribute(const onnx_scope *scope, fp_wire message, fp_arena *arena,
                                 onnx_attributes *list);

/* NULL when the node has none of that name. */
onnx_attribute *fp_onnx_find_attribute(const onnx_node *node, const char *name);
/* Marks it as accounted for. NULL also when it has another type. */
const onnx_attribute *fp_onnx_take(onnx_node *node, const char *name, onnx_attribute_type type);
int64_t fp_onnx_take_int(onnx_node *node, const char *name, int64_t fallback);
/* Accounts for an attribute that we cannot represent, if it has the value that changes nothing. */
void fp_onnx_take_if(onnx_node *node, const char *name, int neutral);

/* The numbers of an attribute, be it one or a list, in the node's scratch arena. */
fp_status fp_onnx_ints(onnx_node *node, const onnx_attribute *attribute, fp_ints *ints);
fp_status fp_onnx_reals(onnx_node *node, const onnx_attribute *attribute, fp_reals *reals);

/* Stores each attribute that is not yet taken as `rules` say: see operators.def. */
fp_status fp_onnx_fill_params(onnx_node *node, const char *rules);

/* Says why the node must be opaque, unless there is a reason already. */
fp_status fp_onnx_misfit(onnx_node *node, const char *format, ...) FP_PRINTF(2);

#endif
