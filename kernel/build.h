/* Spells each op of a group out as arrays. */
#ifndef FP_KERNEL_BUILD_H
#define FP_KERNEL_BUILD_H

#include "kernel/array.h"
#include "kernel/group.h"

/* Gives each result its array. After an obstacle, `*culprit` is the node at fault. */
void fp_spell_group(fp_arrays *b, const fp_group *group, const fp_array **results,
                    uint32_t *culprit);

#endif
