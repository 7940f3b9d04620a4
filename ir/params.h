/* Typed OpParams, and their schemas. */
#ifndef FP_IR_PARAMS_H
#define FP_IR_PARAMS_H

#include "ir/dtype.h"
#include "ir/op.h"

/* The domain of the calls that stand for fusions. Each body holds the fusion's original nodes. */
#define FP_FUSED_DOMAIN "fuseplan"
/* The same for fusions that a generated library runs. That library's hash follows. */
#define FP_GENERATED_DOMAIN "fuseplan.kernels."
enum { FP_FUSED_DOMAIN_VERSION = 1 };

/* An integer that was not given. */
#define FP_UNSET INT64_MIN

typedef struct {
    const int64_t *items;
    size_t count;
} fp_ints;

/* A list that was not given stands for its default. */
static inline int64_t fp_int_at(fp_ints list, int64_t index, int64_t fallback)
{
    return list.items && (uint64_t)index < list.count ? list.items[index] : fallback;
}

typedef struct {
    const double *items;
    size_t count;
} fp_reals;

/* The first value of each is its default; params.c has their words. */
typedef enum { FP_PAD_EXPLICIT, FP_PAD_SAME_UPPER, FP_PAD_SAME_LOWER, FP_PAD_VALID } fp_auto_pad;
typedef enum { FP_PAD_CONSTANT, FP_PAD_REFLECT, FP_PAD_EDGE, FP_PAD_WRAP } fp_pad_mode;
typedef enum { FP_LOSS_MEAN, FP_LOSS_SUM, FP_LOSS_NONE } fp_loss_reduction;
typedef enum { FP_RNN_FORWARD, FP_RNN_REVERSE, FP_RNN_BIDIRECTIONAL } fp_rnn_direction;
typedef enum { FP_SHIFT_LEFT, FP_SHIFT_RIGHT } fp_shift_direction;
typedef enum {
    FP_SCATTER_NONE,
    FP_SCATTER_ADD,
    FP_SCATTER_MUL,
    FP_SCATTER_MAX,
    FP_SCATTER_MIN,
    FP_SCATTER_MEAN,
} fp_scatter_reduction;

#define FP_PARAMS(name, fields)                                                                    \
    typedef struct {                                                                               \
        fields                                                                                     \
    } fp_##name##_params;
#define FP_INT(owner, field, fallback) int64_t field;
#define FP_REAL(owner, field, fallback) double field;
#define FP_FLAG(owner, field, fallback) bool field;
#define FP_INTS(owner, field) fp_ints field;
#define FP_REALS(owner, field) fp_reals field;
#define FP_STRING(owner, field) const char *field;
#define FP_TYPE(owner, field) fp_dtype field;
#define FP_KIND(owner, field) fp_op field;
#define FP_ENUM(owner, field, type) fp_##type field;
#include "ir/params.def"
#undef FP_PARAMS

/* Room for any op's params. */
typedef union {
#define FP_PARAMS(name, fields) fp_##name##_params name##_params;
#include "ir/params.def"
#undef FP_PARAMS
} fp_any_params;

#undef FP_INT
#undef FP_REAL
#undef FP_FLAG
#undef FP_INTS
#undef FP_REALS
#undef FP_STRING
#undef FP_TYPE
#undef FP_KIND
#undef FP_ENUM

typedef enum {
    FP_FIELD_INT,    /* int64_t */
    FP_FIELD_REAL,   /* double */
    FP_FIELD_FLAG,   /* bool */
    FP_FIELD_INTS,   /* fp_ints */
    FP_FIELD_REALS,  /* fp_reals */
    FP_FIELD_STRING, /* const char *, "" by default */
    FP_FIELD_DTYPE,  /* fp_dtype */
    FP_FIELD_OP,     /* fp_op */
    FP_FIELD_ENUM,   /* an int-sized enum that indexes `words` */
} fp_field_type;

typedef struct {
    const char *name;
    fp_field_type type;
    size_t offset;
    int64_t default_int; /* also of a flag */
    double default_real;
    const char *const *words; /* lower case; ends with NULL */
} fp_field;

struct fp_schema {
    const fp_field *fields;
    size_t field_count;
    size_t size;
};

extern const fp_schema fp_none_schema;
#define FP_PARAMS(name, fields) extern const fp_schema fp_##name##_schema;
#include "ir/params.def"
#undef FP_PARAMS

bool fp_is_generated_domain(const char *domain);
/* Either of ours. */
bool fp_is_fused_domain(const char *domain);

fp_any_params fp_default_params(fp_op op);

/* NULL when the op has no such field. */
const fp_field *fp_find_field(fp_op op, const char *name, size_t length);
bool fp_field_is_default(const fp_field *field, const void *params);
/* The index of a word of an enum field, ignoring case; -1 when it is none of them. */
int fp_field_word(const fp_field *field, const char *word, size_t length);

#define FP_FIELD_OF(type, field, params) (*(type *)((char *)(params) + (field)->offset))

#endif
