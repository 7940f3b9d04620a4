/* A framework's cost functions and fused kinds, and how they enter one call. */
#ifndef FP_API_REGISTRY_H
#define FP_API_REGISTRY_H

#include "fusion/planner.h"

typedef struct {
    const char *kind;
    const char *backend; /* or NULL */
    fp_dtype dtype;      /* or FP_ANY_DTYPE */
    fp_cost_callback *function;
    void *context;
} fp_registered_cost;

typedef struct {
    const char *name;
    fp_model *pattern;
    fp_guard_callback *guard;
    void *context;
} fp_registered_kind;

struct fp_registry {
    fp_arena arena; /* holds the registry */
    FP_VEC(fp_registered_cost) costs;
    FP_VEC(fp_registered_kind) kinds;
};

/* These copy what the target's backend needs into `home`, so nothing points into the registry,
 * which may be NULL. `*bindings` is NULL when no op has a function of its own. */
fp_status fp_adopt_costs(const fp_registry *registry, const fp_target *target, fp_model *home,
                         const fp_bindings **bindings);
fp_status fp_adopt_kinds(const fp_registry *registry, const fp_target *target, fp_model *home,
                         fp_custom_kinds *kinds);

#endif
