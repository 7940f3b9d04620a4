"""fuseplan.h, in ctypes. A test checks each layout against the C compiler's."""

import ctypes
import functools
import os
from ctypes import POINTER, Structure, c_char, c_char_p, c_int, c_size_t, c_uint32, c_uint64
from ctypes import c_void_p as pointer
from importlib import resources

from fuseplan._errors import DependencyError

OK, ERR_NOMEM, ERR_ARGUMENT, ERR_IO = range(4)
ERR_OVERFLOW = 7
ERR_UNSUPPORTED, ERR_ILLEGAL_FUSION, ERR_INTERNAL, ERR_COMPILER, ERR_DEVICE = 9, 11, 12, 14, 15
FORMAT_TEXT, FORMAT_JSON, FORMAT_CSV, FORMAT_DOT, FORMAT_HTML = range(5)
VALUE_RESULT, VALUE_INPUT, VALUE_WEIGHT, VALUE_LITERAL, VALUE_KEPT_INPUT, VALUE_CHANGED_INPUT = (
    range(6)
)
NO_VALUE = 2**32 - 1
NO_DEVICE = -1
NO_FUSION = 2**64 - 1
PLAN_ALL_CANDIDATES, PLAN_GENERATE, PLAN_RECOMPUTE = 1, 4, 8
PLAN_FASTEST, PLAN_PORTABLE = 16, 32
# In the order of their enums.
CONVENTIONS = ("kernel", "onnx")
STRATEGIES = ("optimal", "greedy", "all", "none")
OBJECTIVES = ("median", "p95")

Write = ctypes.CFUNCTYPE(c_int, pointer, pointer, c_size_t)
Producer = ctypes.CFUNCTYPE(c_int, pointer, pointer, pointer)
StopCallback = ctypes.CFUNCTYPE(c_int, pointer)
FusionFilter = ctypes.CFUNCTYPE(c_int, pointer, pointer)


class Error(Structure):
    _fields_ = (("status", c_int), ("message", c_char * 508))


class Sink(Structure):
    _fields_ = (("write", Write), ("context", pointer))


class ValueSpec(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("kind", c_int),
        ("name", c_char_p),
        ("type", c_char_p),
        ("values", c_char_p),
    )


class OpSpec(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("id", c_uint64),
        ("op", c_char_p),
        ("params", c_char_p),
        ("operands", POINTER(c_uint32)),
        ("operand_count", c_size_t),
        ("results", POINTER(c_uint32)),
        ("result_count", c_size_t),
        ("after", POINTER(c_uint64)),
        ("after_count", c_size_t),
        ("name", c_char_p),
        ("label", c_char_p),
        ("flags", c_uint64),
        ("remark", c_char_p),
    )


class DimBinding(Structure):
    _fields_ = (("name", c_char_p), ("value", c_uint64))


class ShapeBinding(Structure):
    _fields_ = (("input", c_char_p), ("dims", POINTER(c_uint64)), ("rank", c_size_t))


class SizeOptions(Structure):
    _fields_ = (
        ("dims", POINTER(DimBinding)),
        ("dim_count", c_size_t),
        ("shapes", POINTER(ShapeBinding)),
        ("shape_count", c_size_t),
    )


class ProfileChoice(Structure):
    _fields_ = (
        ("objective", c_int),
        ("paths", POINTER(c_char_p)),
        ("count", c_size_t),
        ("hardware", c_char_p),
    )


class Hardware(Structure):
    _fields_ = (("device", c_char_p), ("architecture", c_char_p), ("driver", c_char_p))


class ProfileOptions(Structure):
    _fields_ = (("size", c_size_t), ("paths", POINTER(c_char_p)), ("count", c_size_t))


class CostOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("target", c_char_p),
        ("sizes", SizeOptions),
        ("warnings", Sink),
        ("convention", c_int),
        ("registry", pointer),
        ("passes", pointer),
        ("profiles", ProfileChoice),
    )


class PlanOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("target", c_char_p),
        ("sizes", SizeOptions),
        ("warnings", Sink),
        ("pins", POINTER(c_char_p)),
        ("pin_count", c_size_t),
        ("bans", POINTER(c_char_p)),
        ("ban_count", c_size_t),
        ("cache", c_char_p),
        ("strategy", c_int),
        ("budget", c_uint32),
        ("flags", c_uint64),
        ("registry", pointer),
        ("passes", pointer),
        ("profiles", ProfileChoice),
        ("can_run", FusionFilter),
    )


class Estimate(Structure):
    _fields_ = (("flops", c_uint64), ("bytes", c_uint64), ("overhead_ns", c_uint64))


class Totals(Structure):
    _fields_ = (
        ("estimate", Estimate),
        ("time_ns", ctypes.c_double),
        ("kernels", c_uint64),
        ("uncounted", c_uint64),
        ("peak_bytes", c_uint64),
    )


class PlanSummary(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("before", Totals),
        ("baseline", Totals),
        ("after", Totals),
        ("lower_bound_ns", ctypes.c_double),
        ("fusion_count", c_size_t),
        ("overruled_types", c_size_t),
    )


class Param(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("word", c_char_p),
        ("integers", POINTER(ctypes.c_int64)),
        ("floats", POINTER(ctypes.c_double)),
        ("count", c_size_t),
        ("is_list", c_int),
    )


class StridedView(Structure):
    _fields_ = (("rank", c_size_t), ("dims", POINTER(c_char_p)), ("strides", POINTER(c_char_p)))


class Fusion(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("kind", c_char_p),
        ("nodes", POINTER(c_uint64)),
        ("node_count", c_size_t),
        ("operands", POINTER(c_uint32)),
        ("operand_count", c_size_t),
        ("results", POINTER(c_uint32)),
        ("result_count", c_size_t),
        ("parts", Estimate),
        ("fused", Estimate),
        ("parts_ns", ctypes.c_double),
        ("fused_ns", ctypes.c_double),
        ("kernel", c_char_p),
        ("symbols", POINTER(c_char_p)),
        ("symbol_count", c_size_t),
        ("op", c_char_p),
        ("params", c_char_p),
        ("op_operands", POINTER(c_uint32)),
        ("op_operand_count", c_size_t),
        ("op_views", POINTER(c_char_p)),
        ("op_params", POINTER(Param)),
        ("op_param_count", c_size_t),
        ("op_strided_views", POINTER(POINTER(StridedView))),
        ("recomputed", POINTER(c_uint64)),
        ("recomputed_count", c_size_t),
        ("overwritable", POINTER(c_uint64)),
    )


class Step(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("fusion", c_size_t),
        ("node", c_uint64),
        ("operands", POINTER(c_uint32)),
    )


class WriteOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("format", c_int),
        ("weight_folder", c_char_p),
        ("warnings", Sink),
        ("kernels", pointer),
        ("library_path", c_char_p),
    )


class CudaOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_int),
        ("threads", ctypes.c_uint),
        ("driver", c_char_p),
        ("nvrtc", c_char_p),
        ("should_stop", StopCallback),
    )


_NEW_HANDLE, _SINK = POINTER(pointer), POINTER(Sink)
# The parameters of each function that returns an fp_status, before its fp_error.
_FALLIBLE: dict[str, tuple[type, ...]] = {
    "fp_model_open": (c_char_p, pointer, _NEW_HANDLE),
    "fp_model_open_bytes": (c_char_p, c_size_t, pointer, _NEW_HANDLE),
    "fp_builder_create": (pointer, _NEW_HANDLE),
    "fp_builder_add_value": (pointer, POINTER(ValueSpec), POINTER(c_uint32)),
    "fp_builder_add_op": (pointer, POINTER(OpSpec)),
    "fp_builder_add_output": (pointer, c_uint32),
    "fp_builder_finish": (pointer, _NEW_HANDLE),
    "fp_model_write": (pointer, POINTER(WriteOptions), _SINK),
    "fp_model_save": (pointer, POINTER(WriteOptions), c_char_p),
    "fp_costs_create": (pointer, POINTER(CostOptions), _NEW_HANDLE),
    "fp_costs_write": (pointer, c_int, _SINK),
    "fp_plan_create": (pointer, POINTER(PlanOptions), _NEW_HANDLE),
    "fp_plan_write": (pointer, c_int, _SINK),
    "fp_plan_explain": (pointer, c_char_p, c_char_p, c_int, _SINK),
    "fp_plan_get_summary": (pointer, POINTER(PlanSummary)),
    "fp_plan_get_fusion": (pointer, c_size_t, POINTER(Fusion)),
    "fp_plan_count_steps": (pointer, POINTER(c_size_t)),
    "fp_plan_get_step": (pointer, c_size_t, POINTER(Step)),
    "fp_plan_apply": (pointer, _NEW_HANDLE),
    "fp_kernels_create": (pointer, StopCallback, pointer, _NEW_HANDLE),
    "fp_kernels_write": (pointer, _SINK),
    "fp_cuda_kernels_create": (pointer, POINTER(CudaOptions), _NEW_HANDLE),
    "fp_cuda_count_sources": (pointer, c_size_t, POINTER(c_size_t)),
    "fp_cuda_write_source": (pointer, c_size_t, c_size_t, _SINK),
    "fp_cuda_workspace_size": (pointer, c_size_t, c_char_p, POINTER(c_size_t)),
    "fp_cuda_launch": (pointer, c_size_t, c_char_p, pointer, pointer),
    "fp_plan_record": (pointer, c_uint64, ctypes.c_double, POINTER(Hardware), _SINK),
    "fp_profile_import": (POINTER(ProfileOptions), pointer, _SINK),
    "fp_write_target": (c_char_p, pointer, _SINK),
    "fp_write_file": (c_char_p, Producer, pointer),
}
_FREES = (
    "fp_builder_free",
    "fp_model_free",
    "fp_costs_free",
    "fp_plan_free",
    "fp_kernels_free",
    "fp_cuda_kernels_free",
)


@functools.cache
def library() -> ctypes.CDLL:
    """Load the wheel's library, or the one that FUSEPLAN_LIBRARY names. Calls release the GIL."""
    path = os.environ.get("FUSEPLAN_LIBRARY") or resources.files("fuseplan") / "libfuseplan.so"
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        raise DependencyError(
            f"cannot load libfuseplan ({error}); install the system's igraph, jansson and xxHash "
            "libraries, then this package again"
        ) from error
    for name, parameters in _FALLIBLE.items():
        getattr(loaded, name).argtypes = (*parameters, POINTER(Error))
    for name in _FREES:
        getattr(loaded, name).argtypes = (pointer,)
        getattr(loaded, name).restype = None
    return loaded
