#include "fibres.h"

#include <string.h>
#include <ucontext.h>

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 132 << 10 };

/* A caller may assume nothing of what these change. */
#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

typedef enum { READY, AT_SHUFFLE, AT_BARRIER, DONE, TRAPPED } fibre_state;

/* swapcontext makes a system call, so it only starts a fibre, and the compiler's jumps resume it.
 */
typedef struct {
    void *place[5];
    bool is_started, has_waited;
    fibre_state state;
    uint64_t sent, received;
    int lane_mask;
} fibre;

unsigned threadIdx, blockIdx;

static fibre fibres[MOST_THREADS], scheduler;
static _Alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
static const emulated_kernel *running;
static const int64_t *arguments;

static OPAQUE void jump(fibre *to)
{
    __builtin_longjmp(to->place, 1);
}

static OPAQUE void pause_as(fibre_state state)
{
    fibres[threadIdx].state = state;
    if (!__builtin_setjmp(fibres[threadIdx].place))
        jump(&scheduler);
}

static void run_threads(void)
{
    for (;;) {
        running->thread(arguments);
        pause_as(DONE);
    }
}

static OPAQUE void start(void)
{
    static ucontext_t context;

    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[threadIdx], .ss_size = STACK_BYTES};
    makecontext(&context, run_threads, 0);
    fibres[threadIdx].is_started = true;
    setcontext(&context);
}

static OPAQUE void resume(void)
{
    if (__builtin_setjmp(scheduler.place))
        return;
    if (fibres[threadIdx].is_started)
        jump(&fibres[threadIdx]);
    start();
}

void emulator_barrier(void)
{
    pause_as(AT_BARRIER);
}

uint64_t emulator_shuffle(uint64_t bits, int lane_mask)
{
    fibres[threadIdx].sent = bits;
    fibres[threadIdx].lane_mask = lane_mask;
    pause_as(AT_SHUFFLE);
    return fibres[threadIdx].received;
}

void emulator_wait(void)
{
    fibres[threadIdx].has_waited = true;
}

void emulator_trap(void)
{
    pause_as(TRAPPED);
}

static unsigned draw(void)
{
    static uint64_t seed = 1;

    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(seed >> 33);
}

/* Steps of a prime reach each of fewer places once. */
static unsigned shuffled(unsigned i, unsigned count, unsigned key)
{
    return (unsigned)((key + i * (key % 2 ? 2147483647ULL : 4294967291ULL)) % count);
}

/* The state that all its threads end in, or READY if they differ. */
static fibre_state run_warp(unsigned first)
{
    fibre *warp = &fibres[first];

    for (;;) {
        for (unsigned i = 0, key = draw(); i < WARP; i++) {
            threadIdx = first + shuffled(i, WARP, key);
            resume();
            if (fibres[threadIdx].state == TRAPPED)
                return TRAPPED;
        }
        for (int i = 0; i < WARP; i++) {
            if (warp[i].state != warp->state || warp[i].lane_mask >= WARP)
                return READY;
            warp[i].received = warp[i ^ warp[i].lane_mask].sent;
        }
        if (warp->state != AT_SHUFFLE)
            return warp->state;
    }
}

static int run_block(void)
{
    unsigned warps = running->threads / WARP;
    fibre_state all = AT_BARRIER;

    memset(running->shared, 0xff, running->shared_bytes);
    while (all == AT_BARRIER) {
        for (unsigned i = 0, key = draw(); i < warps; i++) {
            fibre_state state = run_warp(shuffled(i, warps, key) * WARP);

            if (state == TRAPPED)
                return ASSERTION;
            if (state == READY || (i > 0 && state != all))
                return DIVERGED;
            all = state;
        }
    }
    return 0;
}

static bool have_all_waited(void)
{
    bool all = true;

    for (unsigned i = 0; i < running->threads; i++) {
        all &= fibres[i].has_waited;
        fibres[i].has_waited = false;
    }
    return all;
}

int run_grid(const emulated_kernel *kernel, unsigned blocks, const int64_t *words,
             bool starts_early)
{
    int result = 0;

    running = kernel;
    arguments = words;
    for (unsigned i = 0, key = draw(); i < blocks && result == 0; i++) {
        blockIdx = shuffled(i, blocks, key);
        result = run_block();
        if (result == 0 && !have_all_waited() && starts_early)
            result = DID_NOT_WAIT;
    }
    if (result != 0) /* Some are still inside the kernel. */
        memset(fibres, 0, sizeof fibres);
    return result;
}
