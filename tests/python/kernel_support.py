"""Builds generated kernels, and checks them against the nodes that they stand for."""

import json
import os
import platform
import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from fusing import all_nodes, attempt
from kernel_host import KernelError
from support import REPOSITORY, TOOL, load_onnx, output, run, save_model

DOMAIN = "fuseplan.kernels."
OPS = REPOSITORY / "ir/ops.def"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
LEVELS = onnxruntime.GraphOptimizationLevel
# The quickest to compile, and it checks each lane of a masked load or store.
CHECKED = ["clang", "-O0", *SANITIZERS]
NEEDED_FLAGS = {
    "baseline": set(),
    "avx2": {"avx2", "fma"},
    "avx512": {"fma", "avx512f", "avx512dq", "avx512bw", "avx512vl"},
}
INSTRUCTION_SETS = list(NEEDED_FLAGS) if platform.machine() == "x86_64" else ["baseline"]


def runs_here(isa):
    return NEEDED_FLAGS[isa] <= set(Path("/proc/cpuinfo").read_text().split())


def compiler_script(folder, compiler):
    """For CC. The flags in `compiler` come last, so that they outrank the tool's own."""
    path = folder / "compiler"
    path.write_text(f'#!/bin/sh\nexec {compiler[0]} "$@" {shlex.join(compiler[1:])}\n')
    path.chmod(0o755)
    return path


def build(model, folder, *options, tool=TOOL, **variables):
    """Runs `fuse --kernels`, which must succeed, and returns the fused model and its library."""
    fused, library = folder / "fused.onnx", folder / "kernels.so"
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    result = run(
        "fuse", model, "-o", fused, "--kernels", library, *options, tool=tool, env=environment
    )
    assert result.returncode == 0, result.stderr
    return fused, library


def kernel_nodes(model):
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    return [node for node in all_nodes(model.graph) if node.domain.startswith(DOMAIN)]


def without_original_nodes(path):
    """The fused model, with nothing for its kernels to fall back on."""
    model = onnx.load(path)
    for node in kernel_nodes(model):
        del node.attribute[:]
    return model


def load_with(model, libraries, folder, level=LEVELS.ORT_DISABLE_ALL, threads=1):
    """Returns a session, and the nodes that it runs."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = level, threads
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    options.log_severity_level = 4
    for library in libraries:
        options.register_custom_ops_library(str(library))
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return session, onnx.load(options.optimized_model_filepath, load_external_data=False)


def load_kernels(model, library, folder, **options):
    """A session that runs every kernel of the model, and none of their functions."""
    session, optimised = load_with(model, [library], folder, **options)
    assert len(kernel_nodes(optimised)) == len(kernel_nodes(model))
    return session


def loaded_libraries(place="kernels.so"):
    """The inodes of this process's libraries whose paths hold that text."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if place in line}


def keen_target():
    """`ort` by the plain formula, so that it generates kernels however small their tensors are."""
    target = json.loads(output("targets", "ort"))
    del target["device"]
    for kind, row in target["kernels"].items():
        row.update({"efficiency": 1.5} if kind.startswith("generated_") else {})
    return target


def eager_target(folder):
    """`ort`, with no kernels but generated ones, and those even for single nodes."""
    target = keen_target()
    ops = re.findall(
        r'^FP_OP\(\w+, +"(\w+)".*\b(?:MAP|MOVE|ROWS|REDUCE)\b', OPS.read_text(), re.MULTILINE
    )
    kinds = [kind for kind in target["kernels"] if kind.startswith("generated_")]
    kinds += [f"generated_{op}" for op in [*ops, "matmul", "nll_loss"]]
    target["kernels"] = {kind: {"efficiency": 4} for kind in kinds}
    (folder / "eager.json").write_text(json.dumps(target))
    return folder / "eager.json"


def part_of(model, wanted):
    """The model with only what those outputs need, and with its nodes' results all exposed."""
    needed, nodes = set(wanted), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.insert(0, node)
    inputs = [info for info in model.graph.input if info.name in needed]
    weights = [weight for weight in model.graph.initializer if weight.name in needed]
    exposed = {name: None for node in nodes for name in [*node.input, *node.output] if name}
    outputs = [onnx.ValueInfoProto(name=name) for name in exposed]
    called = {node.op_type for node in nodes}
    return helper.make_model(
        helper.make_graph(nodes, "part", inputs, outputs, weights),
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
        functions=[function for function in model.functions if function.name in called],
    )


def assert_close(found, expected, tensor):
    if tensor and tensor.signed and expected.dtype.kind == "f":
        np.testing.assert_array_equal(
            np.signbit(found[expected == 0]), np.signbit(expected[expected == 0])
        )
    if (tensor and tensor.exact) or expected.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected, strict=True)
        return
    scale = np.abs(expected[np.abs(expected) < 1e6]).max(initial=1)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=3e-5 * scale, strict=True)


def check_group(group, fused, host):
    """Gives each kernel what its function got in ONNX Runtime. Returns how many runs matched."""
    part = part_of(fused, [x.name for x in group.outputs])
    session, names = attempt(load_onnx, part), [info.name for info in part.graph.output]
    tensors = {x.name: x for x in [*group.values, *group.outputs]}
    matched = 0
    for number, (drawn, feed) in enumerate(group.trials() if session else []):
        results = attempt(session.run, None, {x.name: feed[x.name] for x in part.graph.input})
        values = dict(zip(names, results, strict=True)) if results else None
        for node in kernel_nodes(part) if values and group.has_its_shapes(values, drawn) else []:
            inputs = [values[name] for name in node.input]
            types = [values[name].dtype for name in node.output]
            try:
                outputs = host.run(node.op_type, inputs, types, threads=1 + number % 2)
                for name, found in zip(node.output, outputs, strict=True):
                    assert_close(found, values[name], tensors.get(name))
            except (AssertionError, KernelError, RuntimeError) as error:
                error.add_note(f"group {group.seed}, {node.op_type}, trial {number} at {drawn}")
                raise
            matched += 1
    return matched


def build_groups(model, folder, compiler, isa="", tool=TOOL):
    options = "--target", eager_target(folder), "--strategy", "all"
    script = compiler_script(folder, compiler)
    path = save_model(folder, model)
    fused, library = build(path, folder, *options, tool=tool, CC=script, FUSEPLAN_ISA=isa)
    return onnx.load(fused), library
