/* A back end turns kernels into code for one device and one host. The planner and the rewrite know
 * it only as this table. */
#ifndef FP_KERNEL_BACKEND_H
#define FP_KERNEL_BACKEND_H

#include "base/lists.h"
#include "kernel/kernel.h"

/* The host makes one kernel of a node and its neighbour `by`, so ours must hold both or neither. */
typedef struct {
    uint32_t by; /* or FP_NONE */
    const char *reason;
} fp_claim;

/* What a schedule does, at given sizes. */
typedef struct {
    uint64_t operations;  /* on single elements; 0 if that is not known */
    const char *drawback; /* why it would lose to the host's own operators, or NULL */
    /* Where these are known, the price follows them. Bytes that are read again count again. */
    uint64_t bytes;
    uint64_t latency_ns; /* that one thread waits, however idle the device */
    uint64_t workspace;  /* the bytes that its caller has to lend it */
    uint32_t launches;
} fp_kernel_work;

/* The code of a plan's kernels. Start from fp_library_make. */
typedef struct {
    fp_arena *arena;
    fp_pool bodies; /* each kernel's code under the number 0, so that equal groups share one */
    fp_text kernels;
    fp_pool variants; /* what tells the entry points apart */
    FP_VEC(const char *) names;
    fp_text entries;
    uint32_t needs; /* the back end's own flags, for what else the source is to hold */
} fp_library;

static inline fp_library fp_library_make(fp_arena *arena)
{
    return (fp_library){arena, .kernels = {arena}, .entries = {arena}};
}

/* How a kernel is called: as a function, or in place of a node of the written model. */
typedef struct {
    const char *kind;
    const char *name;  /* given for a function, and set for a node */
    fp_id_vec symbols; /* set for a function: the fp_expr of each size that it takes */

    const fp_graph *body; /* the node's, which runs where the library is missing */
    fp_ids tensors;       /* those of the kernel's graph that the body has... */
    const uint32_t *ids;  /* ...and by each, its id there */
    /* Makes a tensor an input of the node, unless it is one, and gives its position. */
    fp_status (*pass)(void *context, uint32_t tensor, uint32_t *position);
    void *context;
} fp_call_site;

typedef struct {
    fp_stop_callback *is_wanted; /* may be NULL */
    void *context;
} fp_stop;

typedef struct {
    fp_numerics numerics;
    /* `describe` gives the bytes and launches of any schedule, however poor. The planner then tries
     * groups that it would not otherwise: sums over any axes, and unrelated nodes. */
    bool prices_schedules;
    /* Fills an entry for each node. NULL if the host fuses nothing. */
    fp_status (*find_claims)(const fp_graph *graph, const fp_dag *dag, fp_arena *scratch,
                             fp_claim *claims);
    /* Accepts a built kernel and gives it a schedule, or sets its obstacle. */
    void (*schedule)(fp_kernel *kernel);
    fp_kernel_work (*describe)(const fp_kernel *kernel, fp_subst *sizes);
    /* The schedule, each line after `prefix`. */
    void (*print)(const fp_kernel *kernel, const char *prefix, fp_text *out);

    fp_status (*emit)(fp_library *library, fp_kernel *kernel, fp_call_site *site);
    /* Of nodes: their domain, once all are emitted. NULL if kernels are functions. */
    const char *(*domain)(const fp_library *library);
    /* The source of the whole library. This and `compile` are NULL if kernels make no library. */
    fp_status (*link)(const fp_library *library, fp_text *source, fp_error *error);
    fp_status (*compile)(fp_arena *arena, const char *source, fp_stop stop, fp_blob *binary,
                         fp_error *error);
} fp_backend;

#endif
