/* Prints a schedule as C over the functions of runtime/. Nothing of the model's own text, such as
 * a name, is ever printed: buffers, sizes and values go by number. */
#ifndef FP_BACKENDS_CPU_EMIT_EMITTER_H
#define FP_BACKENDS_CPU_EMIT_EMITTER_H

#include "backends/cpu/schedule.h"

typedef struct {
    const fp_kernel *kernel;
    fp_text *out;
    uint32_t number;   /* of the kernel in its library */
    fp_id_vec symbols; /* fp_expr: what size[i] stands for, by first use */
    int indent;
    bool is_thin; /* `kernel` is the streamed one of two schedules */
} fp_emitter;

/* ---- print.c --------------------------------------------------------------------------------- */

/* As printf, but that %E takes an fp_expr, %B a buffer's id, %F a double for an f32, %u an unsigned
 * and %s a string. %K is the name of the kernel's function. */
void fp_print(fp_emitter *e, const char *format, ...);
/* The same, on a new line. */
void fp_print_line(fp_emitter *e, const char *format, ...);

uint32_t fp_size_slot(fp_emitter *e, fp_expr symbol);
/* Its place among the buffers that the kernel is given: results, operands, then shared ones. */
uint32_t fp_buffer_slot(const fp_kernel *kernel, uint32_t buffer);
/* The kernel's buffer for the same result or operand as another schedule's; or FP_NONE. */
uint32_t fp_same_buffer(const fp_kernel *kernel, const fp_buffer *other);

/* ---- kernel.c -------------------------------------------------------------------------------- */

/* A function for each nest, and `kernel<number>`, a kernel_function. */
void fp_emit_kernel(fp_emitter *e);
bool fp_touches(fp_statements statements, uint32_t buffer);
/* Declares it, in a function that has `buffers`. */
void fp_emit_buffer(fp_emitter *e, uint32_t id);
void fp_emit_launch(fp_emitter *e, uint32_t index, const char *buffers);

/* ---- statements.c ---------------------------------------------------------------------------- */

void fp_emit_statements(fp_emitter *e, const fp_nest *nest);
/* Definitions, loads and stores, for a caller that has opened each loop and set `n` itself. */
void fp_emit_within_loops(fp_emitter *e, fp_statements statements, uint32_t vector);

#endif
