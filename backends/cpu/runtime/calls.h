/* Offers the kernels as plain functions: see fp_kernel_function in fuseplan.h. */

typedef void team(void (*work)(void *data), void *data, unsigned threads, unsigned flags);

typedef struct {
    team *start;
    unsigned threads;
    void (*task)(void *data, size_t index);
    void *data;
    size_t count, next;
} queue;

static void take_tasks(void *context)
{
    queue *q = context;

    for (size_t index; (index = __atomic_fetch_add(&q->next, 1, __ATOMIC_RELAXED)) < q->count;)
        q->task(q->data, index);
}

static int64_t size_of_team(void *context, int64_t worth)
{
    (void)worth;
    return ((const queue *)context)->threads;
}

static void run_in_team(void *context, void (*task)(void *, size_t), size_t count, void *data)
{
    queue q = *(const queue *)context;

    q.task = task;
    q.data = data;
    q.count = count;
    q.start(take_tasks, &q, q.threads, 0);
}

SELDOM int call(kernel_function *kernel, int buffer_count, const int64_t *arguments, team *start,
                unsigned threads)
{
    void *buffers[MOST_TENSORS];
    pool shared = {size_of_team, run_in_team, &(queue){start, threads}};

    if (!CPU_HAS_THEM)
        return BAD_CPU;
    for (int i = 0; i < buffer_count; i++)
        memcpy(&buffers[i], &arguments[i], sizeof *buffers);
    return kernel(arguments + buffer_count, buffers, start && threads > 1 ? &shared : NULL);
}

#define FUNCTION(name, kernel, buffer_count)                                                       \
    EXPORT int name(const int64_t *arguments, team *start, unsigned threads)                       \
    {                                                                                              \
        return call(kernel, buffer_count, arguments, start, threads);                              \
    }
