/* fuseplan: decides which operators of a tensor graph to fuse, by cost.
 *
 * The library never prints, exits or aborts. A call that can fail returns an fp_status and, when
 * `error` is not NULL, describes the failure there. Separate models can be used from separate
 * threads. Ops, dtypes, types and params are strings, spelled as in the text IR.
 *
 * A struct that starts with `size` can gain fields in later versions. Zero it, then set `size` to
 * its sizeof. */
#ifndef FUSEPLAN_H
#define FUSEPLAN_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define FP_API __attribute__((visibility("default")))
#else
#define FP_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Of the library that is loaded, such as "0.1.0". */
FP_API const char *fp_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum fp_status {
    FP_OK = 0,
    FP_ERR_NOMEM = 1,         /* the allocator refused */
    FP_ERR_ARGUMENT = 2,      /* the call itself is wrong: an unknown name, a bad option */
    FP_ERR_IO = 3,            /* a file cannot be read or written */
    FP_ERR_FORMAT = 4,        /* the bytes are not what the format allows */
    FP_ERR_INVALID_GRAPH = 5, /* a cycle, an undefined value, a value defined twice */
    FP_ERR_SHAPE = 6,         /* sizes that cannot both hold */
    FP_ERR_OVERFLOW = 7,      /* a count does not fit 64 bits */
    FP_ERR_LIMIT = 8,         /* past one of docs/limits.md */
    FP_ERR_UNSUPPORTED = 9,   /* valid, but not something that this version handles */
    FP_ERR_EXTERNAL_DATA = 10,
    FP_ERR_ILLEGAL_FUSION = 11, /* pinned nodes cannot be one fusion */
    FP_ERR_INTERNAL = 12,
    FP_ERR_TOO_LARGE = 13, /* an ONNX model of 2 GiB or more cannot be one piece */
    FP_ERR_COMPILER = 14,  /* the C compiler or NVRTC is missing, failed or was stopped */
    FP_ERR_DEVICE = 15     /* the GPU or its driver is missing, too old, or failed */
} fp_status;

/* Owned by the caller, so that reporting a failure never allocates. */
typedef struct fp_error {
    fp_status status;
    char message[508]; /* one line */
} fp_error;

/* The one of `names` that a mistyped `word` was probably meant to be, or NULL. */
FP_API const char *fp_nearest_name(const char *word, const char *const *names, size_t count);

/* ---- Memory ---------------------------------------------------------------------------------- */

/* `resize` behaves as realloc, and frees `block` when `size` is 0. Where a call takes no
 * allocator, or NULL, it uses the C library's. */
typedef struct fp_allocator {
    void *(*resize)(void *context, void *block, size_t size);
    void *context;
} fp_allocator;

/* ---- Output ---------------------------------------------------------------------------------- */

/* Takes text in pieces. `write` returns 0, or else an errno value: the call then writes no more,
 * and fails with FP_ERR_IO. */
typedef struct fp_sink {
    int (*write)(void *context, const char *bytes, size_t size);
    void *context;
} fp_sink;

typedef fp_status fp_producer(void *context, const fp_sink *sink, fp_error *error);

/* Calls `produce` with a sink for a file, which appears whole or not at all: after any failure, or
 * a kill, an old file at `path` is as it was. A pipe or a device is written as it is. */
FP_API fp_status fp_write_file(const char *path, fp_producer *produce, void *context,
                               fp_error *error);

/* Reports are UTF-8, and the same input gives the same bytes. Asking a report for a format that it
 * lacks is FP_ERR_ARGUMENT. */
typedef enum fp_format {
    FP_FORMAT_TEXT = 0,
    FP_FORMAT_JSON = 1,
    FP_FORMAT_CSV = 2,
    FP_FORMAT_DOT = 3,  /* of a plan only: its graph, for Graphviz */
    FP_FORMAT_HTML = 4, /* of a plan only: one page that needs no other file */
} fp_format;

/* ---- Models ---------------------------------------------------------------------------------- */

/* A graph with its shapes inferred. No call changes it, so threads may share it, if its allocator
 * is thread-safe. Whatever is made from a model uses its allocator and keeps it alive, so handles
 * can be freed in any order; freeing NULL does nothing. */
typedef struct fp_model fp_model;

/* Reads an ONNX file or the text IR, told apart by content, in time linear in the graph: weights
 * are mapped and not touched. Fails with FP_ERR_IO, FP_ERR_FORMAT, FP_ERR_INVALID_GRAPH,
 * FP_ERR_OVERFLOW, FP_ERR_LIMIT or FP_ERR_UNSUPPORTED, and then sets `*model` to NULL. */
FP_API fp_status fp_model_open(const char *path, const fp_allocator *allocator, fp_model **model,
                               fp_error *error);

/* The same from memory, which is borrowed until the model and all that was made from it are freed.
 */
FP_API fp_status fp_model_open_bytes(const void *bytes, size_t size, const fp_allocator *allocator,
                                     fp_model **model, fp_error *error);

FP_API void fp_model_free(fp_model *model);

/* ---- Building a model ------------------------------------------------------------------------ */

/* Collects values, nodes and outputs, in any order. Each call takes time linear in its arguments,
 * and copies them, apart from `bytes`. A call that fails adds nothing, and the builder can go on;
 * but after FP_ERR_NOMEM it can only be freed. One builder is for one thread at a time. */
typedef struct fp_builder fp_builder;

/* A builder numbers its values from 0. */
typedef uint32_t fp_value;
#define FP_NO_VALUE UINT32_MAX /* an omitted operand or result */

typedef enum fp_value_kind {
    FP_VALUE_RESULT = 0, /* of the one node that lists it among its results */
    FP_VALUE_INPUT = 1,
    FP_VALUE_WEIGHT = 2,     /* constant while the model runs */
    FP_VALUE_LITERAL = 3,    /* an attribute in operand position, such as axes: it moves no bytes */
    FP_VALUE_KEPT_INPUT = 4, /* one that outlives the run, so a plan's peak memory leaves it out */
    FP_VALUE_CHANGED_INPUT = 5 /* a kept one that gets a new value; see fp_fusion.overwritable */
} fp_value_kind;

typedef struct fp_value_spec {
    size_t size;
    fp_value_kind kind;
    const char *name; /* unique, or NULL; a literal has none */
    /* Such as "f32[batch, 8]" or "f16[4, n] strides[1, 4]". A name in it is a symbolic size. It may
     * be NULL for an input or a result; of a result, it fills what inference cannot. */
    const char *type;
    /* The elements, of which a literal has one form or the other, and a weight at most one. */
    const char *values; /* such as "0.5" or "[batch, -1]" */
    const void *bytes;  /* dense and little-endian; borrowed as by fp_model_open_bytes */
    size_t byte_count;
} fp_value_spec;

#define FP_IN_PLACE 1U /* the node overwrites its first operand */

typedef struct fp_op_spec {
    size_t size;
    uint64_t id;        /* the framework's own: any number that no other node has */
    const char *op;     /* such as "matmul"; "opaque" for one that fuseplan does not know */
    const char *params; /* such as "axis=-1, epsilon=1e-6"; NULL for the defaults */
    const fp_value *operands;
    size_t operand_count;
    const fp_value *results;
    size_t result_count;
    const uint64_t *after; /* the ids of nodes that must run first although no value links them */
    size_t after_count;
    const char *name;   /* for reports, pins and bans; NULL: its first result's */
    const char *label;  /* what reports call the op; or NULL */
    uint64_t flags;     /* FP_IN_PLACE, or 0 */
    const char *remark; /* a sentence of the framework's about it, which reports repeat; or NULL */
} fp_op_spec;

/* On failure `*builder` is NULL. */
FP_API fp_status fp_builder_create(const fp_allocator *allocator, fp_builder **builder,
                                   fp_error *error);
/* A string that does not parse is FP_ERR_FORMAT, and a name that is taken FP_ERR_INVALID_GRAPH. On
 * failure `*value` is FP_NO_VALUE. */
FP_API fp_status fp_builder_add_value(fp_builder *builder, const fp_value_spec *spec,
                                      fp_value *value, fp_error *error);
/* Adds a node. A string that does not parse is FP_ERR_FORMAT. An id or a result that is taken, or a
 * wrong number of operands, is FP_ERR_INVALID_GRAPH; an op with a body is FP_ERR_UNSUPPORTED. */
FP_API fp_status fp_builder_add_op(fp_builder *builder, const fp_op_spec *spec, fp_error *error);
FP_API fp_status fp_builder_add_output(fp_builder *builder, fp_value value, fp_error *error);
/* Sorts and verifies the graph and infers its shapes, in linear time. A cycle, or a value or a node
 * that is used and never made, is FP_ERR_INVALID_GRAPH. On failure `*model` is NULL; after a
 * success the builder can only be freed. */
FP_API fp_status fp_builder_finish(fp_builder *builder, fp_model **model, fp_error *error);
FP_API void fp_builder_free(fp_builder *builder);

/* ---- Targets --------------------------------------------------------------------------------- */

/* A target is given as a built-in name, as the path of a JSON file, or as JSON text, which starts
 * with `{`. */

/* Lists the built-in targets, as text or JSON. */
FP_API fp_status fp_write_targets(fp_format format, const fp_allocator *allocator,
                                  const fp_sink *sink, fp_error *error);

/* Checks one target, and writes its JSON. */
FP_API fp_status fp_write_target(const char *target, const fp_allocator *allocator,
                                 const fp_sink *sink, fp_error *error);

/* ---- Sizes ----------------------------------------------------------------------------------- */

/* A number for one symbolic size, by the model's name for it or by its identifier in reports. */
typedef struct fp_dim_binding {
    const char *name;
    uint64_t value;
} fp_dim_binding;

/* The whole shape of one input. */
typedef struct fp_shape_binding {
    const char *input;
    const uint64_t *dims;
    size_t rank;
} fp_shape_binding;

/* Zero binds nothing. */
typedef struct fp_size_options {
    const fp_dim_binding *dims;
    size_t dim_count;
    const fp_shape_binding *shapes;
    size_t shape_count;
} fp_size_options;

/* ---- A framework's own costs and kinds ------------------------------------------------------- */

#define FP_SIZE_VARIES (-1) /* a size or a rank that is symbolic or unknown */

typedef struct fp_tensor_info {
    const char *dtype; /* such as "f32"; NULL when the operand or result is omitted */
    int64_t rank;
    const int64_t *dims;
    const int64_t *strides; /* in elements; NULL when it is dense and row-major */
    const double *constant; /* for a guard, if every element is one known number; else NULL */
} fp_tensor_info;

/* One kernel as a callback sees it. Nothing in it outlasts the call. */
typedef struct fp_kernel_info {
    size_t size;
    const char *kind;
    const char *params; /* those that differ from their defaults, such as "trans_b=true" */
    const fp_tensor_info *operands;
    size_t operand_count;
    const fp_tensor_info *results;
    size_t result_count;
} fp_kernel_info;

typedef struct fp_estimate {
    uint64_t flops, bytes, overhead_ns;
} fp_estimate;

/* Callbacks return NULL, or else why the kernel cannot run this case, in words that are copied.
 * They run in the calling thread, and must be pure, since answers are remembered. */

/* `estimate` arrives as fuseplan's own, or zero if it has none. Every size is a number: while one
 * is symbolic, which only fp_costs_create allows, the node is uncounted and this is not called. */
typedef const char *fp_cost_callback(void *context, const fp_kernel_info *kernel,
                                     fp_estimate *estimate);
/* A fusion has to be legal at every size, so a guard sees FP_SIZE_VARIES for each symbolic one. */
typedef const char *fp_guard_callback(void *context, const fp_kernel_info *kernel);

/* A call copies what it needs of a registry, which can then change or be freed; each `context` must
 * last as long as the plans made with it. Threads may share a registry that none of them changes.
 * A call that fails adds nothing. */
typedef struct fp_registry fp_registry;

/* On failure `*registry` is NULL. */
FP_API fp_status fp_registry_create(const fp_allocator *allocator, fp_registry **registry,
                                    fp_error *error);
/* Adds a fused kind, which is planned on the targets that list `name` among their kernels.
 * `pattern` is a small graph in the text IR: its inputs and weights are the kernel's operands, and
 * its outputs the results. `guard` may be NULL. Text that is no pattern fails as a model does, or
 * with FP_ERR_ARGUMENT, as does a name that an op or a kind has. */
FP_API fp_status fp_registry_add_kind(fp_registry *registry, const char *name, const char *pattern,
                                      fp_guard_callback *guard, void *context, fp_error *error);
/* Prices `kind`, an op or a kind that was added, on the targets of that `backend` and for kernels
 * whose first operand has that `dtype`. NULL for either means any. A dtype's own function wins,
 * then a backend's own, then the latest. A kind that has none is priced as the group of its
 * members. An unknown kind or dtype is FP_ERR_ARGUMENT. */
FP_API fp_status fp_registry_bind_cost(fp_registry *registry, const char *kind, const char *backend,
                                       const char *dtype, fp_cost_callback *function, void *context,
                                       fp_error *error);
FP_API void fp_registry_free(fp_registry *registry);

/* ---- Passes ---------------------------------------------------------------------------------- */

/* Watches the passes: "shapes", "sizes", "canonicalise", "annotate", "enumerate", "select", with
 * FP_PLAN_GENERATE "kernels", and in fp_plan_apply "rewrite". Later versions may have others. The
 * contexts must last as long as a plan made with them. */
typedef struct fp_pass_options {
    size_t size;
    /* Called after each pass, unless NULL. "shapes" ran when the model was made. */
    void (*timed)(void *context, const char *pass, uint64_t nanoseconds);
    void *context;
    const char *dump_after; /* passes with commas between, or "all"; or NULL */
    fp_sink dump;           /* takes the graph after each of those, in the text IR */
} fp_pass_options;

/* ---- Measured times -------------------------------------------------------------------------- */

typedef enum fp_objective {
    FP_OBJECTIVE_MEDIAN = 0,
    FP_OBJECTIVE_P95 = 1 /* plans for tail latency */
} fp_objective;

#define FP_ANY_HARDWARE "any"

/* Profiles that correct a target's times: local ones before community ones, and among those the
 * last. Zero uses none. One from other hardware or another backend is FP_ERR_UNSUPPORTED. */
typedef struct fp_profile_choice {
    fp_objective objective;
    const char *const *paths;
    size_t count;
    /* Words of the device's name, such as "H100", or FP_ANY_HARDWARE. NULL: the device that the
     * target names, or else this machine's processor. */
    const char *hardware;
} fp_profile_choice;

/* What a time was measured on. Only equal ones merge. With `device` NULL it is this machine's
 * processor, and so is a NULL `architecture`; any other NULL is empty. */
typedef struct fp_hardware {
    const char *device, *architecture, *driver;
} fp_hardware;

/* ---- Costs ----------------------------------------------------------------------------------- */

typedef enum fp_convention {
    FP_CONVENTION_KERNEL = 0, /* FLOPs, bytes moved and launches, hence a time */
    FP_CONVENTION_ONNX = 1    /* operations alone, as each ONNX operator defines them */
} fp_convention;

/* Zero is every field's default, and so is a NULL pointer to options. A call keeps no pointer into
 * its options. */
typedef struct fp_cost_options {
    size_t size;        /* sizeof(fp_cost_options), so that later versions can add fields */
    const char *target; /* NULL: "cpu" */
    fp_size_options sizes;
    fp_sink warnings; /* one call for each, without a line end; its result is ignored */
    fp_convention convention;
    const fp_registry *registry; /* its cost functions count in FP_CONVENTION_KERNEL */
    const fp_pass_options *passes;
    fp_profile_choice profiles;
} fp_cost_options;

/* The cost of each node of a model. */
typedef struct fp_costs fp_costs;

/* Sizes that are not bound stay symbolic. An unknown target, size or input, or sizes that the model
 * rules out, are FP_ERR_ARGUMENT. FP_ERR_OVERFLOW names the node. On failure `*costs` is NULL. */
FP_API fp_status fp_costs_create(const fp_model *model, const fp_cost_options *options,
                                 fp_costs **costs, fp_error *error);
FP_API fp_status fp_costs_write(const fp_costs *costs, fp_format format, const fp_sink *sink,
                                fp_error *error);
FP_API void fp_costs_free(fp_costs *costs);

/* Lists every op kind with its formula, as Python expressions in the sizes of a sample node. */
FP_API fp_status fp_write_formulas(fp_convention convention, fp_format format,
                                   const fp_allocator *allocator, const fp_sink *sink,
                                   fp_error *error);

/* ---- Plans ----------------------------------------------------------------------------------- */

typedef enum fp_selection {
    FP_SELECT_OPTIMAL = 0, /* the cheapest plan, with a proof or the gap to one */
    FP_SELECT_GREEDY = 1,  /* the largest saving first */
    FP_SELECT_ALL = 2,     /* the largest legal group first, whatever it costs */
    FP_SELECT_NONE = 3
} fp_selection;

enum {
    FP_PLAN_ALL_CANDIDATES = 1, /* reports list every candidate that was not chosen */
    FP_PLAN_NO_MEMO = 2,        /* price equal candidates again: for benchmarks */
    FP_PLAN_GENERATE = 4,       /* count on the kernels that fp_kernels_create makes */
    FP_PLAN_RECOMPUTE = 8,      /* let fusions have `recomputed` nodes, as those of a file may */
    /* These two choose the target of an ONNX model, if none is named and any profiles are
     * of ONNX Runtime. */
    FP_PLAN_FASTEST = 16, /* "ort", with FP_PLAN_GENERATE: the default of `fuseplan plan` */
    FP_PLAN_PORTABLE = 32 /* "onnx", which has only standard operators: that of `fuseplan fuse` */
};

typedef struct fp_fusion fp_fusion;

/* Returns 0 for a candidate that the framework cannot run. It is not asked about generated ones.
 * `candidate` has no prices, and lasts for the call. It runs in the calling thread, and must be
 * pure. */
typedef int fp_fusion_filter(void *context, const fp_fusion *candidate);

/* Made and used as fp_cost_options is. A node is named by its name, by the name of one of its
 * outputs, or as "#ID". */
typedef struct fp_plan_options {
    size_t size;
    const char *target; /* NULL: "ort" with FP_PLAN_GENERATE, else as the flags say, else "cpu" */
    fp_size_options sizes;
    fp_sink warnings;
    const char *const *pins; /* each lists nodes that must be one fusion, with commas between */
    size_t pin_count;
    const char *const *bans; /* each is a fused kind, or a node, that is never fused */
    size_t ban_count;
    const char *cache; /* a folder that keeps prices between runs, or NULL */
    fp_selection strategy;
    uint32_t budget; /* bounds the search for the optimum; 0 for the default */
    uint64_t flags;  /* FP_PLAN_... */
    /* If it has a kind, or a function for the target, `cache` is not used. */
    const fp_registry *registry;
    const fp_pass_options *passes;
    fp_profile_choice profiles;
    fp_fusion_filter *can_run; /* or NULL */
    void *context;             /* for `can_run`; it must last as long as the plan */
} fp_plan_options;

/* The fusions chosen for a model, and why the others were not. */
typedef struct fp_plan fp_plan;

/* Takes time linear in the graph. Fusions are legal at every size, and priced at the given ones: a
 * size that is not bound is assumed to be 1 on the first axis of an input, else 128; a decoder with
 * a KV cache gets one new token. Fails as fp_costs_create does; an unknown node or kind is
 * FP_ERR_ARGUMENT too, and nodes that cannot be pinned together are FP_ERR_ILLEGAL_FUSION. On
 * failure `*plan` is NULL. */
FP_API fp_status fp_plan_create(const fp_model *model, const fp_plan_options *options,
                                fp_plan **plan, fp_error *error);
/* One plan is for one thread at a time. */
FP_API fp_status fp_plan_write(const fp_plan *plan, fp_format format, const fp_sink *sink,
                               fp_error *error);
/* Says why a node, or with `other` not NULL a pair, is or is not fused, as text or JSON. A lone
 * `node` that names none may be an op type, such as "MatMul". Anything else is FP_ERR_ARGUMENT.
 * Takes time linear in the graph. */
FP_API fp_status fp_plan_explain(const fp_plan *plan, const char *node, const char *other,
                                 fp_format format, const fp_sink *sink, fp_error *error);
/* One line: the fusions and what they gain, as the text report starts. */
FP_API fp_status fp_plan_write_summary(const fp_plan *plan, const fp_sink *sink, fp_error *error);
FP_API void fp_plan_free(fp_plan *plan);

typedef struct fp_totals {
    fp_estimate estimate;
    double time_ns;
    uint64_t kernels;
    uint64_t uncounted;  /* the nodes that have no cost, and are left out */
    uint64_t peak_bytes; /* 0 when it is not known */
} fp_totals;

typedef struct fp_plan_summary {
    size_t size;
    fp_totals before;   /* with nothing fused */
    fp_totals baseline; /* with what the target's runtime fuses by itself */
    fp_totals after;
    double lower_bound_ns; /* equals after.time_ns when the plan is proven the cheapest */
    size_t fusion_count;
    size_t overruled_types; /* declared ones that inference contradicts, and that are ignored */
} fp_plan_summary;

/* One of an op's params: a word, such as a dtype, or numbers. A flag is the integer 0 or 1. */
typedef struct fp_param {
    const char *name, *word;
    const int64_t *integers;
    const double *floats;
    size_t count;
    int is_list;
} fp_param;

/* How an op sees a value's elements, taken in row-major order. Sizes are spelled as in a type. */
typedef struct fp_strided_view {
    size_t rank;
    const char *const *dims;
    const char *const *strides; /* NULL for a plain reshape */
} fp_strided_view;

/* Its strings and lists last as long as the plan. */
struct fp_fusion {
    size_t size;
    const char *kind; /* such as "matmul_bias_relu", "generic", or one of a registry */
    /* In the model's order. They are the ids that the builder was given, or else positions; the
     * nodes of bodies follow those of the main graph. */
    const uint64_t *nodes;
    size_t node_count;
    /* Of a model from a builder: the values whose elements it reads, and those it makes that are
     * needed outside. A registry's kind has its pattern's order, with FP_NO_VALUE for a result that
     * is not needed. */
    const fp_value *operands;
    size_t operand_count;
    const fp_value *results;
    size_t result_count;
    fp_estimate parts, fused;
    double parts_ns, fused_ns;

    /* The rest is for a model from a builder. A generated fusion has the name of its
     * fp_kernel_function, and the names of the symbolic sizes that this takes. Else NULL. */
    const char *kernel;
    const char *const *symbols;
    size_t symbol_count;
    /* A named fusion that amounts to one op, with one result, has that op. Else NULL. */
    const char *op, *params;
    const fp_value *op_operands;
    size_t op_operand_count;
    /* NULL, or a type for each of those and then for the result: the view that the op takes of it,
     * as attention does of its heads. Its strides count the value's elements in row-major order.
     * An entry is NULL where the op takes the value as it is. */
    const char *const *op_views;
    /* `params` and `op_views` again, as data. */
    const fp_param *op_params;
    size_t op_param_count;
    const fp_strided_view *const *op_strided_views;

    /* Nodes of earlier fusions that it computes again, so that their results are never written. */
    const uint64_t *recomputed;
    size_t recomputed_count;

    /* Of a generated fusion, by result: bit i is set if it may be given the address of operand i,
     * which is then an FP_VALUE_CHANGED_INPUT with the same layout. Else NULL. */
    const uint64_t *overwritable;
};

#define FP_NO_FUSION SIZE_MAX

/* One thing to run: a fusion, or else one node on its own. */
typedef struct fp_step {
    size_t size;
    size_t fusion; /* its index, or FP_NO_FUSION */
    uint64_t node;
    /* Of a node from a builder: its operands, with an equal value of the same type and strides in
     * the place of one that no step makes. */
    const fp_value *operands;
    size_t operand_count;
} fp_step;

/* Both fill a struct whose `size` is set. Fusions are numbered from 0, in a topological order of
 * their last nodes; an index past the last is FP_ERR_ARGUMENT. */
FP_API fp_status fp_plan_get_summary(const fp_plan *plan, fp_plan_summary *summary,
                                     fp_error *error);
FP_API fp_status fp_plan_get_fusion(const fp_plan *plan, size_t index, fp_fusion *fusion,
                                    fp_error *error);

/* The steps that give the model's outputs, in running order. Each reads the elements of inputs,
 * weights and earlier results only. An If or a loop is one step, whatever is fused inside it. The
 * first call takes time linear in the graph. */
FP_API fp_status fp_plan_count_steps(const fp_plan *plan, size_t *count, fp_error *error);
FP_API fp_status fp_plan_get_step(const fp_plan *plan, size_t index, fp_step *step,
                                  fp_error *error);

/* The values of one symbolic size, both ends included. */
typedef struct fp_dim_range {
    const char *name;
    uint64_t first, last;
} fp_dim_range;

/* Plans over a range, and reports the exact sizes at which the fusions change, as text or JSON. It
 * plans at sizes an eighth apart and bisects between those that differ, so it can miss a change
 * that is undone within one such step. */
FP_API fp_status fp_write_sweep(const fp_model *model, const fp_plan_options *options,
                                const fp_dim_range *range, fp_format format, const fp_sink *sink,
                                fp_error *error);

/* ---- Fusing ---------------------------------------------------------------------------------- */

/* Makes a new model with one node for each fusion, which computes the same at every size. On
 * failure `*fused` is NULL. */
FP_API fp_status fp_plan_apply(const fp_plan *plan, fp_model **fused, fp_error *error);

/* The generated kernels of a plan, compiled into a shared library in memory. */
typedef struct fp_kernels fp_kernels;

/* Returns other than 0 to stop a call. It runs in the calling thread. */
typedef int fp_stop_callback(void *context);

/* Generates the kernels of a plan that was made with FP_PLAN_GENERATE, and compiles them with $CC
 * or else cc. Libraries are cached by hash, in $FUSEPLAN_KERNEL_CACHE or else the user's cache
 * folder. The compiler gets no signal from the terminal: it ends if this process dies, or once
 * `should_stop`, which may be NULL, says so. On failure `*kernels` is NULL. */
FP_API fp_status fp_kernels_create(const fp_plan *plan, fp_stop_callback *should_stop,
                                   void *context, fp_kernels **kernels, fp_error *error);
/* Writes the library alone. To save it with its model, see fp_write_options. */
FP_API fp_status fp_kernels_write(const fp_kernels *kernels, const fp_sink *sink, fp_error *error);
FP_API void fp_kernels_free(fp_kernels *kernels);

/* The same in one call, for kernels that no model file needs: `path` gets the library, and
 * `source_path` its C. Either may be NULL. Files are written as by fp_write_file, and none is if
 * compiling fails. */
FP_API fp_status fp_plan_build_kernels(const fp_plan *plan, const char *path,
                                       const char *source_path, fp_error *error);

/* Runs work(data) once on each of `threads` threads, and returns when all have ended. OpenMP's
 * GOMP_parallel is one. */
typedef void fp_team(void (*work)(void *data), void *data, unsigned threads, unsigned flags);

/* What that library exports for each generated fusion, unless the target is ONNX Runtime. The
 * arguments are the addresses of the fusion's results, those of its operands, then the values of
 * its symbols. Each tensor has the strides of its type, and no result overlaps another tensor
 * but as `overwritable` allows.
 * `team` may be NULL. An index out of range is FP_ERR_ARGUMENT, sizes that do not fit FP_ERR_SHAPE,
 * an integer divisor of 0 FP_ERR_OVERFLOW, and a CPU that lacks the instructions
 * FP_ERR_UNSUPPORTED. */
typedef fp_status fp_kernel_function(const int64_t *arguments, fp_team *team, unsigned threads);

/* The kernels of a plan whose target generates for CUDA, on one device. They outlive the plan. */
typedef struct fp_cuda_kernels fp_cuda_kernels;

#define FP_NO_DEVICE (-1)

/* Made and used as fp_cost_options is. */
typedef struct fp_cuda_options {
    size_t size;
    int device;       /* its ordinal; or FP_NO_DEVICE for the source alone, which needs no CUDA */
    unsigned threads; /* that compile; 0 for one on each CPU */
    const char *driver, *nvrtc;    /* the two libraries' paths, or NULL for the system's */
    fp_stop_callback *should_stop; /* may be NULL */
    void *context;
} fp_cuda_options;

/* Compiles them for the sizes that were planned, and loads them into the device's primary context.
 * They are cached as those of fp_kernels_create are. On failure `*kernels` is NULL. */
FP_API fp_status fp_cuda_kernels_create(const fp_plan *plan, const fp_cuda_options *options,
                                        fp_cuda_kernels **kernels, fp_error *error);
/* None may be running, or be part of a CUDA graph that is still in use. */
FP_API void fp_cuda_kernels_free(fp_cuda_kernels *kernels);

/* `fusion` below is the index of a generated one, as fp_plan_get_fusion counts. Several threads may
 * call these at once. */

/* How many `__global__` functions it has: one, unless it reduces what other reductions give. */
FP_API fp_status fp_cuda_count_sources(const fp_cuda_kernels *kernels, size_t fusion, size_t *count,
                                       fp_error *error);
/* One of those, as CUDA C++ that includes nothing, laid out for the sizes that were planned. */
FP_API fp_status fp_cuda_write_source(fp_cuda_kernels *kernels, size_t fusion, size_t index,
                                      const fp_sink *sink, fp_error *error);
/* The device memory that a launch needs for itself, at those values of the fusion's symbols. */
FP_API fp_status fp_cuda_workspace_size(const fp_cuda_kernels *kernels, size_t fusion,
                                        const int64_t *symbols, size_t *bytes, fp_error *error);
/* Queues the kernel on a CUstream. `arguments` are as for an fp_kernel_function, with addresses on
 * the device. Sizes or alignments that need another layout than before compile it first. An index
 * out of range is a device-side assertion. */
FP_API fp_status fp_cuda_launch(fp_cuda_kernels *kernels, size_t fusion, const int64_t *arguments,
                                void *workspace, void *stream, fp_error *error);

typedef enum fp_model_format {
    FP_MODEL_ONNX = 0, /* only of a model that came from ONNX: else FP_ERR_UNSUPPORTED */
    FP_MODEL_TEXT = 1  /* the text IR: large weights lose their values, with a warning */
} fp_model_format;

/* Made and used as fp_cost_options is. */
typedef struct fp_write_options {
    size_t size;
    fp_model_format format;
    /* A folder other than the model's from which external data may be read, or NULL. Files that
     * are not beside the model, as for a model from memory, are looked for there. */
    const char *weight_folder;
    fp_sink warnings;
    /* NULL, or those of the plan that made the model. They are saved with it: after any failure, or
     * a kill, the library serves the model that is in place, whether that is the old or the new. */
    const fp_kernels *kernels;
    const char *library_path, *source_path; /* the second, for their C, may be NULL */
} fp_write_options;

/* Writes a model in one piece, external weights included. FP_ERR_TOO_LARGE, and a weight file that
 * is missing or out of bounds (FP_ERR_EXTERNAL_DATA), are found before the first byte. */
FP_API fp_status fp_model_write(const fp_model *model, const fp_write_options *options,
                                const fp_sink *sink, fp_error *error);

/* Saves a model as fp_write_file does, also over the file that it came from. If it has external
 * weights, or takes 2 GiB or more, the weights go to a data file beside it. */
FP_API fp_status fp_model_save(const fp_model *model, const fp_write_options *options,
                               const char *path, fp_error *error);

/* ---- Profiles -------------------------------------------------------------------------------- */

/* Writes one line of telemetry: the kernel that runs `node` under this plan, alone or as part of
 * its fusion, took that long. `node` is as in fp_fusion. `hardware` may be NULL. A node that runs
 * no kernel, or more than one, is FP_ERR_UNSUPPORTED. After the first call, it takes constant time.
 */
FP_API fp_status fp_plan_record(const fp_plan *plan, uint64_t node, double nanoseconds,
                                const fp_hardware *hardware, const fp_sink *sink, fp_error *error);

typedef struct fp_profile_options {
    size_t size;
    const char *const *paths;
    size_t count;
    fp_sink warnings;
    /* For fp_profile_show, whose estimates to show; NULL: each backend's built-in target. For a
     * trace, the target that it is a measurement of; NULL: "ort". */
    const char *target;
    const fp_model *model; /* that a trace is of */
    fp_hardware hardware;  /* that a trace was made on */
} fp_profile_options;

/* Each reads the files at `paths`. A bad line or cell is skipped with a warning, and a file of
 * another kind is FP_ERR_FORMAT. */

/* Sums up telemetry, and traces of ONNX Runtime's profiler, as a local profile. */
FP_API fp_status fp_profile_import(const fp_profile_options *options, const fp_allocator *allocator,
                                   const fp_sink *sink, fp_error *error);
/* Combines profiles as a community profile. */
FP_API fp_status fp_profile_merge(const fp_profile_options *options, const fp_allocator *allocator,
                                  const fp_sink *sink, fp_error *error);
/* Shows one profile's times against the estimates. */
FP_API fp_status fp_profile_show(const fp_profile_options *options, fp_format format,
                                 const fp_allocator *allocator, const fp_sink *sink,
                                 fp_error *error);

/* ---- Comparing ------------------------------------------------------------------------------- */

/* Compares two files, as text or JSON: two models by op type, with unbound sizes assumed as for a
 * plan; or two plans that were written as JSON, which take no options. */
FP_API fp_status fp_write_diff(const char *before, const char *after,
                               const fp_cost_options *options, fp_format format,
                               const fp_allocator *allocator, const fp_sink *sink, fp_error *error);

#ifdef __cplusplus
}
#endif

#endif
