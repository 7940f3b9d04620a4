/* Spells each op of a group out as arrays. */
#ifndef FP_CODEGEN_SPELL_SPELL_H
#define FP_CODEGEN_SPELL_SPELL_H

#include "codegen/array.h"
#include "codegen/group.h"

/* Gives each result its array. After an obstacle, `*culprit` is the node at fault. */
void fp_spell_group(fp_arrays *b, const fp_group *group, const fp_array **results,
                    uint32_t *culprit);

#endif
