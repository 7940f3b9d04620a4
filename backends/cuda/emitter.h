/* What the files that print CUDA C++ share. Nothing of the model's own text, such as a name, is
 * ever printed: buffers, sizes and values go by number. */
#ifndef FP_BACKENDS_CUDA_EMITTER_H
#define FP_BACKENDS_CUDA_EMITTER_H

#include "backends/cuda/schedule.h"

typedef struct {
    const fp_kernel *k;
    const fp_cuda_schedule *schedule;
    const fp_cuda_nest *nest;
    const fp_space *space; /* of the sweep that is being printed, or NULL */
    uint32_t lane;         /* its variable, or FP_NONE */
    bool is_carried;       /* its sweeps are being printed within its partner's first */
    fp_text *out;
    int indent;
} fp_cuda_emitter;

/* ---- emit_values.c --------------------------------------------------------------------------- */

void fp_cuda_line(fp_cuda_emitter *e, const char *text);
const char *fp_cuda_type(fp_dtype dtype);
bool fp_cuda_has_lanes(const fp_cuda_emitter *e, uint32_t value);

/* These add to the line. */
void fp_cuda_size(fp_cuda_emitter *e, fp_expr size, const char *type);
void fp_cuda_number(fp_cuda_emitter *e, double number);
void fp_cuda_buffer(fp_cuda_emitter *e, uint32_t buffer);
void fp_cuda_element(fp_cuda_emitter *e, uint32_t value);
/* The element of each lane, or else the address of the first. */
void fp_cuda_access(fp_cuda_emitter *e, const fp_access *access, bool of_each_lane);
/* A turned load's place in the tile. `x` and `y` follow its coordinates. */
void fp_cuda_cell(fp_cuda_emitter *e, uint32_t value, const char *x, const char *y);

/* These each print a statement. */
void fp_cuda_load(fp_cuda_emitter *e, uint32_t id);
void fp_cuda_value(fp_cuda_emitter *e, uint32_t id);
void fp_cuda_store(fp_cuda_emitter *e, uint32_t id, const char *condition);

#endif
