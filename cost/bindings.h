/* The binding table: which function costs an op kind, on a backend, for a dtype. */
#ifndef FP_COST_BINDINGS_H
#define FP_COST_BINDINGS_H

#include "cost/pricer.h"

/* One kernel's cost. It must be pure, since prices are remembered. */
typedef fp_formula fp_cost_function(fp_exprs *x, const fp_node_view *view, const fp_target *target,
                                    void *context);

typedef struct {
    fp_cost_function *function;
    void *context;
    bool is_default; /* put there by fp_bindings_fill_unset */
} fp_binding;

/* As a key's dtype: every dtype that has no entry of its own. */
#define FP_ANY_DTYPE FP_DTYPE_COUNT

/* A kernel's dtype is that of its first operand, or of its first result if it reads none. */
typedef struct {
    fp_op op;
    const char *backend;
    fp_dtype dtype;
} fp_binding_key;

/* An empty table that lives in `arena`. NULL when out of memory. */
fp_bindings *fp_bindings_create(fp_arena *arena);

/* Replaces whatever the key had, default or not. */
fp_status fp_bindings_register(fp_bindings *table, fp_binding_key key, fp_cost_function *function,
                               void *context);

/* Gives each kind that has no entry for `backend` its family's default. */
fp_status fp_bindings_fill_unset(fp_bindings *table, const char *backend);

/* The entry for the key's dtype, else for any dtype, else NULL: the kernel is uncounted. */
const fp_binding *fp_bindings_find(const fp_bindings *table, fp_binding_key key);

#endif
