/* Holds what runtime/onnxruntime.h assumes to ONNX Runtime's own onnxruntime_c_api.h, which
 * `./dev portability` puts before this file. To compile is to pass. */
#define INSTRUCTIONS "none"
#define CPU_HAS_THEM 1
#include "../../backends/cpu/runtime/launch.h"
#include "../../backends/onnxruntime/runtime/onnxruntime.h"

#include "../../backends/onnxruntime/runtime/doubts.h"
#include "../../backends/onnxruntime/runtime/fallback.h"

#define CHECK(condition) _Static_assert(condition, #condition)

/* The library passes a `void *` for each opaque pointer, and an `int` for each enum. */
#define ENTRY(name, result, ...)                                                                   \
    CHECK(offsetof(OrtApi, name) == API_##name * sizeof(api_entry));                               \
    CHECK(_Generic(((OrtApi *)0)->name, result(*)(__VA_ARGS__) : 1, default : 0))

ENTRY(CreateStatus, OrtStatus *, OrtErrorCode, const char *);
ENTRY(GetErrorCode, OrtErrorCode, const OrtStatus *);
ENTRY(CreateCustomOpDomain, OrtStatus *, const char *, OrtCustomOpDomain **);
ENTRY(CustomOpDomain_Add, OrtStatus *, OrtCustomOpDomain *, const OrtCustomOp *);
ENTRY(AddCustomOpDomain, OrtStatus *, OrtSessionOptions *, OrtCustomOpDomain *);
ENTRY(GetTensorMutableData, OrtStatus *, OrtValue *, void **);
ENTRY(GetDimensionsCount, OrtStatus *, const OrtTensorTypeAndShapeInfo *, size_t *);
ENTRY(GetDimensions, OrtStatus *, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t);
ENTRY(GetTensorTypeAndShape, OrtStatus *, const OrtValue *, OrtTensorTypeAndShapeInfo **);
ENTRY(KernelContext_GetInput, OrtStatus *, const OrtKernelContext *, size_t, const OrtValue **);
ENTRY(KernelContext_GetOutput, OrtStatus *, OrtKernelContext *, size_t, const int64_t *, size_t,
      OrtValue **);
ENTRY(ReleaseStatus, void, OrtStatus *);
ENTRY(ReleaseTensorTypeAndShapeInfo, void, OrtTensorTypeAndShapeInfo *);
ENTRY(KernelContext_ParallelFor, OrtStatus *, const OrtKernelContext *, void (*)(void *, size_t),
      size_t, size_t, void *);
ENTRY(CreateCpuMemoryInfo, OrtStatus *, OrtAllocatorType, OrtMemType, OrtMemoryInfo **);
ENTRY(KernelContext_GetAllocator, OrtStatus *, const OrtKernelContext *, const OrtMemoryInfo *,
      OrtAllocator **);
ENTRY(AllocatorAlloc, OrtStatus *, OrtAllocator *, size_t, void **);
ENTRY(AllocatorFree, OrtStatus *, OrtAllocator *, void *);
ENTRY(ReleaseMemoryInfo, void, OrtMemoryInfo *);
ENTRY(ReleaseAllocator, void, OrtAllocator *);
CHECK((int)OrtArenaAllocator == ARENA_ALLOCATOR && sizeof(OrtAllocatorType) == sizeof(int));

ENTRY(CreateEnv, OrtStatus *, OrtLoggingLevel, const char *, OrtEnv **);
ENTRY(CreateSessionFromArray, OrtStatus *, const OrtEnv *, const void *, size_t,
      const OrtSessionOptions *, OrtSession **);
ENTRY(Run, OrtStatus *, OrtSession *, const OrtRunOptions *, const char *const *,
      const OrtValue *const *, size_t, const char *const *, size_t, OrtValue **);
ENTRY(CreateSessionOptions, OrtStatus *, OrtSessionOptions **);
ENTRY(DisableCpuMemArena, OrtStatus *, OrtSessionOptions *);
ENTRY(SetSessionGraphOptimizationLevel, OrtStatus *, OrtSessionOptions *, GraphOptimizationLevel);
ENTRY(SetIntraOpNumThreads, OrtStatus *, OrtSessionOptions *, int);
ENTRY(GetAllocatorWithDefaultOptions, OrtStatus *, OrtAllocator **);
ENTRY(KernelInfoGetAttribute_tensor, OrtStatus *, const OrtKernelInfo *, const char *,
      OrtAllocator *, OrtValue **);
ENTRY(ReleaseEnv, void, OrtEnv *);
ENTRY(ReleaseStatus, void, OrtStatus *);
ENTRY(ReleaseSession, void, OrtSession *);
ENTRY(ReleaseValue, void, OrtValue *);
ENTRY(ReleaseSessionOptions, void, OrtSessionOptions *);
CHECK((int)ORT_LOGGING_LEVEL_ERROR == LOG_ERRORS && (int)ORT_DISABLE_ALL == NO_OPTIMISATION);
CHECK((int)ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 == TYPE_INT64 &&
      (int)ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 == TYPE_UINT8 &&
      (int)ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL == TYPE_BOOL);

#define PLACE(name) CHECK(offsetof(OrtCustomOp, name) == offsetof(custom_op, name))
#define METHOD(name, result, ...)                                                                  \
    PLACE(name);                                                                                   \
    CHECK(_Generic(((OrtCustomOp *)0)->name, result(*)(__VA_ARGS__) : 1, default : 0))

PLACE(version);
PLACE(CreateKernel);
METHOD(GetName, const char *, const OrtCustomOp *);
METHOD(GetExecutionProviderType, const char *, const OrtCustomOp *);
METHOD(GetInputType, ONNXTensorElementDataType, const OrtCustomOp *, size_t);
METHOD(GetInputTypeCount, size_t, const OrtCustomOp *);
METHOD(GetOutputType, ONNXTensorElementDataType, const OrtCustomOp *, size_t);
METHOD(GetOutputTypeCount, size_t, const OrtCustomOp *);
PLACE(KernelCompute);
METHOD(KernelDestroy, void, void *);
METHOD(GetInputCharacteristic, OrtCustomOpInputOutputCharacteristic, const OrtCustomOp *, size_t);
METHOD(GetOutputCharacteristic, OrtCustomOpInputOutputCharacteristic, const OrtCustomOp *, size_t);
METHOD(GetInputMemoryType, OrtMemType, const OrtCustomOp *, size_t);
METHOD(CreateKernelV2, OrtStatus *, const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *,
       void **);
METHOD(KernelComputeV2, OrtStatus *, void *, OrtKernelContext *);
PLACE(InferOutputShapeFn);
PLACE(GetStartVersion);
PLACE(GetEndVersion);

/* The runtime reads no further for an operator of this version. */
CHECK(sizeof(custom_op) == offsetof(OrtCustomOp, GetMayInplace));
CHECK(API_VERSION <= ORT_API_VERSION);
CHECK(offsetof(OrtApiBase, GetApi) == offsetof(api_base, GetApi));
CHECK((int)ORT_FAIL == STATUS_FAIL && (int)ORT_INVALID_ARGUMENT == STATUS_INVALID_ARGUMENT &&
      (int)ORT_RUNTIME_EXCEPTION == STATUS_RUNTIME_EXCEPTION);
CHECK(INPUT_OUTPUT_REQUIRED == 0 && OrtMemTypeDefault == 0);
CHECK(sizeof(OrtErrorCode) == sizeof(int) && sizeof(ONNXTensorElementDataType) == sizeof(int) &&
      sizeof(OrtMemType) == sizeof(int) &&
      sizeof(OrtCustomOpInputOutputCharacteristic) == sizeof(int));
