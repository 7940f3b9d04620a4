/* A kernel is made for the shapes and constants that its model leads one to expect, and ONNX
 * Runtime does not enforce them all. On anything else the node's original operators run, in a
 * session of their own. The node holds them as a model, in its attribute `original`, with inputs
 * and outputs that are named by their positions: i0, o0 and so on. */
#include <stdio.h>

enum {
    API_CreateEnv = 3,
    API_CreateSessionFromArray = 8,
    API_Run = 9,
    API_CreateSessionOptions = 10,
    API_DisableCpuMemArena = 19,
    API_SetSessionGraphOptimizationLevel = 23,
    API_SetIntraOpNumThreads = 24,
    API_GetAllocatorWithDefaultOptions = 78,
    API_ReleaseEnv = 92,
    API_ReleaseSession = 95,
    API_ReleaseValue = 96,
    API_ReleaseSessionOptions = 100,
    API_KernelInfoGetAttribute_tensor = 236,
};
enum { LOG_ERRORS = 3, NO_OPTIMISATION = 0, TYPE_UINT8 = 2, TYPE_INT64 = 7, TYPE_BOOL = 9 };

static size_t count_elements(const shape *of)
{
    size_t count = 1;

    for (size_t axis = 0; axis < of->rank && axis < MOST_AXES; axis++)
        count *= (size_t)of->dims[axis];
    return count;
}

/* ---- What a kernel was made for -------------------------------------------------------------- */

typedef struct {
    size_t index;
    uint64_t value;
} element;

SELDOM int holds(void *context, size_t input, size_t width, size_t count, const element *expected,
                 size_t listed)
{
    shape found;
    void *data;
    status *failure = read_input(context, input, &found, &data);
    int fits = !failure && count_elements(&found) == count;

    if (failure)
        RELEASE(Status, failure);
    for (size_t i = 0; fits && i < listed; i++)
        fits = memcmp((char *)data + expected[i].index * width, &expected[i].value, width) == 0;
    return fits;
}

#define HOLDS(input, type, count, ...)                                                             \
    holds(context, input, sizeof(type), count, (const element[]){__VA_ARGS__},                     \
          sizeof((const element[]){__VA_ARGS__}) / sizeof(element))

/* ---- The original model, with its constants -------------------------------------------------- */

static int is_packed(const kernel_op *op, size_t input)
{
    return op->is_packed && op->is_packed[input];
}

static size_t width_of(int type)
{
    return type == TYPE_INT64 ? 8 : type == TYPE_BOOL || type == TYPE_UINT8 ? 1 : 4;
}

/* Protobuf allows a number any padding. So each field's tag and number take this many bytes. */
enum { FIELD = 6, NAME_SIZE = 24 };

static void put_field(FILE *out, int tag, size_t number)
{
    fputc(tag, out);
    for (int i = 1; i < FIELD; i++, number >>= 7)
        fputc((int)(number & 127) | (i < FIELD - 1) << 7, out);
}

/* Protobuf merges what follows a message into it. Up to IR version 3, an input that has an
 * initializer is a constant. */
static status *put_constant(FILE *out, void *context, size_t input, int type)
{
    enum { IR_VERSION = 1 << 3, GRAPH = 7 << 3 | 2, INITIALIZER = 5 << 3 | 2 };
    enum { DIMS = 1 << 3, DATA_TYPE = 2 << 3, NAME = 8 << 3 | 2, RAW_DATA = 9 << 3 | 2 };
    char name[NAME_SIZE];
    shape size;
    void *data;

    PASS_ON(read_input(context, input, &size, &data));

    size_t letters = (size_t)snprintf(name, sizeof name, "i%zu", input);
    size_t bytes = count_elements(&size) * width_of(type);
    size_t length = (size.rank + 3) * FIELD + letters + bytes;

    if (size.rank > MOST_AXES)
        return failure_of(BAD_SHAPE);
    put_field(out, IR_VERSION, 3);
    put_field(out, GRAPH, FIELD + length);
    put_field(out, INITIALIZER, length);
    for (size_t axis = 0; axis < size.rank; axis++)
        put_field(out, DIMS, (size_t)size.dims[axis]);
    put_field(out, DATA_TYPE, (size_t)type);
    put_field(out, NAME, letters);
    fputs(name, out);
    put_field(out, RAW_DATA, bytes);
    fwrite(data, 1, bytes, out);
    return NULL;
}

static status *put_model(FILE *out, const kernel_op *op, void *model, void *context)
{
    shape size;
    void *bytes;

    PASS_ON(read_value(model, &size, &bytes));
    fwrite(bytes, 1, count_elements(&size), out);
    for (size_t i = 0; i < op->input_count; i++)
        if (is_packed(op, i))
            PASS_ON(put_constant(out, context, i, op->types[i]));
    return failure_of(fflush(out) == 0 && !ferror(out) ? DONE : NO_MEMORY);
}

/* ---- The original operators ------------------------------------------------------------------ */

typedef struct {
    void *environment, *session;
} original_session;

typedef struct {
    const kernel_op *op;
    void *kernel;
    void *model;              /* a tensor of bytes, or NULL */
    original_session *opened; /* on first use */
} kernel_or_original;

static void close_original(original_session *own)
{
    if (own && own->session)
        RELEASE(Session, own->session);
    if (own && own->environment)
        RELEASE(Env, own->environment);
    free(own);
}

/* Many nodes may need a session, so none keeps threads or memory. */
static status *load_original(const char *bytes, size_t length, void *options, original_session *own)
{
    PASS_ON(API(SetIntraOpNumThreads, void *, int)(options, 1));
    PASS_ON(API(DisableCpuMemArena, void *)(options));
    PASS_ON(API(SetSessionGraphOptimizationLevel, void *, int)(options, NO_OPTIMISATION));
    PASS_ON(API(CreateEnv, int, const char *, void **)(LOG_ERRORS, "", &own->environment));
    return API(CreateSessionFromArray, void *, const void *, size_t, void *,
               void **)(own->environment, bytes, length, options, &own->session);
}

/* Runs may overlap. The first to open a session keeps it. */
static status *open_original(kernel_or_original *node, void *context)
{
    original_session *none = NULL;
    void *options;

    if (__atomic_load_n(&node->opened, __ATOMIC_ACQUIRE))
        return NULL;
    PASS_ON(API(CreateSessionOptions, void **)(&options));

    original_session *own = calloc(1, sizeof *own);
    char *bytes = NULL;
    size_t length;
    FILE *out = own ? open_memstream(&bytes, &length) : NULL;
    status *failure = out ? put_model(out, node->op, node->model, context) : failure_of(NO_MEMORY);

    if (!failure)
        failure = load_original(bytes, length, options, own);
    if (out)
        fclose(out);
    free(bytes);
    RELEASE(SessionOptions, options);
    if (failure || !__atomic_compare_exchange_n(&node->opened, &none, own, 0, __ATOMIC_ACQ_REL,
                                                __ATOMIC_ACQUIRE))
        close_original(own);
    return failure;
}

static status *copy_output(void *context, size_t index, void *result, int type)
{
    void *from, *to, *output;
    shape size;

    PASS_ON(read_value(result, &size, &from));
    if (size.rank > MOST_AXES)
        return failure_of(BAD_SHAPE);
    PASS_ON(API(KernelContext_GetOutput, void *, size_t, const int64_t *, size_t,
                void **)(context, index, size.dims, size.rank, &output));
    PASS_ON(API(GetTensorMutableData, void *, void **)(output, &to));
    if (count_elements(&size) > 0)
        memcpy(to, from, count_elements(&size) * width_of(type));
    return NULL;
}

/* Each list has the inputs, then the outputs. */
static status *run_original(const kernel_or_original *node, void *context, const char **names,
                            void **values)
{
    size_t inputs = node->op->input_count, outputs = node->op->output_count, fed = 0;

    for (size_t i = 0; i < inputs; i++) {
        if (is_packed(node->op, i))
            continue;
        PASS_ON(API(KernelContext_GetInput, void *, size_t, void **)(context, i, &values[fed]));
        names[fed++] = names[i];
    }
    PASS_ON(API(Run, void *, void *, const char **, void **, size_t, const char **, size_t,
                void **)(node->opened->session, NULL, names, values, fed, names + inputs, outputs,
                         values + inputs));
    for (size_t i = 0; i < outputs; i++)
        PASS_ON(copy_output(context, i, values[inputs + i], node->op->types[inputs + i]));
    return NULL;
}

SELDOM status *fall_back(kernel_or_original *node, void *context)
{
    size_t inputs = node->op->input_count, count = inputs + node->op->output_count;
    char(*texts)[NAME_SIZE] = calloc(count, NAME_SIZE);
    const char **names = calloc(count, sizeof *names);
    void **values = calloc(count, sizeof *values);
    int has_room = texts && names && values;

    for (size_t i = 0; has_room && i < count; i++) {
        snprintf(texts[i], NAME_SIZE, "%c%zu", i < inputs ? 'i' : 'o', i < inputs ? i : i - inputs);
        names[i] = texts[i];
    }

    status *failure = has_room ? run_original(node, context, names, values) : failure_of(NO_MEMORY);

    for (size_t i = inputs; has_room && i < count; i++)
        if (values[i])
            RELEASE(Value, values[i]);
    free(texts);
    free(names);
    free(values);
    return failure;
}

/* ---- The operator ---------------------------------------------------------------------------- */

SELDOM status *run_either(void *state, void *context)
{
    kernel_or_original *node = state;
    status *failure = compute(node->kernel, context);

    /* After a division by zero the original has only an error to add, or in old versions a trap. */
    if (!failure ||
        ((int (*)(const status *))runtime[API_GetErrorCode])(failure) == STATUS_RUNTIME_EXCEPTION)
        return failure;
    RELEASE(Status, failure);
    failure = node->model ? open_original(node, context) : NULL;
    if (node->model && !failure)
        return fall_back(node, context);
    /* Up to version 1.22, the runtime's Python package allows no second environment. */
    if (failure)
        RELEASE(Status, failure);
    __atomic_store_n(&cannot_ask, 1, __ATOMIC_RELAXED);
    return compute(node->kernel, context);
}

SELDOM void destroy_both(void *state)
{
    kernel_or_original *node = state;

    destroy_kernel(node->kernel);
    close_original(node->opened);
    if (node->model)
        RELEASE(Value, node->model);
    free(node);
}

static status *read_model(const void *info, void **model)
{
    void *allocator;

    PASS_ON(API(GetAllocatorWithDefaultOptions, void **)(&allocator));
    return API(KernelInfoGetAttribute_tensor, const void *, const char *, void *,
               void **)(info, "original", allocator, model);
}

SELDOM status *create_both(const custom_op *op, const api_entry *api, const void *info,
                           void **state)
{
    kernel_or_original made = {(const kernel_op *)op};

    PASS_ON(create_kernel(op, api, info, &made.kernel));
    *state = malloc(sizeof made);
    if (!*state) {
        destroy_kernel(made.kernel);
        return failure_of(NO_MEMORY);
    }

    /* If a tool has stripped the attribute, the kernel still runs what it was made for. */
    status *missing = read_model(info, &made.model);

    if (missing)
        RELEASE(Status, missing);
    memcpy(*state, &made, sizeof made);
    return NULL;
}
