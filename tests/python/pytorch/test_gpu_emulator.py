"""What needs no GPU: that the emulator finds faults, and what NVRTC makes of kernels."""

# ruff: noqa: SLF001 - the names of some operators start with an underscore.

import os
import struct
import subprocess
import threading
from importlib import metadata
from operator import getitem
from pathlib import Path

import pytest
import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import fuseplan
from bench.gpu import nvrtc
from bench.gpu.dry import dry_run
from emulation import EmulatedGpu, counter, emulating, emulator, library_path
from fuseplan._torch import capture, devices, strides
from fuseplan._torch import compiler as compiler_module
from fuseplan._torch.gpu import scaled_target
from fuseplan._torch.options import Options
from support import REPOSITORY
from test_gpu_schedules import PROGRAMS, softmax, tensors
from torch_support import assert_matches

aten = torch.ops.aten


def test_a_planted_race_is_caught(compiler):
    with emulating("s/__syncthreads();//"), pytest.raises(fuseplan.Error, match="differs from its"):
        compiler(softmax, check=True)(torch.randn(3, 2000))


def test_a_barrier_that_some_threads_skip_is_caught(compiler):
    edit = "s/__syncthreads();/if (threadIdx.x < 64) &/"
    with emulating(edit), pytest.raises(fuseplan.Error, match="only some threads reached"):
        compiler(softmax)(torch.randn(3, 2000))


SCRIPT = """
import sys, torch
x = torch.randn(37, 3)
assert torch.allclose(torch.compile(lambda x: x.exp() * 2, backend="fuseplan")(x), x.exp() * 2)
sys.exit(int(sys.argv[1]))
"""


def emulate(tmp_path, edit):
    (tmp_path / "script.py").write_text(SCRIPT)
    return subprocess.run(
        [REPOSITORY / "dev", "emulate", "script.py", "7"],
        cwd=tmp_path,
        env=os.environ | {"FUSEPLAN_EMULATOR_EDIT": edit},
        capture_output=True,
        text=True,
        check=False,
    )


def test_dev_emulate_passes_on_the_status_and_counts(tmp_path):
    done = emulate(tmp_path, "")
    assert (done.returncode, done.stdout) == (7, "1 kernels emulated\n"), done.stderr


def test_a_planted_overrun_is_caught(tmp_path):
    assert "heap-buffer-overflow" in emulate(tmp_path, "s/at < count/at <= count/").stderr


def test_an_index_out_of_range_touches_no_memory(compiler):
    def function(table, rows):
        return functional.embedding(rows, table) * 2 + 1, table[rows - 1] * 3

    with emulating():
        compiled, table = compiler(function), torch.randn(5, 8)
        assert_matches(compiled(table, torch.arange(5)), function(table, torch.arange(5)))
        for bad in (5, -1, 1 << 40):
            with pytest.raises(IndexError, match="device-side assertion"):
                compiled(table, torch.tensor([0, 1, bad, 3, 4]))


def test_indices_of_64_bits_give_the_same(compiler):
    edit = r"s/^typedef \(unsigned \)\?int \(Index\|Unsigned\);/typedef \1long long \2;/"
    with emulating(edit):
        for name in ("odd map", "tiles", "split columns"):
            function, shapes = PROGRAMS[name]
            compiler(function, check=True)(*tensors(shapes, torch.float32, "cpu"))
    with dry_run() as work, FakeTensorMode():
        plan_graph(lambda x: x.exp() * 2, torch.empty(1 << 16, 1 << 15, device="cuda"))
    assert all("typedef long long Index;" in source for source in work.sources)
    assert work.sources


class SecondGpu(EmulatedGpu):
    ordinal = 1

    def __init__(self, where):
        super().__init__(where)
        self.index = self.ordinal


def test_any_thread_stream_and_device(compiler, monkeypatch):
    x, results = torch.randn(4, 8), []
    with emulating():
        monkeypatch.setitem(devices.KINDS, "cpu", SecondGpu)
        monkeypatch.setattr(EmulatedGpu, "stream", 0x1234)
        compiled, before = compiler(softmax), counter("launches")
        thread = threading.Thread(target=lambda: results.append(compiled(x)))
        thread.start()
        thread.join()
        monkeypatch.undo()
    assert_matches(results, [softmax(x)])
    assert (counter("launches") - before, counter("last_stream")) == (1, 0x1234)
    assert emulator().cuCtxPopCurrent_v2(None) != 0  # No context was left current.


def test_an_older_gpu_gets_the_operators_of_pytorch(compiler, monkeypatch):
    x = torch.randn(4, 8)
    monkeypatch.setattr(compiler_module, "_warned", set())
    with emulating(), pytest.MonkeyPatch.context() as patch:
        patch.setitem(devices.KINDS, "cpu", type("Old", (SecondGpu,), {"ordinal": 2}))
        with pytest.warns(
            fuseplan.ModelWarning, match="need sm_80 or newer, and this GPU is sm_75"
        ):
            assert_matches(compiler(softmax)(x), softmax(x))


def test_another_gpu_gets_a_target_from_its_attributes(compiler, monkeypatch):
    class Properties:
        name, multi_processor_count, L2_cache_size = "NVIDIA A100", 108, 40 << 20
        memory_clock_rate, memory_bus_width, total_memory = 1_215_000, 5120, 40 << 30

    assert scaled_target(Properties)["bytes_per_ns"] == pytest.approx(0.9 * 1555, rel=1e-3)
    monkeypatch.setattr(EmulatedGpu, "properties", lambda _: Properties)
    with emulating():
        compiler(softmax, check=True)(torch.randn(4, 8))
    assert compiler.fusions()


def compile_graph(module):
    options = Options.of({})
    return compiler_module.compile_graph(
        module, [], options=options, stage="inference", trusts_inputs=True
    )


def plan_graph(function, *inputs):
    """Plans what PyTorch traces for fake tensors."""
    compile_graph(make_fx(function)(*inputs))


def on_cuda(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, device="cuda", dtype=dtype)


def norm_with_statistics(x, weight, gradient):
    return aten.native_layer_norm(x + gradient, [768], weight, weight, 1e-5)


def norm_gradients(x, weight, gradient):
    mean, inverse = (on_cuda(len(x), 1, dtype=torch.float32) for _ in range(2))
    return aten.native_layer_norm_backward(
        gradient, x, [768], mean, inverse, weight, weight, [True] * 3
    )


def softmax_under_autocast(x, weight, gradient):
    y = aten._softmax(x * weight, -1, True)
    return aten._softmax_backward_data(gradient.float(), y, -1, x.dtype) * 2


def batch_norm_under_autocast(x, weight, _gradient):
    vectors = [weight.float()] * 4
    return aten._native_batch_norm_legit_no_training(x, *vectors, 0.1, 1e-5)[0].relu()


@pytest.mark.parametrize(
    "function",
    [norm_with_statistics, norm_gradients, softmax_under_autocast, batch_norm_under_autocast],
)
def test_the_operators_of_cuda_are_taken_into_kernels(function):
    with dry_run() as work, FakeTensorMode():
        plan_graph(function, on_cuda(4096, 768), on_cuda(768), on_cuda(4096, 768))
    labels = [label for label, _ in work.kernels]
    labels = [label for label in labels if "empty" not in label]
    assert 1 <= len(labels) <= 2
    assert not any(label.startswith("aten.") for label in labels)


def test_a_division_by_a_number_is_a_product_as_on_cuda():
    with dry_run() as work, FakeTensorMode():
        plan_graph(lambda x: (x / 41).floor(), on_cuda(64, dtype=torch.float32))
    (source,) = work.sources
    kernel = source.rpartition("__global__")[2]
    assert f"{struct.unpack('I', struct.pack('f', 1 / 41))[0]:#x}" in kernel
    assert "do_div" not in kernel


def attention(dropout):
    return lambda x: aten._scaled_dot_product_efficient_attention(x, x, x, None, True, dropout)[0]


@pytest.mark.parametrize(
    ("function", "is_safe"),
    [
        (attention(0.0), True),
        (attention(0.1), False),
        (lambda x: aten.masked_fill.Tensor(x, x > 0, x.sum()), False),
        (lambda x: aten.multinomial.default(x.view(8, -1), 1), False),
    ],
)
def test_what_may_be_captured_on_cuda(function, is_safe):
    with FakeTensorMode():
        graph = make_fx(function)(on_cuda(2, 4, 8, 16)).graph
    assert all(map(capture._is_capturable, graph.nodes)) == is_safe


def test_nothing_that_may_assert_on_a_gpu_is_tried_on_zeros(monkeypatch):
    tried = []
    monkeypatch.setattr(strides, "_differences", lambda operator, *_: tried.append(operator) or {})
    with FakeTensorMode():
        module = make_fx(lambda x: aten.multinomial.default(aten.roll(x, [1]), 1))(on_cuda(4, 8))
    strides.check_strides(module.graph.nodes, ())
    assert tried == [aten.roll.default]


def test_the_rms_norm_of_cuda_and_its_gradients():
    """A CPU has neither operator, so their graph is built by hand."""
    x, weight, slope = inputs = torch.randn(6, 5, 40), torch.randn(40), torch.randn(6, 5, 40)
    graph, mode = fx.Graph(), FakeTensorMode()
    given = [graph.placeholder(name) for name in ("x", "weight", "slope")]

    def call(operator, *arguments, gives):
        whole = graph.call_function(operator.default, arguments)
        parts = [graph.call_function(getitem, (whole, i)) for i in range(2)]
        whole.meta["val"] = tuple(mode.from_tensor(torch.empty(shape)) for shape in gives)
        for part, value in zip(parts, whole.meta["val"], strict=True):
            part.meta["val"] = value
        return parts

    for node, value in zip(given, inputs, strict=True):
        node.meta["val"] = mode.from_tensor(value)
    y, inverse = call(
        aten._fused_rms_norm, given[0], [40], given[1], 0.01, gives=[x.shape, (6, 5, 1)]
    )
    operands = given[2], given[0], [40], inverse, given[1], [True, True]
    graph.output([y, *call(aten._fused_rms_norm_backward, *operands, gives=[x.shape, [40]])])
    with emulating():
        found = compile_graph(fx.GraphModule({}, graph))(list(inputs))
    expected = functional.rms_norm(x.requires_grad_(), [40], weight.requires_grad_(), 0.01)
    assert_matches(found, [expected, *torch.autograd.grad(expected, [x, weight], slope)])


@pytest.mark.parametrize("name", ["map", "joined parts", "tiles", "rows in registers", "columns"])
def test_nvrtc_compiles_with_wide_loads_and_no_spill(name):
    function, shapes = PROGRAMS[name]
    with dry_run() as work, FakeTensorMode():
        plan_graph(function, *(torch.empty(shape, dtype=torch.bfloat16) for shape in shapes))
    compiled = [nvrtc.compile_for(source, sm) for source in work.sources for sm in (80, 90)]
    assert {(each.widest_load, each.spilled_bytes) for each in compiled} == {(16, 0)}


RUNTIME = """
#include <stdlib.h>
typedef void *cudaStream_t;
#define cudaMallocManaged(to, size, flags) (*(to) = aligned_alloc(256, size))
#define cudaMalloc(to, size) (*(to) = NULL)
#define cudaStreamCreate(stream) (*(stream) = NULL)
#define cudaStreamSynchronize(stream)
"""


def test_the_example_in_c_prints_its_kernel_and_launches_it(tmp_path):
    """The emulator stands where the system's libraries would."""
    (tmp_path / "cuda_runtime_api.h").write_text(RUNTIME)
    (tmp_path / "libfuseplan.so.0").symlink_to(library := Path(os.environ["FUSEPLAN_LIBRARY"]))
    for name in ("libcuda.so.1", "libnvrtc.so.13"):
        (tmp_path / name).symlink_to(library_path())
    includes = [f"-I{each}" for each in (REPOSITORY / "include", tmp_path)]
    command = [
        "cc",
        REPOSITORY / "examples/cuda.c",
        "-DWITH_CUDA",
        *includes,
        library,
        "-o",
        "cuda",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    with emulating():
        printed = subprocess.check_output(
            tmp_path / "cuda", env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}, text=True
        )
    assert printed.endswith("// The last element is 3.000.\n")
    assert nvrtc.compile_for(printed, 90).widest_load == 16


def test_our_declarations_are_those_of_nvidia(tmp_path):
    """Handles become `void *` and enums `int`, so each parameter has to keep its size and kind."""
    includes = {
        file.locate().parent
        for package, header in (("runtime", "cuda.h"), ("nvrtc", "nvrtc.h"))
        for file in metadata.files(f"nvidia-cuda-{package}")
        if file.name == header
    }
    source = REPOSITORY / "backends" / "cuda"
    (tmp_path / "check.cpp").write_text(f"""
        #include <cuda.h>
        #include <nvrtc.h>
        #include <type_traits>
        #include "{source / "vendor.h"}"
        template <class T> constexpr int shape() {{
            if constexpr (std::is_pointer_v<T>) return 100;
            else return sizeof(T);
        }}
        template <class R, class... P, class... Q>
        constexpr bool same(R (*)(P...), int (*)(Q...)) {{
            return sizeof(R) == sizeof(int) && ((shape<P>() == shape<Q>()) && ...);
        }}
        #define FP_VENDOR(library, name, ours) static_assert(same(name, (int(*) ours) nullptr));
        #include "{source / "vendor.def"}"
        static_assert(CUDA_ERROR_ASSERT == int(FP_CUDA_ASSERTION));
        static_assert(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ==
                      int(FP_CUDA_CAPABILITY_MAJOR));
        static_assert(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ==
                      int(FP_CUDA_CAPABILITY_MINOR));
        static_assert(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION ==
                      int(FP_CUDA_MAY_START_EARLY));
        #define SAME(T, theirs, U, ours) static_assert( \\
            sizeof(T) == sizeof(U) && offsetof(T, theirs) == offsetof(U, ours));
        SAME(CUlaunchAttribute, value.programmaticStreamSerializationAllowed,
             fp_cuda_launch_attribute, value.flag)
        #define CONFIG(theirs, ours) SAME(CUlaunchConfig, theirs, fp_cuda_launch_config, ours)
        CONFIG(gridDimX, grid) CONFIG(blockDimX, block) CONFIG(sharedMemBytes, shared_bytes)
        CONFIG(hStream, stream) CONFIG(attrs, attributes) CONFIG(numAttrs, attribute_count)
    """)
    flags = [f"-I{folder}" for folder in includes]
    subprocess.run(
        ["g++", "-std=c++17", "-fsyntax-only", *flags, tmp_path / "check.cpp"], check=True
    )
