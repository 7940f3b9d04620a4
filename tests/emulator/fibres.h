/* Runs a grid on the host. It is as unkind as CUDA may be: blocks, warps and lanes come in shuffled
 * orders, each warp runs as far ahead as it can, and shared memory starts as NaN. */
#ifndef FP_TESTS_EMULATOR_FIBRES_H
#define FP_TESTS_EMULATOR_FIBRES_H

#include <stdbool.h>
#include <stdint.h>

/* Results of the driver's. */
enum { ASSERTION = 710, DIVERGED = 719, DID_NOT_WAIT = 999 };

typedef struct {
    int (*thread)(const int64_t *words);
    unsigned threads, shared_bytes;
    void *shared;
} emulated_kernel;

/* One at a time. Returns 0, or one of those above. Each thread of a grid that starts early has to
 * wait for the earlier ones. */
int run_grid(const emulated_kernel *kernel, unsigned blocks, const int64_t *words,
             bool starts_early);

/* What kernel.cuh calls. */
extern unsigned threadIdx, blockIdx;
void emulator_barrier(void);
uint64_t emulator_shuffle(uint64_t bits, int lane_mask);
void emulator_wait(void);
void emulator_trap(void);

#endif
