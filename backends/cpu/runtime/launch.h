/* What every kernel needs apart from vectors: sizes, scratch memory and threads.
 *
 * The headers of this folder are pasted, in the order of its meson.build, into each generated
 * library. So they do not include one another, and their names have no prefix. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__OPTIMIZE__)
#define INLINE static inline __attribute__((always_inline, unused))
#else /* A build to debug is then quick to make. */
#define INLINE static inline __attribute__((unused))
#endif
#define SELDOM static __attribute__((noinline, unused))
#define EXPORT __attribute__((visibility("default")))

/* Each has the number of an fp_status. */
enum { DONE = 0, NO_MEMORY = 1, BAD_INDEX = 2, BAD_SHAPE = 6, BAD_DIVISOR = 7, BAD_CPU = 9 };
enum { MOST_TENSORS = 128 };

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int outcome = (call);                                                                      \
        if (outcome != DONE)                                                                       \
            return outcome;                                                                        \
    } while (0)

/* ---- Sizes ----------------------------------------------------------------------------------- */

INLINE int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

INLINE int64_t most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

INLINE int64_t broadcast(int64_t a, int64_t b)
{
    return a == 1 ? b : a;
}

INLINE int64_t floor_div(int64_t a, int64_t b)
{
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

INLINE int64_t blocks_of(int64_t extent, int64_t block)
{
    return (extent + block - 1) / block;
}

/* Declares an index that is data. A negative one counts from the end. */
#define INDEX(name, index, extent)                                                                 \
    const int64_t name = (index) < 0 ? (index) + (extent) : (index);                               \
    if (name < 0 || name >= (extent))                                                              \
    return BAD_INDEX

/* ---- Scratch --------------------------------------------------------------------------------- */

INLINE void release(void **block)
{
    free(*block);
}

/* Declares `count` floats on a cache line, which last until the function returns. */
#define SCRATCH(name, count)                                                                       \
    __attribute__((cleanup(release))) void *name##_block =                                         \
        (uint64_t)(count) >> 60 ? NULL : malloc((size_t)(count) * sizeof(float) + 64);             \
    if (!name##_block)                                                                             \
        return NO_MEMORY;                                                                          \
    float *restrict name = (float *)((char *)name##_block + (-(uintptr_t)name##_block & 63))

/* ---- Threads --------------------------------------------------------------------------------- */

typedef struct {
    /* How many threads to split for, when the work is worth so many tasks. */
    int64_t (*size)(void *context, int64_t worth);
    /* Runs task(data, 0) to task(data, count - 1), on any threads, and returns when all have ended.
     */
    void (*run)(void *context, void (*task)(void *data, size_t index), size_t count, void *data);
    void *context;
    /* Convolutions need these too: the host's memory, where NULL is none left; and for each buffer
     * a block from malloc, or NULL, that the host keeps from run to run, and frees at last. */
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *block);
    void **kept;
} pool;

typedef int kernel_function(const int64_t *size, void *const *buffers, const pool *threads);

enum { MOST_LOOPS = 12 };

/* Some steps of a nest's outer loops, which count as an odometer does. */
typedef struct {
    int64_t at[MOST_LOOPS];
    const int64_t *extents;
    int64_t left;
    int is_first;
} steps;

INLINE void advance(steps *step, int depth)
{
    step->left--;
    step->is_first = 0;
#pragma GCC unroll 12
    for (int loop = depth - 1; loop >= 0; loop--) {
        if (++step->at[loop] < step->extents[loop])
            return;
        step->at[loop] = 0;
    }
}

/* Whether this is a thread's first step, or the last `steady` loops have just started again. */
INLINE int starts_anew(const steps *step, int depth, int steady)
{
    int64_t done = 0;

    for (int loop = depth - steady; loop < depth; loop++)
        done |= step->at[loop];
    return step->is_first || done == 0;
}

typedef int nest_function(const int64_t *restrict size, void *const *buffers, const steps *share);

typedef struct {
    nest_function *function;
    int depth;
    int64_t extents[MOST_LOOPS];
    int64_t work; /* of one step, in instructions times lanes */
    int steady;   /* a thread does best with whole runs of this many last loops */
} nest;

typedef struct {
    const nest *loops;
    const int64_t *size;
    void *const *buffers;
    int64_t units, unit, tasks; /* the tasks share units of `unit` steps */
    int outcome;
} job;

SELDOM void run_task(void *data, size_t index)
{
    job *j = data;
    int64_t each = j->units / j->tasks, extra = j->units % j->tasks, task = (int64_t)index;
    int64_t first = (task * each + least(task, extra)) * j->unit;
    steps share = {{0}, j->loops->extents, (each + (task < extra)) * j->unit, 1};

    for (int loop = j->loops->depth - 1; first > 0; loop--) {
        share.at[loop] = first % share.extents[loop];
        first /= share.extents[loop];
    }

    int outcome = j->loops->function(j->size, j->buffers, &share);

    if (outcome != DONE)
        __atomic_store_n(&j->outcome, outcome, __ATOMIC_RELAXED);
}

SELDOM int launch(const pool *threads, const int64_t *size, void *const *buffers, const nest *loops)
{
    enum { TASK_WORK = 200000 }; /* some microseconds: a few times what waking a thread takes */
    job j = {loops, size, buffers, 1, 1, 1, DONE};

    for (int loop = 0; loop < loops->depth; loop++) {
        if (loops->extents[loop] <= 0)
            return DONE;
        j.units *= loops->extents[loop];
    }

    int64_t worth = threads ? j.units / blocks_of(TASK_WORK, most(1, loops->work)) : 1;
    int64_t team = worth > 1 ? threads->size(threads->context, worth) : 1;

    /* More tasks than threads, so that a slow thread holds up little. */
    if (team > 1)
        j.tasks = least(4 * team, worth);
    for (int loop = loops->depth; loop-- > loops->depth - loops->steady;) {
        /* Each task that starts within a run copies its operand anew. */
        if (j.units / loops->extents[loop] < j.tasks) {
            j.tasks = least(j.tasks, team);
            break;
        }
        j.unit *= loops->extents[loop];
        j.units /= loops->extents[loop];
    }
    j.tasks = most(1, least(j.tasks, j.units));
    if (worth > 1)
        threads->run(threads->context, run_task, (size_t)j.tasks, &j);
    else
        run_task(&j, 0);
    return j.outcome;
}
