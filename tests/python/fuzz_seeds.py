"""The valid files from which each fuzzer starts."""

import json
import random
import re

import numpy as np
import onnxruntime

from forms import FORMS
from legality import all_cases
from node_tests import node_tests
from profiles import record, samples
from random_graphs import random_model
from support import RELEASE_TOOL, REPOSITORY, output, run, save_model

LARGEST_SEED = 24_000
TARGETS = ("cpu", "h100", "onnx", "ort", "torch")

# What profiles, targets and caches are tried on: a little of each class of kernel.
SUBJECT = """
    subject (float[2, 2, 4, 4] image, float[2, 2, 1, 1] filter, float[16, 16] w, float[16] b)
        => (float[2, 2, 2] y) <int64[3] rows = {2, 2, 16}> {
        features = Conv(image, filter)
        active = Relu(features)
        x = Reshape(active, rows)
        product = MatMul(x, w)
        biased = Add(product, b)
        gate = Sigmoid(biased)
        gated = Mul(biased, gate)
        sum = Add(gated, x)
        normal = LayerNormalization(sum, b, b)
        keys = Transpose<perm = [0, 2, 1]>(x)
        scores = MatMul(normal, keys)
        y = Softmax(scores)
    }"""


def tool(*args):
    return output(*args, tool=RELEASE_TOOL).encode()


def stored(*patterns):
    return [path.read_bytes() for each in patterns for path in sorted(REPOSITORY.glob(each))]


def onnx_seeds(_subject):
    models = [case.model() for case in (*all_cases(), *FORMS)]
    models += [random_model(seed) for seed in range(100)]
    # A few tests of each operator are enough.
    by_ops = {}
    for case in node_tests().values():
        ops = frozenset(node.op_type for node in case.model.graph.node)
        by_ops.setdefault(ops, []).append(case.model)
    models += [model for alike in by_ops.values() for model in alike[:3]]
    return [model.SerializeToString() for model in models] + stored("tests/formats/*.onnx")


def text_seeds(subject):
    """With the ONNX seeds as text, since those have every op."""
    seeds = stored("tests/golden/*.fp", "tests/formats/*.fp", "tests/formats/*.fuseplan")
    model = subject.with_name("to-print.onnx")
    for seed in onnx_seeds(subject)[::3]:
        model.write_bytes(seed)
        dump = run("cost", model, "--dump-after", "shapes", tool=RELEASE_TOOL).stderr
        seeds.append(re.sub(r"(?m)^fuseplan: .*\n", "", dump).encode())
    return seeds


def trace_of(subject):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling = True
    options.profile_file_prefix = str(subject.with_name("trace"))
    session = onnxruntime.InferenceSession(subject, options)
    session.run(None, {x.name: np.ones(x.shape, np.float32) for x in session.get_inputs()})
    events = json.loads((subject.parent / session.end_profiling()).read_text())
    # Fixed times and fields, so that a seeded run is the same each time.
    kept = ("op_name", "node_index", "provider", "input_type_shape", "output_type_shape")
    nodes = [
        {"cat": "Node", "name": e["name"], "dur": 5, "args": {key: e["args"][key] for key in kept}}
        for e in events
        if e["cat"] == "Node"
    ]
    return ("[\n" + ",\n".join(map(json.dumps, nodes * 3)) + "\n]").encode()


def profile_seeds(subject):
    seeds = [trace_of(subject), *stored("tests/formats/profile*", "tests/formats/telemetry*")]
    path = subject.with_name("measured")
    for nodes in ((0, 1), (3, 4), (5, 8), (10, 11), (0, 1, 3, 4, 5, 8, 9, 10, 11)):
        lines = [record(subject, node, 900, target="ort", device="Example") for node in nodes]
        times = [sample for line in lines for sample in samples(line, range(900, 1400, 100))]
        text = "".join(json.dumps(line) + "\n" for line in times).encode()
        for command in (None, "import", "merge"):
            seeds.append(tool("profile", command, path) if command else text)
            path.write_bytes(seeds[-1])
    return seeds


def target_seeds(subject):
    plans = [tool("plan", subject, "--format", "json", "--target", name) for name in TARGETS]
    targets = [tool("targets", name) for name in TARGETS]
    return plans + targets + stored("tests/formats/target*", "tests/formats/*.plan.json")


def cache_seeds(subject):
    folder, seeds = subject.with_name("filled"), []
    for name in TARGETS:
        tool("plan", subject, "--target", name, "--cache", folder)
        seeds.append((folder / "prices").read_bytes())
    return seeds


READERS = {
    "onnx": onnx_seeds,
    "text": text_seeds,
    "profile": profile_seeds,
    "target": target_seeds,
    "cache": cache_seeds,
}


def prepare(reader, folder, most_seeds=None):
    """Fills a fuzzer's working folder, with the seeds in its `corpus`."""
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    subject = save_model(folder, SUBJECT, "subject.onnx")
    tool("plan", subject, "-o", folder / "subject.plan.json")
    seeds = [seed for seed in READERS[reader](subject) if len(seed) <= LARGEST_SEED]
    random.Random(0).shuffle(seeds)
    for number, seed in enumerate(seeds[:most_seeds]):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
