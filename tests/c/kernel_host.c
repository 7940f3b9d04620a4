/* Runs the operators of a generated library as ONNX Runtime would, but with each tensor in a block
 * of exactly its size, so that a sanitizer sees every stray access. It is also small enough to run
 * under an emulator. tests/python/kernel_host.py is the other end of its standard streams.
 *
 *   request  the operator's name in 64 bytes, the number of threads, and a tensor for each input
 *   answer   the length of an error's message, then that message or else a tensor for each output
 *   tensor   the rank, the sizes and the elements
 *
 * Each number takes 64 bits. Loading the library gets an answer too. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#define INSTRUCTIONS "none"
#define CPU_HAS_THEM 1
#include "../../backends/cpu/runtime/launch.h"
#pragma GCC diagnostic ignored "-Wunused-function"
#include "../../backends/onnxruntime/runtime/onnxruntime.h"

#include "../../backends/onnxruntime/runtime/doubts.h"
#include "../../backends/onnxruntime/runtime/fallback.h"

enum { MOST_OPERATORS = 4096, NAME_LENGTH = 64, UNWRITTEN = 0x7B };

typedef struct {
    shape shape;
    size_t size;
    void *data;
} tensor;

typedef struct {
    const custom_op *op;
    int64_t threads;
    tensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
} call;

static const custom_op *operators[MOST_OPERATORS];
static size_t operator_count;

static void allocate(tensor *t, int type)
{
    enum { TYPE_INT8 = 3 };
    int is_byte = type == TYPE_BOOL || type == TYPE_UINT8 || type == TYPE_INT8;

    t->size = type == TYPE_INT64 ? 8 : is_byte ? 1 : 4;
    for (size_t axis = 0; axis < t->shape.rank; axis++)
        t->size *= (size_t)t->shape.dims[axis];

    /* An empty tensor is the end of a block, since a block of no bytes may have one. */
    char *block = malloc(t->size + !t->size);

    if (!block)
        abort();
    t->data = memset(block + !t->size, UNWRITTEN, t->size);
}

static void discard(tensor *t)
{
    if (t->data)
        free((char *)t->data - !t->size);
    t->data = NULL;
}

/* ---- The runtime's API ----------------------------------------------------------------------- */

static status *create_status(int code, const char *message)
{
    (void)code;
    return (status *)message;
}

static status *create_domain(const char *name, void **domain)
{
    *domain = (void *)name;
    return NULL;
}

static status *add_to_domain(void *domain, const custom_op *op)
{
    (void)domain;
    if (operator_count == MOST_OPERATORS)
        abort();
    operators[operator_count++] = op;
    return NULL;
}

static status *add_domain(void *options, void *domain)
{
    (void)options;
    (void)domain;
    return NULL;
}

static status *get_data(void *value, void **data)
{
    *data = ((tensor *)value)->data;
    return NULL;
}

static status *get_shape(void *value, void **info)
{
    *info = &((tensor *)value)->shape;
    return NULL;
}

static status *get_rank(void *info, size_t *rank)
{
    *rank = ((shape *)info)->rank;
    return NULL;
}

static status *get_dims(void *info, int64_t *dims, size_t rank)
{
    memcpy(dims, ((shape *)info)->dims, rank * sizeof *dims);
    return NULL;
}

static void release_nothing(void *object)
{
    (void)object;
}

/* So a kernel has no original nodes to fall back on. */
static status *get_no_allocator(void **allocator)
{
    (void)allocator;
    return create_status(STATUS_FAIL, "the host has no allocator");
}

static status *describe_memory(int allocator, int type, void **info)
{
    (void)allocator;
    (void)type;
    *info = NULL;
    return NULL;
}

static status *get_arena(void *context, void *info, void **allocator)
{
    (void)info;
    *allocator = context;
    return NULL;
}

static status *allocate_block(void *allocator, size_t size, void **block)
{
    (void)allocator;
    *block = malloc(size);
    return NULL;
}

static status *free_block(void *allocator, void *block)
{
    (void)allocator;
    free(block);
    return NULL;
}

static status *get_input(void *context, size_t index, void **value)
{
    *value = &((call *)context)->inputs[index];
    return NULL;
}

static status *get_output(void *context, size_t index, const int64_t *dims, size_t rank,
                          void **value)
{
    call *c = context;
    tensor *output = &c->outputs[index];

    for (size_t axis = 0; axis < rank; axis++)
        if (dims[axis] < 0)
            return create_status(STATUS_FAIL, "an output has a negative size");
    discard(output); /* a kernel that gives up is run again */
    output->shape.rank = rank;
    memcpy(output->shape.dims, dims, rank * sizeof *dims);
    allocate(output, c->op->GetOutputType(c->op, index));
    *value = output;
    return NULL;
}

typedef struct {
    void (*task)(void *data, size_t index);
    void *data;
    int64_t left;
} queue;

/* From the last task to the first, since none may count on another. */
static void *work(void *context)
{
    queue *q = context;

    for (int64_t index; (index = __atomic_sub_fetch(&q->left, 1, __ATOMIC_RELAXED)) >= 0;)
        q->task(q->data, (size_t)index);
    return NULL;
}

static status *parallel_for(void *context, void (*task)(void *, size_t), size_t count,
                            size_t batches, void *data)
{
    queue q = {task, data, (int64_t)count};
    pthread_t second;
    int is_shared = ((call *)context)->threads > 1 && pthread_create(&second, NULL, work, &q) == 0;

    (void)batches;
    work(&q);
    if (is_shared)
        pthread_join(second, NULL);
    return NULL;
}

/* With no original to fall back on, every failure ends alike. */
static int get_code(const status *failure)
{
    (void)failure;
    return STATUS_FAIL;
}

static const api_entry *get_api(uint32_t version)
{
    static const api_entry entries[] = {
        [API_CreateStatus] = (api_entry)create_status,
        [API_GetErrorCode] = (api_entry)get_code,
        [API_CreateCustomOpDomain] = (api_entry)create_domain,
        [API_CustomOpDomain_Add] = (api_entry)add_to_domain,
        [API_AddCustomOpDomain] = (api_entry)add_domain,
        [API_GetTensorMutableData] = (api_entry)get_data,
        [API_GetDimensionsCount] = (api_entry)get_rank,
        [API_GetDimensions] = (api_entry)get_dims,
        [API_GetTensorTypeAndShape] = (api_entry)get_shape,
        [API_KernelContext_GetInput] = (api_entry)get_input,
        [API_KernelContext_GetOutput] = (api_entry)get_output,
        [API_ReleaseTensorTypeAndShapeInfo] = (api_entry)release_nothing,
        [API_ReleaseStatus] = (api_entry)release_nothing,
        [API_GetAllocatorWithDefaultOptions] = (api_entry)get_no_allocator,
        [API_CreateCpuMemoryInfo] = (api_entry)describe_memory,
        [API_ReleaseMemoryInfo] = (api_entry)release_nothing,
        [API_KernelContext_GetAllocator] = (api_entry)get_arena,
        [API_ReleaseAllocator] = (api_entry)release_nothing,
        [API_AllocatorAlloc] = (api_entry)allocate_block,
        [API_AllocatorFree] = (api_entry)free_block,
        [API_KernelContext_ParallelFor] = (api_entry)parallel_for,
    };

    return version <= API_VERSION ? entries : NULL;
}

/* ---- Requests and answers -------------------------------------------------------------------- */

static void receive(void *bytes, size_t size)
{
    if (fread(bytes, 1, size, stdin) != size)
        abort();
}

static void receive_tensor(tensor *t, int type)
{
    receive(&t->shape.rank, sizeof t->shape.rank);
    receive(t->shape.dims, t->shape.rank * sizeof *t->shape.dims);
    allocate(t, type);
    receive(t->data, t->size);
}

static void answer(const status *failure, const tensor *outputs, size_t count)
{
    const char *message = failure ? (const char *)failure : "";
    size_t length = strlen(message);

    fwrite(&length, sizeof length, 1, stdout);
    fputs(message, stdout);
    for (size_t i = 0; !failure && i < count; i++) {
        fwrite(&outputs[i].shape.rank, sizeof outputs[i].shape.rank, 1, stdout);
        fwrite(outputs[i].shape.dims, sizeof(int64_t), outputs[i].shape.rank, stdout);
        fwrite(outputs[i].data, 1, outputs[i].size, stdout);
    }
    fflush(stdout);
}

static void serve(const char *name)
{
    static call c;
    void *kernel;

    c.op = NULL;
    for (size_t i = 0; i < operator_count; i++)
        if (strcmp(operators[i]->GetName(operators[i]), name) == 0)
            c.op = operators[i];
    if (!c.op || c.op->CreateKernelV2(c.op, get_api(API_VERSION), NULL, &kernel))
        abort();
    receive(&c.threads, sizeof c.threads);
    for (size_t i = 0; i < c.op->GetInputTypeCount(c.op); i++)
        receive_tensor(&c.inputs[i], c.op->GetInputType(c.op, i));
    answer(c.op->KernelComputeV2(kernel, &c), c.outputs, c.op->GetOutputTypeCount(c.op));
    c.op->KernelDestroy(kernel);
    for (size_t i = 0; i < MOST_TENSORS; i++) {
        discard(&c.inputs[i]);
        discard(&c.outputs[i]);
    }
}

int main(int count, char **arguments)
{
    void *library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    void *symbol = library ? dlsym(library, "RegisterCustomOps") : NULL;
    status *(*enrol)(void *options, const api_base *base);
    char name[NAME_LENGTH + 1] = "";

    memcpy(&enrol, &symbol, sizeof symbol);
    answer(symbol ? enrol(NULL, &(api_base){get_api}) : (status *)dlerror(), NULL, 0);
    while (fread(name, NAME_LENGTH, 1, stdin) == 1)
        serve(name);
    return 0;
}
