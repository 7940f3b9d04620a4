/* A framework on an NVIDIA GPU: plan a residual and a norm, print their kernel, and launch it.
 *
 *   cc examples/cuda.c $(pkg-config --cflags --libs fuseplan)
 *
 * That prints the source, and needs no CUDA. To launch too, add
 *
 *   -DWITH_CUDA -I/usr/local/cuda/include -L/usr/local/cuda/lib64 -lcudart */
#include <fuseplan.h>
#include <stdio.h>

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

enum { X, RESIDUAL, SCALE, SUM, NORMED, VALUE_COUNT };
enum { ROWS = 64, WIDTH = 1024 };

#define TRY(call)                                                                                  \
    do {                                                                                           \
        if ((call) != FP_OK)                                                                       \
            return error->status;                                                                  \
    } while (0)

static fp_status describe(fp_builder *builder, fp_model **model, fp_error *error)
{
    const fp_value added[] = {X, RESIDUAL}, normed[] = {SUM, SCALE}, results[] = {SUM, NORMED};
    fp_op_spec add = {sizeof add, 0, "add", NULL, added, 2, &results[0], 1};
    fp_op_spec norm = {sizeof norm, 1, "rms_norm", "epsilon=1e-6", normed, 2, &results[1], 1};

    for (fp_value value = 0, made; value < VALUE_COUNT; value++) {
        fp_value_spec input = {sizeof input, FP_VALUE_INPUT, NULL,
                               value == SCALE ? "f32[1024]" : "f32[rows, 1024]"};

        TRY(fp_builder_add_value(builder, value < SUM ? &input : NULL, &made, error));
    }
    TRY(fp_builder_add_op(builder, &add, error));
    TRY(fp_builder_add_op(builder, &norm, error));
    TRY(fp_builder_add_output(builder, NORMED, error));
    return fp_builder_finish(builder, model, error);
}

/* This framework has no fused kernels of its own. It is not asked about generated ones. */
static int can_run(void *context, const fp_fusion *candidate)
{
    (void)context;
    (void)candidate;
    return 0;
}

static int print(void *stream, const char *bytes, size_t size)
{
    return fwrite(bytes, 1, size, stream) != size;
}

#ifdef WITH_CUDA
enum { DEVICE = 0 };

/* The arguments are the results' addresses, the operands', and the symbols' values. */
static fp_status launch(fp_cuda_kernels *kernels, const fp_fusion *fusion, fp_error *error)
{
    float *tensors[VALUE_COUNT];
    int64_t arguments[VALUE_COUNT + 1], rows = ROWS;
    size_t count = 0, bytes;
    void *workspace = NULL;
    cudaStream_t stream;

    for (int value = 0; value < VALUE_COUNT; value++) {
        cudaMallocManaged((void **)&tensors[value], sizeof(float) * ROWS * WIDTH,
                          cudaMemAttachGlobal);
        for (int i = 0; i < ROWS * WIDTH; i++)
            tensors[value][i] = 3;
    }
    for (size_t i = 0; i < fusion->result_count; i++)
        arguments[count++] = (int64_t)tensors[fusion->results[i]];
    for (size_t i = 0; i < fusion->operand_count; i++)
        arguments[count++] = (int64_t)tensors[fusion->operands[i]];
    arguments[count] = rows;
    TRY(fp_cuda_workspace_size(kernels, 0, &rows, &bytes, error));
    cudaMalloc(&workspace, bytes);
    cudaStreamCreate(&stream);
    TRY(fp_cuda_launch(kernels, 0, arguments, workspace, stream, error));
    cudaStreamSynchronize(stream);
    printf("// The last element is %.3f.\n", tensors[NORMED][ROWS * WIDTH - 1]);
    return FP_OK;
}
#else
enum { DEVICE = FP_NO_DEVICE };
#endif

typedef struct {
    fp_builder *builder;
    fp_model *model;
    fp_plan *plan;
    fp_cuda_kernels *kernels;
} handles;

static fp_status run(handles *h, fp_error *error)
{
    fp_plan_options planning = {sizeof planning, "h100", .flags = FP_PLAN_GENERATE,
                                .can_run = can_run};
    fp_cuda_options compiling = {sizeof compiling, DEVICE};
    fp_fusion fusion = {sizeof fusion};

    TRY(fp_builder_create(NULL, &h->builder, error));
    TRY(describe(h->builder, &h->model, error));
    TRY(fp_plan_create(h->model, &planning, &h->plan, error));
    TRY(fp_plan_get_fusion(h->plan, 0, &fusion, error));
    TRY(fp_cuda_kernels_create(h->plan, &compiling, &h->kernels, error));
    TRY(fp_cuda_write_source(h->kernels, 0, 0, &(fp_sink){print, stdout}, error));
#ifdef WITH_CUDA
    TRY(launch(h->kernels, &fusion, error));
#endif
    return FP_OK;
}

int main(void)
{
    handles h = {0};
    fp_error error;
    fp_status status = run(&h, &error);

    if (status != FP_OK)
        fprintf(stderr, "%s\n", error.message);
    fp_cuda_kernels_free(h.kernels);
    fp_plan_free(h.plan);
    fp_model_free(h.model);
    fp_builder_free(h.builder);
    return status != FP_OK;
}
