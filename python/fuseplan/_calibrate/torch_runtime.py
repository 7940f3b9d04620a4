"""Kernels in eager PyTorch, on the CPU or on CUDA."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import onnx
import torch
from torch.nn import functional

from fuseplan import _header as fp
from fuseplan._calibrate import cold
from fuseplan._calibrate.pieces import Piece
from fuseplan._calibrate.spread import CPU_REACH, GPU_REACH
from fuseplan._calibrate.timing import Gauge, Timer, clock_for, least_ns, repeats_for, stopwatch
from fuseplan._errors import DependencyError

Call = Callable[[], object]
Work = Mapping[str, Any]

DTYPES = {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float, "f64": torch.double}
CUDA_WARM_UPS, CUDA_REPEATS = 3, 20

# ONNX operators that take their tensors as PyTorch's do.
PLAIN: dict[str, Callable[..., object]] = {
    "Abs": torch.abs, "Add": torch.add, "And": torch.logical_and, "Cos": torch.cos,
    "Div": torch.div, "Equal": torch.eq, "Erf": torch.erf, "Exp": torch.exp, "Greater": torch.gt,
    "IsNaN": torch.isnan, "Less": torch.lt, "Log": torch.log, "MatMul": torch.matmul,
    "Mul": torch.mul, "Neg": torch.neg, "Not": torch.logical_not, "Pow": torch.pow,
    "Reciprocal": torch.reciprocal, "Relu": torch.relu, "Sigmoid": torch.sigmoid, "Sin": torch.sin,
    "Sqrt": torch.sqrt, "Sub": torch.sub, "Tanh": torch.tanh, "Where": torch.where,
    "HardSigmoid": functional.hardsigmoid,
    "NegativeLogLikelihoodLoss": functional.nll_loss,
}  # fmt: skip
# The rest go by fuseplan's name for the op, and run on tensors of the kernel's sizes.
ON_ELEMENTS: dict[str, Callable[..., object]] = {
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "hard_swish": functional.hardswish,
    "relu_clip": functional.relu6,
    "clamp": functional.relu6,
}
ON_ROWS: dict[str, Callable[..., object]] = {
    "reduce_max": lambda x, _: x.amax(-1, keepdim=True),
    "reduce_mean": lambda x, _: x.mean(-1, keepdim=True),
    "reduce_sum": lambda x, _: x.sum(-1, keepdim=True),
    "global_average_pool": lambda x, _: x.mean(-1, keepdim=True),
    "softmax": lambda x, _: x.softmax(-1),
    "log_softmax": lambda x, _: x.log_softmax(-1),
    "layer_norm": lambda x, scale: functional.layer_norm(x, scale.shape, scale, scale),
    "rms_norm": lambda x, scale: functional.rms_norm(x, scale.shape, scale),
}


def _of_sizes(work: Work, device: str) -> Call | None:
    if work["dtype"] not in DTYPES:
        return None
    make = partial(torch.randn, dtype=DTYPES[work["dtype"]], device=device)
    op, rows, length = work.get("op"), work.get("rows", 0), work.get("row_length", 0)
    batch, m, n, k = (work.get(size, 0) for size in ("batch", "m", "n", "k"))
    if op == "flash_attn":
        queries, keys, values = [
            make(1, positions, batch, k).transpose(1, 2)
            if work.get("strided")
            else make(1, batch, positions, k)
            for positions in (m, n, n)
        ]
        return partial(functional.scaled_dot_product_attention, queries, keys, values)
    if work["kind"] == "transposed_matmul":
        return partial(torch.bmm, make(batch, m, k), make(batch, n, k).mT)
    if op == "fused_linear" and batch == 1 and not work.get("activation"):
        return partial(torch.addmm, make(n), make(m, k), make(k, n))
    if work.get("strided"):
        return None
    if op in ON_ELEMENTS:
        return partial(ON_ELEMENTS[op], make(work["output"]))
    if op in ON_ROWS:
        return partial(ON_ROWS[op], make(rows, length), make(length))
    if op == "softmax_cross_entropy":
        labels = torch.randint(length, (rows,), device=device)
        return partial(functional.cross_entropy, make(rows, length), labels)
    return None


def _of_node(piece: Piece, device: str) -> Call | None:
    if len(piece.model.graph.node) != 1:
        return None
    node = piece.model.graph.node[0]
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in piece.model.graph.initializer}
    arrays = [(stored | piece.inputs)[name] for name in node.input if name]
    tensors = [torch.tensor(array, device=device) for array in arrays]
    given = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
    if node.op_type == "Concat":
        return partial(torch.cat, tensors, given["axis"])
    if node.op_type == "Gemm" and len(tensors) == 2:
        turned = given.get("transA"), given.get("transB")
        return partial(torch.mm, *(x.T if t else x for x, t in zip(tensors, turned, strict=True)))
    if node.op_type == "Gather":
        table, axis = tensors[0], given.get("axis", 0)
        return partial(torch.index_select, table, axis, tensors[1].flatten() % table.shape[axis])
    if node.op_type in {"Conv", "MaxPool"} and arrays[0].ndim == 4:
        window = {
            "stride": given.get("strides", 1),
            "padding": given.get("pads", [0, 0])[:2],
            "dilation": given.get("dilations", 1),
        }
        if node.op_type == "MaxPool":
            return partial(functional.max_pool2d, *tensors, given["kernel_shape"], **window)
        return partial(functional.conv2d, *tensors, groups=given.get("group", 1), **window)
    return partial(PLAIN[node.op_type], *tensors) if node.op_type in PLAIN else None


def _repeat(call: Call, repeats: int) -> None:
    for _ in range(repeats):
        call()


def _on_cuda(call: Call) -> Callable[[], float]:
    """Replay the calls as a CUDA graph, which leaves out the time of launching them."""
    # A library sets up its workspace on first use, which a capture forbids.
    side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        _repeat(call, CUDA_WARM_UPS)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    event: Callable[..., torch.cuda.Event] = torch.cuda.Event
    start, end = event(enable_timing=True), event(enable_timing=True)
    with torch.cuda.graph(graph, stream=side):
        _repeat(call, CUDA_REPEATS)

    def timed(_operands: Call = call) -> float:  # The graph does not keep its tensors alive.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end) * 1e6)

    return timed


class TorchRuntime:
    """Makes timers of PyTorch's operators."""

    def __init__(self, device: str, threads: int) -> None:
        self._device = device
        self.reach = CPU_REACH if device == "cpu" else GPU_REACH
        self._clock = clock_for(threads)
        self.gauge = Gauge(self._clock)
        self._overhead_ns = least_ns(stopwatch(lambda: None, self._clock))
        if device == "cpu":
            torch.set_num_threads(threads)
            self.name = f"torch {torch.__version__}, threads={threads}"
            self.hardware = fp.Hardware(driver=self.name.encode())
            return
        if not torch.cuda.is_available():
            raise DependencyError(
                "PyTorch sees no CUDA device; install its CUDA build, or use --device cpu"
            )
        self.name = f"torch {torch.__version__}, CUDA {torch.version.cuda}"
        architecture = "sm_{}{}".format(*torch.cuda.get_device_capability())
        words = torch.cuda.get_device_name(), architecture, self.name
        self.hardware = fp.Hardware(*(word.encode() for word in words))

    def _call(self, piece: Piece, work: Work) -> Call | None:
        return _of_sizes(work, self._device) or _of_node(piece, self._device)

    def timer(self, piece: Piece, work: Work) -> Timer | None:
        """Time a kernel as one operator. None if PyTorch has no such operator."""
        try:
            call = self._call(piece, work)
            if call is None:
                return None
            call()
            if self._device == "cuda":
                return Timer(_on_cuda(call), None, CUDA_REPEATS)
        except (RuntimeError, TypeError):
            return None
        if copies := cold.copies_to_stream(piece, work):
            calls = [call, *(self._call(piece, work) or call for _ in range(copies - 1))]
            timed = stopwatch(lambda: [each() for each in calls], self._clock)
            return Timer(timed, self.gauge, copies, self._overhead_ns, cold.evict)
        repeats = repeats_for(work.get("flops", 0), work.get("bytes", 0))
        timed = stopwatch(partial(_repeat, call, repeats), self._clock)
        return Timer(timed, self.gauge, repeats, self._overhead_ns)
