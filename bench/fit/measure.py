"""The measurements that the `ort` and `torch` targets are fitted to, taken on this machine."""

import functools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

import fuseplan
from bench import zoo
from bench.decisions.planner import Json
from bench.timing import interleave
from bench.zoo.cache import REPOSITORY
from bench.zoo.decoders import Decoder, Precision
from bench.zoo.inputs import Inputs
from bench.zoo.published import PUBLISHED
from fuseplan._onnxruntime import load, quiet_options

SPREAD_SECONDS, MODEL_SECONDS = 90, 2
LAYERS, WIDTH = 256, 256
# Models bring the sizes and the ops that the spread of patterns lacks.
MODELS = {
    "minilm-torchscript": (128,),
    "gpt2-loss-torchscript": (128,),
    "llama-torchscript": (128,),
    "vit-dynamo": (1,),
    "convnext-dynamo": (1,),
    "mobilenetv3-torchscript": (1,),
    "efficientnet-dynamo": (1,),
}
# A decoder's precision, and its new and cached tokens.
STEPS: list[tuple[Precision, int, int]] = [
    ("f32", 1, 127), ("f32", 6, 511), ("int8", 1, 127),
    ("int4", 1, 511), ("int4-int8", 1, 1023), ("int4-int8", 6, 127),
]  # fmt: skip
QUANTISED = {"xenova-minilm-quantized": (1, 8, 128)}


def with_losers() -> Json:
    """Return `ort` with the two kernels of the runtime that it leaves out, since they lose."""
    target: Json = json.loads((REPOSITORY / "cost/targets/ort.json").read_text())
    target["kernels"] |= {"add_layer_norm": {}, "softmax_cross_entropy": {}}
    return target


def _models(target: str) -> Iterator[tuple[str, Path, Inputs]]:
    for name, lengths in (MODELS | QUANTISED if target == "ort" else MODELS).items():
        model = PUBLISHED.get(name) or zoo.entry(name, "full")
        for length in lengths:
            yield f"{name}-{length}", model.path(), model.inputs(sequence=length)
    for precision, length, past in STEPS if target == "ort" else STEPS[:2]:
        step = Decoder("llama", precision, "full")
        yield f"{step.name}-{length}", step.path(), step.inputs(sequence=length, past=past)


def profiles(target: str, directory: Path) -> Iterator[Path]:
    """Calibrate the built-in target on a spread of patterns and on models, unless that is done."""
    for name, model, inputs in [("spread", None, {}), *_models(target)]:
        profile = directory / f"{target}-{name}.json"
        if not profile.exists():
            print(f"measuring {name}", file=sys.stderr)
            shapes = {input_: array.shape for input_, array in inputs.items()}
            seconds = MODEL_SECONDS if model else SPREAD_SECONDS
            timed = json.dumps(with_losers()) if target == "ort" and not model else target
            fuseplan.calibrate(
                model, timed, output=profile, shapes=shapes, seconds=seconds, kernels=True
            )
        yield profile


def _layers(*, products: bool, reshapes: bool) -> ort.InferenceSession:
    """Return a chain of thin products, of reshapes with their arithmetic on sizes, or of both."""
    steps = []
    for n in range(LAYERS):
        value, result = f"x{n}", f"x{n + 1}"
        if products:
            value = f"m{n}" if reshapes else result
            steps.append(f"{value} = MatMul(x{n}, w{n})")
        if reshapes:
            steps.append(f"""s{n} = Shape({value})  g{n} = Gather(s{n}, zero)
                u{n} = Unsqueeze(g{n}, first)  c{n} = Concat<axis=0>(u{n}, rest)
                {result} = Reshape({value}, c{n})""")
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[n, {WIDTH}] x0) => (float[n, {WIDTH}] x{LAYERS})
        <int64 zero = {{0}}, int64[1] first = {{0}}, int64[1] rest = {{-1}}>
        {{ {" ".join(steps)} }}""")
    for layer in range(LAYERS * products):
        weight = np.eye(WIDTH, k=layer, dtype=np.float32)  # The runtime packs equal weights once.
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{layer}"))
    options = quiet_options(optimised=False)
    options.intra_op_num_threads = 1
    return load("a chain", model.SerializeToString(), options)


def node_times() -> dict[str, int]:
    """Time the runtime's nodes that have no kernel: alone, and between cold products."""
    inputs = {"x0": np.ones((1, WIDTH), np.float32)}

    def times(*sessions: ort.InferenceSession) -> list[float]:
        runs = [functools.partial(session.run, None, inputs) for session in sessions]
        return [1e9 * time / (5 * LAYERS) for time in interleave(runs, 3, 20)]

    (alone,) = times(_layers(products=False, reshapes=True))
    without, among = times(*(_layers(products=True, reshapes=on) for on in (False, True)))
    return {"node_ns": round(alone), "node_miss_ns": round(max(among - without - alone, 0))}
