/* A target is data: a device's rates, and the fused kernels that exist on it. */
#ifndef FP_COST_TARGET_H
#define FP_COST_TARGET_H

#include "cost/device/device.h"

typedef struct fp_target fp_target;
typedef struct fp_refinement fp_refinement;

/* One entry of the target's "kernels": a named fused kind, or "generic". */
typedef struct {
    const char *kind;     /* in lower case */
    uint64_t dtypes;      /* bit i: it takes fp_dtype i (L14) */
    uint64_t max_nodes;   /* the most ops that one such kernel covers; 0 for no limit */
    uint64_t max_inputs;  /* the most tensors that it reads; 0 for no limit */
    uint64_t max_row;     /* the longest row that it reduces or normalises; 0 for no limit */
    double efficiency;    /* the share of the device's rates that it reaches */
    int64_t overhead_ns;  /* negative: the estimate's own */
    bool made_by_runtime; /* the runtime fuses it unasked, so it is part of the baseline */
    bool exclusive;       /* it is the only way to run its pattern as one kernel */
    bool is_generated;
} fp_kernel_spec;

/* The ways to write a fusion. Operators come first; a function is for what has none. */
typedef enum {
    FP_WRITES_STANDARD,  /* operators of the model's opset */
    FP_WRITES_MICROSOFT, /* ONNX Runtime's own as well */
    FP_WRITES_FUNCTION,  /* a local function of the original nodes */
    FP_WRITING_COUNT,
} fp_writing;

/* The device that its generated kernels run on. */
typedef enum { FP_GENERATES_CPU, FP_GENERATES_CUDA } fp_generator_kind;

/* ---- Loading. A target lives in `arena`, and never changes. ---------------------------------- */

#define FP_DEFAULT_TARGET "cpu"

/* A built-in target, whatever the case of its name, or else a JSON file. Text that is neither is
 * FP_ERR_ARGUMENT, a file that cannot be read FP_ERR_IO, and a bad one FP_ERR_FORMAT. */
fp_status fp_target_load(fp_arena *arena, const char *name_or_path, const fp_target **target,
                         fp_error *error);
/* `origin` is what errors call the text. */
fp_status fp_target_parse(fp_arena *arena, const char *json, size_t size, const char *origin,
                          const fp_target **target, fp_error *error);

/* The names of the built-in targets, from 0; then NULL. */
const char *fp_builtin_target_name(uint32_t index);

/* ---- Reading --------------------------------------------------------------------------------- */

const char *fp_target_name(const fp_target *target);
const char *fp_target_description(const fp_target *target);
/* What cost functions are bound to (cost/bindings.h). */
const char *fp_target_backend(const fp_target *target);
/* Whether it stands for no runtime, so that nobody would get the speed-up of its plans. */
bool fp_target_is_nominal(const fp_target *target);
/* Whether profiles correct its times (cost/profile/refine.h). */
bool fp_target_is_refined(const fp_target *target);
/* The text that it was read from, with escapes for what is not printable. */
const char *fp_target_json(const fp_target *target);
double fp_target_flops_per_ns(const fp_target *target);
double fp_target_bytes_per_ns(const fp_target *target);

uint32_t fp_target_spec_count(const fp_target *target);
const fp_kernel_spec *fp_target_spec_at(const fp_target *target, uint32_t index);
/* NULL when the target has no such kernel. */
const fp_kernel_spec *fp_target_spec(const fp_target *target, const char *kind);
/* The generated kernel of that kind, or NULL. With `kind` NULL, any. */
const fp_kernel_spec *fp_target_generated(const fp_target *target, const char *kind);
/* Whether this movement op takes no time there, as a transpose does in PyTorch. */
bool fp_target_is_free(const fp_target *target, fp_op op);
fp_generator_kind fp_target_generator(const fp_target *target);
bool fp_target_writes(const fp_target *target, fp_writing way);

/* NULL when the target has the plain formula alone. */
const fp_device_model *fp_target_device(const fp_target *target);
/* How its device runs the work. False when the plain formula times it. */
bool fp_target_dispatch(const fp_target *target, const fp_workload *work, fp_dispatch *dispatch);

/* The price of one launch; every time comes from here. `spec` is NULL for an unfused
 * node; its own overhead, else the target's, replaces the workload's. False on overflow. */
bool fp_target_time(const fp_target *target, const fp_kernel_spec *spec, const fp_workload *work,
                    fp_price *price);

/* 16 bytes that change whenever a price might: the target's content, and the cost model's version.
 */
const uint8_t *fp_target_digest(const fp_target *target);

#endif
