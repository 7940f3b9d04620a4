/* fuseplan: decides which operators of a tensor graph to fuse, by cost.
 *
 * The library never prints, exits or aborts. A call that can fail returns an fp_status and, when
 * `error` is not NULL, describes the failure there. Separate models can be used from separate
 * threads. */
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
    FP_ERR_LIMIT = 8,         /* past a documented limit */
    FP_ERR_UNSUPPORTED = 9,   /* valid, but not something that this version handles */
    FP_ERR_EXTERNAL_DATA = 10,
    FP_ERR_ILLEGAL_FUSION = 11, /* pinned nodes cannot be one fusion */
    FP_ERR_INTERNAL = 12
} fp_status;

/* Owned by the caller, so that reporting a failure never allocates. */
typedef struct fp_error {
    fp_status status;
    char message[508]; /* one line */
} fp_error;

/* ---- Memory ---------------------------------------------------------------------------------- */

/* `resize` behaves as realloc, and frees `block` when `size` is 0. Where a call takes no
 * allocator, or NULL, it uses the C library's. */
typedef struct fp_allocator {
    void *(*resize)(void *context, void *block, size_t size);
    void *context;
} fp_allocator;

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

#ifdef __cplusplus
}
#endif

#endif
