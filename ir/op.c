#include "ir/op.h"

#include "base/text.h"
#include "ir/params.h"

/* The short words of ops.def. */
#define ANY FP_ANY_COUNT
#define MAP FP_TRAIT_MAP
#define REDUCE FP_TRAIT_REDUCE
#define ROWS FP_TRAIT_ROWS
#define MOVE FP_TRAIT_MOVE
#define VIEW FP_TRAIT_VIEW
#define COMMUTES FP_TRAIT_COMMUTES
#define ACTIVATION FP_TRAIT_ACTIVATION
#define BODY FP_TRAIT_BODY
#define EFFECT FP_TRAIT_EFFECT
#define UNMODELLED FP_TRAIT_UNMODELLED

const fp_op_info fp_ops[FP_OP_COUNT] = {
#define FP_OP(id, name, fewest, most, data, params, shape, cost, traits)                           \
    {name, fewest, most, data, traits, &fp_##params##_schema},
#include "ir/ops.def"
#undef FP_OP
};

bool fp_op_parse(const char *name, size_t length, fp_op *op)
{
    for (int i = 0; i < FP_OP_COUNT; i++) {
        if (fp_same_word(name, length, fp_ops[i].name)) {
            *op = (fp_op)i;
            return true;
        }
    }
    return false;
}
