"""The kernels that Inductor would make for a GPU, counted with none.

Its scheduler for Triton fuses the graph, and no code is generated. On CPU tensors it splits no
reduction, so it has fewer kernels here than on a GPU.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._inductor import compile_fx, scheduler
from torch._inductor.debug import DebugContext
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch._inductor.graph import GraphLowering
from torch._inductor.virtualized import V

from bench.gpu.dry import Work, is_library_call

_SETTINGS = {"cpu_backend": "triton", "force_disable_caches": True, "cpp.weight_prepack": False}


def _count(work: Work, module: fx.GraphModule, inputs: Any, **given: Any) -> Callable[..., Any]:
    as_traced = fx.GraphModule(module, _copy(module.graph))
    is_inference, is_backward = given.get("is_inference", False), given.get("is_backward", False)
    view_to_reshape(module)  # type: ignore[no-untyped-call]
    with torch.no_grad():
        mode = compile_fx.fake_tensor_prop(module, inputs)
    compile_fx.record_original_output_strides(module)
    with V.set_fake_mode(mode), DebugContext():
        compile_fx._recursive_post_grad_passes(module, is_inference)  # noqa: SLF001
        graph = GraphLowering(
            module, inputs, mode.shape_env, is_inference=is_inference, is_backward=is_backward
        )
        with V.set_graph_handler(graph), V.set_extern_kernel_nodes([]):
            graph.run(*inputs)
            graph.init_wrapper_code()
            for node in scheduler.Scheduler(graph.operations).nodes:
                label = _label(node)
                if label and (size := node.get_read_write_buffers_sizes()):
                    work.kernels.append((label, size))
    return make_boxed_func(as_traced)


def _copy(graph: fx.Graph) -> fx.Graph:
    copy = fx.Graph()
    copy.output(copy.graph_copy(graph, {}))
    return copy


def _label(node: Any) -> str | None:
    if isinstance(node, scheduler.NopKernelSchedulerNode):
        return None
    if isinstance(node, scheduler.ExternKernelSchedulerNode):
        name = getattr(node.node, "python_kernel_name", None)
        return name if name and not is_library_call(name) else None
    origins = {str(origin.target) for each in node.get_nodes() for origin in each.node.origins}
    return " ".join(sorted({name.split(".")[1] for name in origins if "." in name})) or "copy"


def counting_backend(work: Work) -> Callable[..., Any]:
    """Return a backend that adds each graph's kernels to `work`, and then runs the graph."""

    def backend(module: fx.GraphModule, inputs: Any) -> Any:
        count: Any = functools.partial(_count, work)
        return compile_fx.compile_fx(module, inputs, count, config_patches=_SETTINGS)

    return backend
