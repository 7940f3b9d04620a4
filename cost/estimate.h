/* What a kernel costs: counts that hold on any device, and the time they take on one. */
#ifndef FP_COST_ESTIMATE_H
#define FP_COST_ESTIMATE_H

#include "ir/graph.h"

typedef enum {
    FP_COUNTED,
    FP_UNCOUNTED,  /* the op or a needed shape is unknown; not zero */
    FP_INFEASIBLE, /* this kernel cannot run this case */
} fp_cost_status;

/* A CostEstimate whose counts are expressions: constants once the sizes are bound. */
typedef struct {
    fp_expr flops, bytes_moved;
    uint32_t overhead_ns;
    fp_cost_status status;
    const char *reason; /* static text, unless counted */
} fp_formula;

static inline fp_formula fp_free_formula(void)
{
    return (fp_formula){.flops = FP_NOUGHT, .bytes_moved = FP_NOUGHT};
}

static inline fp_formula fp_uncounted(const char *reason)
{
    return (fp_formula){.status = FP_UNCOUNTED, .reason = reason};
}

static inline fp_formula fp_infeasible(const char *reason)
{
    return (fp_formula){.status = FP_INFEASIBLE, .reason = reason};
}

/* Where a time is from. A sum has the sources of all its terms, and an estimate has none. */
enum {
    FP_SOURCE_LOCAL = 1,
    FP_SOURCE_COMMUNITY = 2,
    FP_SOURCE_INTERPOLATED = 4, /* from cells of its kind at other sizes */
    FP_SOURCE_SCALED = 8,       /* an estimate, scaled by cells of other kinds */
};

/* A CostEstimate in numbers, with its time on a target. */
typedef struct {
    uint64_t flops, bytes_moved, overhead_ns;
    uint64_t time_ps;
    uint64_t correction_ps; /* what profiles added to the estimate, modulo 2^64 */
    uint64_t sources;
} fp_price;

static inline uint64_t fp_estimated_ps(const fp_price *price)
{
    return price->time_ps - price->correction_ps;
}

/* Adds `part` to `total`; false on overflow. */
static inline bool fp_price_add(fp_price *total, const fp_price *part)
{
    total->correction_ps += part->correction_ps;
    total->sources |= part->sources;
    return !__builtin_add_overflow(total->flops, part->flops, &total->flops) &&
           !__builtin_add_overflow(total->bytes_moved, part->bytes_moved, &total->bytes_moved) &&
           !__builtin_add_overflow(total->overhead_ns, part->overhead_ns, &total->overhead_ns) &&
           !__builtin_add_overflow(total->time_ps, part->time_ps, &total->time_ps);
}

/* What a node costs, with whatever its bodies run, whether or not the sizes are bound. The counts
 * are FP_UNKNOWN unless it is counted, and the `onnx` convention has only `flops`. */
typedef struct {
    fp_expr flops, bytes_moved, overhead_ns;
    fp_cost_status status;
    const char *reason; /* static text, unless counted */
    uint64_t time_ps;
    uint64_t correction_ps; /* as in a price, but 0 for a node with bodies */
    uint8_t sources;
    bool timed; /* else `time_ps` means nothing: a count is no number, or it is past 64 bits */
} fp_cost;

/* An operand or result as a cost function sees it. */
typedef struct {
    const fp_type *type; /* with bound sizes substituted; NULL when omitted */
    bool is_literal;     /* moves no bytes */
    bool is_input;       /* of the model */
} fp_operand_view;

/* One kernel: a node of a graph, or the fused node that a pattern proposes. */
typedef struct {
    fp_op op;
    const void *params; /* fp_view_formula takes NULL for the defaults */
    const fp_operand_view *inputs, *outputs;
    uint32_t input_count, output_count;
} fp_node_view;

#endif
