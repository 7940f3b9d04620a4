#ifndef FP_IR_OP_H
#define FP_IR_OP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
#define FP_OP(id, ...) FP_OP_##id,
#include "ir/ops.def"
#undef FP_OP
    FP_OP_COUNT
} fp_op;

enum {
    FP_TRAIT_MAP = 1 << 0,        /* each output element from one element of each operand */
    FP_TRAIT_REDUCE = 1 << 1,     /* reduces the axes given as its second operand */
    FP_TRAIT_ROWS = 1 << 2,       /* maps whole rows to rows; its params start with `axis` */
    FP_TRAIT_MOVE = 1 << 3,       /* only computes where each element comes from */
    FP_TRAIT_VIEW = 1 << 4,       /* the same elements in the same order */
    FP_TRAIT_COMMUTES = 1 << 5,   /* its two operands may swap (L10) */
    FP_TRAIT_ACTIVATION = 1 << 6, /* may be a contraction's epilogue */
    FP_TRAIT_BODY = 1 << 7,       /* runs subgraphs */
    FP_TRAIT_EFFECT = 1 << 8,     /* two runs may differ: never folded, merged or copied (L17) */
    FP_TRAIT_UNMODELLED = 1 << 9, /* its params leave out attributes, so equal ones prove nothing */
};

#define FP_ANY_COUNT UINT32_MAX

typedef struct fp_schema fp_schema;

typedef struct {
    const char *name;
    uint32_t min_operands, max_operands, data_operands;
    uint32_t traits;
    const fp_schema *schema;
} fp_op_info;

extern const fp_op_info fp_ops[FP_OP_COUNT];

/* Whether it has any of the traits. */
static inline bool fp_op_is(fp_op op, uint32_t traits)
{
    return (fp_ops[op].traits & traits) != 0;
}

bool fp_op_parse(const char *name, size_t length, fp_op *op);

#endif
