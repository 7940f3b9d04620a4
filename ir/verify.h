#ifndef FP_IR_VERIFY_H
#define FP_IR_VERIFY_H

#include "ir/model.h"

/* Checks what every pass relies on, in a sorted graph and its bodies: ids in range, operand counts,
 * one definition for each value that is read, captures, and that `order` is topological. A failure
 * is FP_ERR_INVALID_GRAPH and names the node. */
fp_status fp_verify(const fp_model *model, fp_error *error);

#endif
