/* What a shape rule works with.
 *
 * A rule reads its operands and yields the types of its outputs. It must be safe on any node. What
 * it does not yield stays unknown, and a size that it leaves as FP_UNKNOWN is then taken from the
 * model's annotation or given a symbol. */
#ifndef FP_IR_SHAPE_RULE_H
#define FP_IR_SHAPE_RULE_H

#include "ir/model.h"
#include "ir/operand.h"

typedef struct fp_walk fp_walk;

/* The node being inferred. */
typedef struct fp_site fp_site;
struct fp_site {
    fp_model *model;
    fp_exprs *x;
    fp_graph *graph;
    const fp_node *node;

    fp_walk *walk;
    const fp_site *owner; /* the node whose body `graph` is, or NULL */
    /* The innermost body around it that may not run, or NULL: then what it requires is a fact. */
    const fp_graph *conditional;
    bool misfit;
};

#define FP_OP(id, name, fewest, most, data, params, rule, ...) void fp_shape_##rule(fp_site *s);
#include "ir/ops.def"
#undef FP_OP

/* ---- Operands -------------------------------------------------------------------------------- */

static inline bool fp_given(const fp_site *s, uint32_t slot)
{
    return fp_input(s->graph, s->node, slot) != NULL;
}

/* The unknown type when the operand is omitted. */
static inline const fp_type *fp_in(const fp_site *s, uint32_t slot)
{
    const fp_tensor *tensor = fp_input(s->graph, s->node, slot);

    return tensor ? tensor->type : &fp_unknown_type;
}

/* Gives output 0 the dtype of operand 0, in case the rule gets no further, and returns that
 * operand's type. NULL when its rank is unknown, or is below `min_rank`, which is a misfit. */
const fp_type *fp_first_operand(fp_site *s, int min_rank);

/* Whether the rank is known and within bounds. One that is out of bounds is a misfit. */
bool fp_in_rank(fp_site *s, uint32_t slot, int min_rank, int max_rank);

/* The number of elements: 0 when the operand is omitted, -1 unless it is a constant. */
int fp_in_count(const fp_site *s, uint32_t slot);
/* An element, if it is known to be a whole number; else FP_UNKNOWN. */
fp_expr fp_in_value(const fp_site *s, uint32_t slot, int index);
/* An element that is used as a size. One that is not known is read from `axis` of the annotation of
 * output 0, or else is a symbol for max(0, element) that all its uses share. */
enum { FP_NO_AXIS = FP_MAX_RANK };
fp_expr fp_in_size(fp_site *s, uint32_t slot, int index, int axis);
/* The type whose sizes an operand lists. */
fp_type fp_in_shape(fp_site *s, uint32_t slot, fp_dtype dtype);

/* FP_UNKNOWN unless every element is a known number. */
fp_expr fp_count_non_zero(fp_site *s, uint32_t slot);

/* The position of an axis, or -1. One that is out of a known range is a misfit. */
int fp_axis(fp_site *s, int64_t axis, int rank);
/* Positions of distinct axes. These return how many, or -1 when they are not known or not valid. */
int fp_axis_list(fp_site *s, fp_ints given, int rank, int axes[FP_MAX_RANK]);
int fp_in_axes(fp_site *s, uint32_t slot, int rank, int axes[FP_MAX_RANK]);
/* An omitted operand stands for the first `count` axes. */
int fp_in_axes_or_first(fp_site *s, uint32_t slot, int count, int rank, int axes[FP_MAX_RANK]);

/* ---- Sizes ----------------------------------------------------------------------------------- */

/* The node only runs if a = b: records that, and returns the size. `what` is a plural noun for the
 * warning when they cannot be equal. */
fp_expr fp_agree(fp_site *s, fp_expr a, fp_expr b, const char *what);

/* Whether the rule may go on with what is nearly always so. If not, it has to yield what holds on
 * every run, or nothing: see fp_proven. */
bool fp_may_assume(const fp_site *s);

/* Whether a proof has to allow for an empty tensor whose other sizes are not the expected ones.
 * That leaves little proven in a transformer, so it is only for a model that returns sizes. */
bool fp_counts_empty_shapes(const fp_site *s);

/* The size that two broadcast to. */
fp_expr fp_broadcast_sizes(fp_site *s, fp_expr a, fp_expr b);

/* The symbol for a size of an output that only running the node can tell. */
fp_expr fp_data_size(fp_site *s, uint32_t slot, int axis);
/* A size of output 0 as the model declares it, if that may be assumed; else FP_UNKNOWN. */
fp_expr fp_annotated_size(fp_site *s, int axis);
/* What an unknown size of output 0 will become: its annotation, or else that symbol. */
fp_expr fp_open_size(fp_site *s, int axis);

/* Proves a >= b, also from the knowledge that a tensor's sizes are not negative. */
bool fp_at_least(const fp_site *s, fp_expr a, fp_expr b);
/* Notes that `e` is not negative wherever this graph runs. */
void fp_note_size(fp_site *s, fp_expr e);
/* max(0, e) */
fp_expr fp_positive_part(const fp_site *s, fp_expr e);
/* 1 when a < b, else 0. */
fp_expr fp_less(const fp_site *s, fp_expr a, fp_expr b);
/* `a` when the condition is 1, `b` when it is 0. */
fp_expr fp_choose(fp_exprs *x, fp_expr condition, fp_expr a, fp_expr b);

/* ---- Types ----------------------------------------------------------------------------------- */

/* The same shape as a dense tensor of `dtype`. */
static inline fp_type fp_like(const fp_type *type, fp_dtype dtype)
{
    return fp_tensor_type(dtype, type->rank, type->dims);
}

static inline fp_dtype fp_dtype_or(fp_dtype dtype, fp_dtype fallback)
{
    return dtype == FP_DTYPE_UNKNOWN ? fallback : dtype;
}

/* An unknown rank stays unknown, and one that passes the limit becomes so. */
void fp_insert_dim(fp_type *type, int axis, fp_expr size);
void fp_append_dim(fp_type *type, fp_expr size);
void fp_remove_dim(fp_type *type, int axis);

fp_type fp_sequence_of(const fp_type *item, fp_expr length);

/* Broadcasts `other` into `type`. */
void fp_broadcast_into(fp_site *s, fp_type *type, const fp_type *other);

/* Start from the result's dtype and rank, and the axis. */
typedef struct {
    fp_type type;
    int axis;
    uint32_t count; /* of the parts so far */
    bool is_filled; /* one of them is sure to have elements */
} fp_concatenation;

void fp_concat_into(fp_site *s, fp_concatenation *whole, const fp_type *part);

/* Operand 0 convolved with `weights`, for a node that has window params. */
fp_type fp_convolved(fp_site *s, const fp_type *weights, fp_dtype dtype);
/* What a value has for certain when it has one of these types. */
fp_type fp_join(const fp_type *a, const fp_type *b);

/* ---- Results. Yielding to an omitted output does nothing. ------------------------------------ */

void fp_yield(fp_site *s, uint32_t slot, const fp_type *type);
/* Of unknown shape. */
void fp_yield_dtype(fp_site *s, uint32_t slot, fp_dtype dtype);
/* Output 0 would have the dtype of operand 0, and a rank past the limit. */
void fp_yield_too_many_axes(fp_site *s);
/* The type of an operand, made dense. */
void fp_yield_operand(fp_site *s, uint32_t slot, uint32_t operand);

/* Operand 0 times another, for a node that has matmul params. */
void fp_yield_product(fp_site *s, uint32_t right_slot, fp_dtype dtype);

/* fp_yield_dims(s, 0, FP_DTYPE_I64, rows, columns) */
#define fp_yield_dims(s, slot, element_type, ...)                                                  \
    fp_yield(s, slot,                                                                              \
             &(fp_type){.dtype = element_type,                                                     \
                        .rank = (int)FP_COUNT_OF(((fp_expr[]){__VA_ARGS__})),                      \
                        .dims = {__VA_ARGS__}})

/* The node cannot run on these operands: it gets a warning, and its outputs lose their shapes. */
void fp_misfit(fp_site *s, const char *format, ...) FP_PRINTF(2);

#endif
