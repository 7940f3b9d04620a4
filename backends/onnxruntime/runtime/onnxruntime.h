/* Offers the kernels to ONNX Runtime as custom operators.
 *
 * Its API is a table of functions that only ever grows. These are the entries that we need, as of
 * version 17; `./dev portability` checks them against the real header. */
enum { API_VERSION = 17 };
enum {
    API_CreateStatus = 0,
    API_GetErrorCode = 1,
    API_CreateCustomOpDomain = 26,
    API_CustomOpDomain_Add = 27,
    API_AddCustomOpDomain = 28,
    API_GetTensorMutableData = 51,
    API_GetDimensionsCount = 61,
    API_GetDimensions = 62,
    API_GetTensorTypeAndShape = 65,
    API_CreateCpuMemoryInfo = 69,
    API_AllocatorAlloc = 75,
    API_AllocatorFree = 76,
    API_KernelContext_GetInput = 90,
    API_KernelContext_GetOutput = 91,
    API_ReleaseStatus = 93,
    API_ReleaseMemoryInfo = 94,
    API_ReleaseTensorTypeAndShapeInfo = 99,
    API_ReleaseAllocator = 132,
    API_KernelContext_GetAllocator = 253,
    API_KernelContext_ParallelFor = 274,
};
enum { STATUS_FAIL = 1, STATUS_INVALID_ARGUMENT = 2, STATUS_RUNTIME_EXCEPTION = 6 };
enum { ARENA_ALLOCATOR = 1 };

typedef void (*api_entry)(void);
typedef struct status status; /* NULL for success */

typedef struct {
    const api_entry *(*GetApi)(uint32_t version);
} api_base;

typedef struct custom_op custom_op;
struct custom_op {
    uint32_t version;
    api_entry CreateKernel;
    const char *(*GetName)(const custom_op *op);
    const char *(*GetExecutionProviderType)(const custom_op *op);
    int (*GetInputType)(const custom_op *op, size_t index);
    size_t (*GetInputTypeCount)(const custom_op *op);
    int (*GetOutputType)(const custom_op *op, size_t index);
    size_t (*GetOutputTypeCount)(const custom_op *op);
    api_entry KernelCompute;
    void (*KernelDestroy)(void *kernel);
    int (*GetInputCharacteristic)(const custom_op *op, size_t index);
    int (*GetOutputCharacteristic)(const custom_op *op, size_t index);
    int (*GetInputMemoryType)(const custom_op *op, size_t index);
    api_entry for_variadic_operators[4];
    status *(*CreateKernelV2)(const custom_op *op, const api_entry *api, const void *info,
                              void **kernel);
    status *(*KernelComputeV2)(void *kernel, void *context);
    api_entry InferOutputShapeFn, GetStartVersion, GetEndVersion;
};

enum { MOST_AXES = 16 };

typedef struct {
    size_t rank;
    int64_t dims[MOST_AXES];
} shape;

#define SHAPE(rank, ...) ((shape){rank, {__VA_ARGS__}})
#define HAS_SHAPE(tensor, rank, ...) has_shape(&(tensor), rank, (const int64_t[]){__VA_ARGS__})

SELDOM int has_shape(const shape *found, size_t rank, const int64_t *dims)
{
    return found->rank == rank && memcmp(found->dims, dims, rank * sizeof *dims) == 0;
}

typedef struct {
    custom_op table; /* first, so that the runtime's pointer is ours */
    const char *name;
    kernel_function *kernel;
    /* Finds the sizes in the shapes that are read, checks those, and gives the outputs theirs. */
    int (*measure)(void *context, const shape *in, int64_t *size, shape *out);
    size_t input_count, output_count, read_count;
    const int *types; /* of the inputs, then the outputs */
    const int *read;  /* the inputs that are read: the operands, then those that only give sizes */
    const char *is_packed; /* by input, or NULL: the original operators must see it as a constant */
} kernel_op;

static const api_entry *runtime;

#define API(name, ...) ((status * (*)(__VA_ARGS__)) runtime[API_##name])

#define RELEASE(kind, object) ((void (*)(void *))runtime[API_Release##kind])(object)

#define PASS_ON(call)                                                                              \
    do {                                                                                           \
        status *failure = (call);                                                                  \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

static status *failure_of(int outcome)
{
    static const char *const messages[] = {
        [NO_MEMORY] = "fuseplan: a kernel is out of memory",
        [BAD_INDEX] = "fuseplan: an index is out of range",
        [BAD_SHAPE] = "fuseplan: the shapes of the inputs do not fit those that the model declares",
        [BAD_DIVISOR] = "fuseplan: integer division by zero",
        [BAD_CPU] = ("fuseplan: these kernels need " INSTRUCTIONS
                     ", which this CPU lacks; run fuseplan fuse --kernels again on this machine"),
    };
    int code = outcome == BAD_INDEX || outcome == BAD_SHAPE ? STATUS_INVALID_ARGUMENT
               : outcome == BAD_DIVISOR                     ? STATUS_RUNTIME_EXCEPTION
                                                            : STATUS_FAIL;

    return outcome == DONE ? NULL : API(CreateStatus, int, const char *)(code, messages[outcome]);
}

/* The runtime does not tell how many threads a session has, so each node counts those that come to
 * run its tasks. Runs may overlap, and then at worst it counts again. */
typedef struct {
    const kernel_op *op;
    int64_t team;    /* the most threads that were in its tasks at once */
    int64_t counted; /* how many tasks the work was worth when it counted; 0 to count again */
    void *kept[MOST_TENSORS];
} kernel_node;

#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define POKE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)

typedef struct {
    kernel_node *node;
    void *context;
    status *failure;
    void *allocator; /* the session's, once a kernel has asked for memory */
    /* Of the present launch. */
    int64_t worth, team, busy;
    void (*task)(void *data, size_t index);
    void *data;
    size_t count;
} session_threads;

/* To count, it splits for a large team. Little work may end before every thread has woken, so it
 * counts again when there is much more. */
static int64_t size_of_session(void *context, int64_t worth)
{
    enum { LARGE_TEAM = 64 };
    session_threads *threads = context;
    kernel_node *node = threads->node;

    threads->worth = worth;
    threads->team = PEEK(node->team);
    if (worth / 2 >= PEEK(node->counted)) {
        POKE(node->counted, worth);
        threads->team = most(LARGE_TEAM, 2 * threads->team);
    }
    return threads->team;
}

static void run_and_count(void *context, size_t index)
{
    session_threads *threads = context;
    int64_t busy = __atomic_add_fetch(&threads->busy, 1, __ATOMIC_RELAXED);

    if (busy > PEEK(threads->node->team))
        POKE(threads->node->team, busy);
    if (busy > threads->team)
        POKE(threads->node->counted, 0);
    if (index < threads->count)
        threads->task(threads->data, index);
    __atomic_sub_fetch(&threads->busy, 1, __ATOMIC_RELAXED);
}

static void run_in_session(void *context, void (*task)(void *, size_t), size_t count, void *data)
{
    session_threads *threads = context;
    /* An empty task lets a thread that was missed show itself. */
    size_t spare = (int64_t)count == threads->team && threads->worth > threads->team;

    threads->task = task;
    threads->data = data;
    threads->count = count;
    if (!threads->failure)
        threads->failure =
            API(KernelContext_ParallelFor, void *, void (*)(void *, size_t), size_t, size_t,
                void *)(threads->context, run_and_count, count + spare, 0, threads);
}

/* Its arena keeps large blocks, which malloc would map and fault in on every run. */
static status *allocate_in_arena(session_threads *session, size_t size, void **block)
{
    if (!session->allocator) {
        void *info;

        PASS_ON(API(CreateCpuMemoryInfo, int, int, void **)(ARENA_ALLOCATOR, 0, &info));

        status *failure = API(KernelContext_GetAllocator, void *, void *,
                              void **)(session->context, info, &session->allocator);

        RELEASE(MemoryInfo, info);
        if (failure)
            return failure;
    }
    return API(AllocatorAlloc, void *, size_t, void **)(session->allocator, size, block);
}

static void *allocate_in_session(void *context, size_t size)
{
    session_threads *session = context;
    void *block = NULL;

    if (!session->failure)
        session->failure = allocate_in_arena(session, size, &block);
    return block;
}

static void release_in_session(void *context, void *block)
{
    status *failure =
        API(AllocatorFree, void *, void *)(((session_threads *)context)->allocator, block);

    if (failure)
        RELEASE(Status, failure);
}

static status *read_value(void *value, shape *found, void **data)
{
    void *info;

    PASS_ON(API(GetTensorMutableData, void *, void **)(value, data));
    PASS_ON(API(GetTensorTypeAndShape, void *, void **)(value, &info));

    status *failure = API(GetDimensionsCount, void *, size_t *)(info, &found->rank);

    memset(found->dims, 0, sizeof found->dims);
    if (!failure && found->rank <= MOST_AXES)
        failure = API(GetDimensions, void *, int64_t *, size_t)(info, found->dims, found->rank);
    RELEASE(TensorTypeAndShapeInfo, info);
    return failure;
}

static status *read_input(void *context, size_t index, shape *found, void **data)
{
    void *value;

    PASS_ON(API(KernelContext_GetInput, void *, size_t, void **)(context, index, &value));
    return read_value(value, found, data);
}

static status *compute(void *kernel, void *context)
{
    const kernel_op *op = ((const kernel_node *)kernel)->op;
    shape shapes[MOST_TENSORS], *in = shapes + op->output_count;
    void *buffers[MOST_TENSORS], *value;
    int64_t size[MOST_TENSORS];
    session_threads threads = {kernel, context};

    for (size_t i = 0; i < op->read_count; i++)
        PASS_ON(read_input(context, (size_t)op->read[i], &in[i], &buffers[op->output_count + i]));
    PASS_ON(failure_of(op->measure(context, in, size, shapes)));
    for (size_t i = 0; i < op->output_count; i++) {
        PASS_ON(API(KernelContext_GetOutput, void *, size_t, const int64_t *, size_t,
                    void **)(context, i, shapes[i].dims, shapes[i].rank, &value));
        PASS_ON(API(GetTensorMutableData, void *, void **)(value, &buffers[i]));
    }

    int outcome = op->kernel(size, buffers,
                             &(pool){size_of_session, run_in_session, &threads, allocate_in_session,
                                     release_in_session, threads.node->kept});

    if (threads.allocator)
        RELEASE(Allocator, threads.allocator);
    return threads.failure ? threads.failure : failure_of(outcome);
}

static const char *name_of(const custom_op *op)
{
    return ((const kernel_op *)op)->name;
}

static const char *provider_of(const custom_op *op)
{
    (void)op;
    return "CPUExecutionProvider";
}

static size_t count_inputs(const custom_op *op)
{
    return ((const kernel_op *)op)->input_count;
}

static size_t count_outputs(const custom_op *op)
{
    return ((const kernel_op *)op)->output_count;
}

static int input_type(const custom_op *op, size_t index)
{
    return ((const kernel_op *)op)->types[index];
}

static int output_type(const custom_op *op, size_t index)
{
    return input_type(op, count_inputs(op) + index);
}

/* Each input and output is required, and in the default memory. */
static int as_usual(const custom_op *op, size_t index)
{
    (void)op;
    (void)index;
    return 0;
}

static status *create_kernel(const custom_op *op, const api_entry *api, const void *info,
                             void **kernel)
{
    kernel_node *node = malloc(sizeof *node);

    (void)api;
    (void)info;
    if (!node)
        return failure_of(NO_MEMORY);
    *node = (kernel_node){(const kernel_op *)op, 1};
    *kernel = node;
    return NULL;
}

static void destroy_kernel(void *kernel)
{
    for (int slot = 0; slot < MOST_TENSORS; slot++)
        free(((kernel_node *)kernel)->kept[slot]);
    free(kernel);
}

/* fallback.h has the functions that make, run and destroy a node. */
#define OPERATOR                                                                                   \
    {                                                                                              \
        .version = API_VERSION, .GetName = name_of, .GetExecutionProviderType = provider_of,       \
        .GetInputType = input_type, .GetInputTypeCount = count_inputs,                             \
        .GetOutputType = output_type, .GetOutputTypeCount = count_outputs,                         \
        .KernelDestroy = destroy_both, .GetInputCharacteristic = as_usual,                         \
        .GetOutputCharacteristic = as_usual, .GetInputMemoryType = as_usual,                       \
        .CreateKernelV2 = create_both, .KernelComputeV2 = run_either                               \
    }

/* Sessions borrow the domain, so one is made for all of them, and kept. */
SELDOM status *register_operators(void *options, const api_base *base, const char *name,
                                  const kernel_op *const *operators)
{
    static void *kept;
    void *domain = __atomic_load_n(&kept, __ATOMIC_ACQUIRE);
    const api_entry *api = base->GetApi(API_VERSION);

    __atomic_store_n(&runtime, api ? api : base->GetApi(1), __ATOMIC_RELAXED);
    if (!api)
        return API(CreateStatus, int, const char *)(
            STATUS_FAIL, "fuseplan: these kernels need ONNX Runtime 1.17 or newer");
    if (!CPU_HAS_THEM)
        return failure_of(BAD_CPU);
    if (!*operators) /* All empty libraries have one name, which a session takes only once. */
        return NULL;
    if (!domain) {
        PASS_ON(API(CreateCustomOpDomain, const char *, void **)(name, &domain));
        for (; *operators; operators++)
            PASS_ON(
                API(CustomOpDomain_Add, void *, const custom_op *)(domain, &(*operators)->table));
        __atomic_store_n(&kept, domain, __ATOMIC_RELEASE);
    }
    return API(AddCustomOpDomain, void *, void *)(options, domain);
}
