"""Kernels in ONNX Runtime's CPU provider."""

import copy
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from fuseplan import _header as fp
from fuseplan._calibrate import cold
from fuseplan._calibrate.pieces import Arrays, Piece, model_like
from fuseplan._calibrate.spread import CPU_REACH
from fuseplan._calibrate.timing import Gauge, Timer, clock_for, least_ns, repeats_for, stopwatch
from fuseplan._errors import ModelError
from fuseplan._onnxruntime import load, quiet_options, short_reason

# The runtime gives these a blocked channel layout, which lasts from one to the next.
BLOCKED_OPS = {"Conv", "FusedConv", "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"}
TICK, TOCK = "fuseplan_tick", "fuseplan_tock"


def _session(piece: Piece, threads: int = 1, optimised_path: str = "") -> Any:  # noqa: ANN401
    options = quiet_options(optimised=bool(optimised_path), folder=piece.folder)
    options.optimized_model_filepath = optimised_path
    options.intra_op_num_threads = threads
    # Its threads stay awake within a run, as in a whole model, then leave the cores to the next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return load("the model", piece.model.SerializeToString(), options, piece.kernels)


def values_of(whole: Piece, names: Collection[str]) -> Arrays:
    """Run a model, and return those of the named values that are tensors."""
    graph = whole.model.graph
    stored = {t.name: t for t in graph.initializer if t.data_location != t.EXTERNAL}
    values = {name: onnx.numpy_helper.to_array(stored[name]) for name in names if name in stored}
    values.update(whole.inputs)
    wanted, declared = sorted({*names} - values.keys()), [value.name for value in graph.output]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name not in declared)
    try:
        results = _session(whole).run(wanted, whole.inputs) if wanted else []
    except ModelError:
        raise
    except Exception as error:  # The runtime's exceptions have no base of their own.
        raise ModelError(f"the model does not run: {short_reason(error)}") from error
    finally:
        del graph.output[len(declared) :]
    return values | {n: x for n, x in zip(wanted, results, strict=True) if hasattr(x, "dtype")}


def in_blocked_layout(piece: Piece) -> Piece:
    """Return a piece as it runs amid others like it: without the reorders on its way in and out."""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "optimised.onnx")
        _session(piece, optimised_path=path)
        model = onnx.load(path)
    reorders = [node for node in model.graph.node if node.op_type == "ReorderInput"]
    nodes = [node for node in model.graph.node if not node.op_type.startswith("Reorder")]
    inputs = values_of(Piece(model, piece.inputs), [node.output[0] for node in reorders])
    return Piece(model_like(model, nodes, inputs, [], model.graph.initializer), inputs)


def _repeated(piece: Piece, repeats: int, *, shares_operands: bool = True) -> Piece:
    """Return a model that runs the nodes so often, and hands none of their results to Python."""
    nodes = [onnx.helper.make_node("Identity", [TICK], [TOCK])]
    graph = piece.model.graph
    weights = [*graph.initializer] if shares_operands else []
    own = {name for node in graph.node for name in node.output if name}
    own |= {tensor.name for tensor in graph.initializer if not shares_operands}
    large = {name: x for name, x in piece.inputs.items() if x.nbytes >= cold.LEAST_BYTES // 4}
    inputs = {**piece.inputs, TICK: np.zeros(1, np.float32)}
    if not shares_operands:
        own |= large.keys()
        inputs = {name: x for name, x in inputs.items() if name not in large}
        inputs |= {f"{name}@{n}": x.copy() for name, x in large.items() for n in range(repeats)}
    for turn in range(repeats):
        for node in map(copy.deepcopy, graph.node):
            node.name = ""
            for names in (node.input, node.output):
                names[:] = [f"{name}@{turn}" if name in own else name for name in names]
            nodes.append(node)
        for tensor in () if shares_operands else graph.initializer:
            # The runtime packs equal weights once, so each turn's floats or codes are rolled.
            array = onnx.numpy_helper.to_array(tensor)
            rolled = array if array.dtype == np.int64 else np.roll(array, turn)
            weights.append(onnx.numpy_helper.from_array(rolled, f"{tensor.name}@{turn}"))
    return replace(
        piece, model=model_like(piece.model, nodes, inputs, [TOCK], weights), inputs=inputs
    )


class OnnxRuntime:
    """Makes timers of ONNX models."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self.reach = replace(CPU_REACH, quantised=True)
        self.gauge = Gauge(clock_for(threads))
        self.name = f"onnxruntime {onnxruntime.__version__}, threads={threads}"
        self.hardware = fp.Hardware(driver=self.name.encode())
        opsets = [onnx.helper.make_opsetid("", 17)]
        nothing = onnx.helper.make_model_gen_version(onnx.GraphProto(), opset_imports=opsets)
        self._empty_call = self._timed(_repeated(Piece(nothing, {}), 1))
        self._overhead_ns = least_ns(self._empty_call)

    def _timed(self, piece: Piece) -> Callable[[], float]:
        session = _session(piece, self._threads)
        binding = session.io_binding()
        held = []
        for name, array in piece.inputs.items():
            # The runtime's own memory is aligned as a value within a model is, and NumPy's is not.
            held.append(onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype))
            held[-1].update_inplace(np.require(array, requirements="C"))
            binding.bind_ortvalue_input(name, held[-1])
        binding.bind_output(TOCK)
        session.run_with_iobinding(binding)
        return stopwatch(
            lambda: (session.run_with_iobinding(binding), held), clock_for(self._threads)
        )

    def _evict(self) -> None:
        """Empty the caches of all but the code that makes a call."""
        cold.evict()
        self._empty_call()
        self._empty_call()

    def timer(self, piece: Piece, work: Mapping[str, Any]) -> Timer | None:
        """Time a piece's nodes as they are, one after another. None if the runtime cannot run them.

        `work` is a kernel of telemetry, of which "flops" and "bytes" say how long it may take.
        """
        repeats = repeats_for(work.get("flops", 0), work.get("bytes", 0))
        nodes = [node.op_type for node in piece.model.graph.node]
        try:
            if len(nodes) == 1 and nodes[0] in BLOCKED_OPS:
                piece = in_blocked_layout(piece)
            copies = cold.copies_to_stream(piece, work)
            timed = self._timed(_repeated(piece, copies or repeats, shares_operands=not copies))
            evict = self._evict if copies else None
            return Timer(timed, self.gauge, copies or repeats, self._overhead_ns, evict)
        except MemoryError:
            raise
        except Exception:  # noqa: BLE001 - the runtime's exceptions have no base of their own.
            return None
