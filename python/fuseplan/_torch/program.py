"""Writes a plan's steps as one Python function: an interpreter would cost more than a kernel."""

import collections
import math
import operator
import struct
from collections.abc import Iterable
from typing import Any

import torch
from torch import fx

from fuseplan._torch import runtime
from fuseplan._torch.check import Checker
from fuseplan._torch.constants import evaluate_constants
from fuseplan._torch.device import Device, Program
from fuseplan._torch.nodes import PLAIN_VIEWS, RELAID, arguments, aten, fake, is_builtin, is_view
from fuseplan._torch.options import Options
from fuseplan._torch.private import copy_each
from fuseplan._torch.residuals import accumulating_in_place
from fuseplan._torch.sizes import Layout, span
from fuseplan._torch.steps import Fused, Step, Steps
from fuseplan._torch.updates import IN_PLACE, split_outputs, updates_in_place


def _is_kernel(step: Step) -> bool:
    return isinstance(step, Fused) and step.symbols is not None


def _is_foreign(step: Step) -> bool:
    """Say whether a step may give a tensor in any state, whatever its operands."""
    if isinstance(step, Fused) or _is_input(step) or step.target is operator.getitem:
        return False
    return not is_builtin(step) or step.target is aten._efficientzerotensor.default


def _is_input(step: Step) -> bool:
    return isinstance(step, fx.Node) and step.op == "placeholder"


def _is_seed(node: fx.Node) -> bool:
    """Say whether only attention reads it, as a seed, whose traced device is wrong."""
    names = "philox_seed", "philox_offset"
    return bool(node.users) and all(
        is_builtin(user) and any(getattr(arguments(user), name, None) is node for name in names)
        for user in node.users
    )


class _Writer:
    """Each value is a local variable, under its node's name. Globals are in capitals."""

    def __init__(
        self,
        module: fx.GraphModule,
        plan: Steps,
        device: Device,
        trusts_inputs: bool,
        options: Options,
    ) -> None:
        self.module, self.plan, self.symbols, self.device = module, plan, plan.symbols, device
        # A check may need any earlier value, so then none is freed.
        self.trusts_inputs, self.checks = trusts_inputs, options.check
        self.in_place = updates_in_place(plan) if trusts_inputs and not options.check else {}
        self.lines: list[str] = []
        self.globals: dict[str, Any] = {
            **device.names(),
            "AS_ORDINARY": runtime.as_ordinary,
            "AS_TRACED": module.forward,
            "CHECK_STORAGE": runtime.check_storage,
            "COPY_EACH": copy_each,
            "CONFORM": runtime.conform,
            "IS_ORDINARY": runtime.is_ordinary,
            "OVERLAPS": runtime.overlaps,
            "UNVIEW": runtime.unview,
            "VIEW": runtime.view,
            "broadcast": lambda first, second: second if first == 1 else first,
        }
        self.last_use: dict[fx.Node, Step] = {}
        self.seen_by_pytorch: set[fx.Node] = set()
        self.addressed: set[fx.Node] = set()  # Their real layout has to be the traced one.
        self.doubtful: set[fx.Node] = set()  # Tracing cannot vouch that they are ordinary.
        self.constants = evaluate_constants(plan)
        if self.constants:  # Any stream may read them.
            device.finish_stream()
        read = {n for step in plan.steps if step not in self.constants for n in plan.reads(step)}
        self.steps = [step for step in plan.steps if step in read or step not in self.constants]
        # The guards have just read every input, and the kernels will push those out of the cache.
        # Only a foreign step could move an input's memory. The last step is the return.
        self.starts_with_inputs = trusts_inputs and not any(map(_is_foreign, self.steps[:-1]))
        if self.starts_with_inputs:
            self.steps.sort(key=lambda step: not _is_input(step))
        self.pointers: dict[fx.Node, str] = {}  # The variables that hold addresses.
        for step in self.steps:
            self._survey(step)
        spent = {} if options.check else accumulating_in_place(plan)
        kept = self.doubtful | self.constants.keys()
        self.accumulating = {step for step, holder in spent.items() if holder not in kept}
        # A buffer that waits for its heir adds to the peak.
        shares = device.allocates_slowly and options.memory_budget is None and not options.check
        self.heirs = self._share_buffers() if shares else {}
        self.inherited = set(self.heirs.values())

    def _survey(self, step: Step) -> None:
        reads = [] if step in self.constants else self.plan.reads(step)
        self.last_use |= dict.fromkeys([*self._made_by(step), *reads], step)
        (self.addressed if _is_kernel(step) else self.seen_by_pytorch).update(reads)
        if isinstance(step, Fused) and not _is_kernel(step):
            self.addressed.update(step.results)
        elif isinstance(step, fx.Node) and step.target in PLAIN_VIEWS:
            self.addressed.add(self.plan.storage(step)[0])
        elif isinstance(step, fx.Node) and step in self.plan.exposed and RELAID in step.meta:
            self.addressed.add(step)
        if not _is_kernel(step) and (_is_foreign(step) or not self.doubtful.isdisjoint(reads)):
            self.doubtful.update(self._made_by(step))

    def _made_by(self, step: Step) -> list[fx.Node]:
        if isinstance(step, fx.Node):
            return [step]
        return [node for node in step.results if self.plan.makers.get(node) is step]

    def _share_buffers(self) -> dict[fx.Node, fx.Node]:
        """Pass each buffer that only kernels see on to a later value of its size."""
        spare: dict[object, list[fx.Node]] = collections.defaultdict(list)
        heirs = {}

        def private(nodes: Iterable[fx.Node]) -> Iterable[tuple[fx.Node, list[fx.Node]]]:
            for node in dict.fromkeys(nodes):
                if node not in self.seen_by_pytorch and _is_kernel(
                    self.plan.makers.get(node, node)
                ):
                    yield node, spare[fake(node).dtype, span(Layout.of(fake(node)))]

        for step in filter(_is_kernel, self.plan.steps):
            for node, buffers in private(self._made_by(step)):
                if buffers:
                    heirs[buffers.pop()] = node
            for node, buffers in private([*self.plan.reads(step), *self._made_by(step)]):
                if self.last_use[node] is step:
                    buffers.append(node)
        return heirs

    def _global(self, value: object) -> str:
        name = f"G{len(self.globals)}"
        self.globals[name] = value
        return name

    def _sizes(self, sizes: Iterable[object]) -> str:
        return f"({''.join(f'{self.symbols.spell(size)}, ' for size in sizes)})"

    def _layout(self, node: fx.Node) -> tuple[str, str, str]:
        value = fake(node)
        return self._sizes(value.shape), self._sizes(value.stride()), self._global(value.dtype)

    def _argument(self, value: object) -> str:
        if isinstance(value, fx.Node):
            return self.plan.actual(value).name
        if isinstance(value, torch.SymInt):
            return self.symbols.spell(value)
        if isinstance(value, list | tuple):
            items = "".join(f"{self._argument(item)}, " for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, dict):
            items = ", ".join(f"{self._argument(k)}: {self._argument(v)}" for k, v in value.items())
            return f"{{{items}}}"
        is_literal = type(value) in {int, bool, str} or (
            type(value) is float and math.isfinite(value)
        )
        return repr(value) if is_literal or value is None else self._global(value)

    def _check(self, node: fx.Node) -> None:
        """See that a tensor whose memory is read is as it was traced."""
        value, name = fake(node), node.name
        if node not in self.addressed or not self.symbols.describes(value):
            return
        if node in self.doubtful:
            self.lines.append(f"{name} = AS_ORDINARY({name}, {self._global(value.device)})")
        if node.op == "placeholder" or node in self.doubtful or is_view(node):
            self._check_storage(node)
        if node.op == "placeholder" and self.starts_with_inputs:
            self.pointers[node] = f"{name}_At"
            self.lines.append(f"{name}_At = {name}.data_ptr()")
        if node.op == "placeholder" and self.trusts_inputs:
            return
        shape, strides, dtype = self._layout(node)
        differs = f"{name}.stride() != {strides} or {name}.shape != {shape}"
        self.lines += [
            f"if {differs} or {name}.dtype is not {dtype}:",
            f"    {name} = CONFORM({name}, {shape}, {strides}, {dtype})",
        ]

    def _check_storage(self, node: fx.Node) -> None:
        value, name = fake(node), node.name
        end = f"{name}.storage_offset() + {self.symbols.spell(span(Layout.of(value)))}"
        self.lines += [
            f"if {name}.untyped_storage().nbytes() < ({end}) * {value.element_size()}:",
            f"    CHECK_STORAGE({name})",
        ]

    def _write_node(self, node: fx.Node) -> None:
        if node.op == "output":
            self._write_return()
            return
        if node in self.constants:
            self.lines.append(f"{node.name} = {self._global(self.constants[node])}")
        elif node.op == "get_attr":
            value = operator.attrgetter(str(node.target))(self.module)
            self.lines.append(f"{node.name} = {self._global(value)}")
        elif self.plan.is_shortcut(node):
            (holder, offset), (shape, strides, _) = self.plan.storage(node), self._layout(node)
            first = f"{holder.name}.storage_offset() + {self.symbols.spell(offset)}"
            self.lines.append(
                f"{node.name} = {holder.name}.as_strided({shape}, {strides}, {first})"
            )
        elif node.target is operator.getitem and isinstance(node.args[1], int):
            self.lines.append(f"{node.name} = {self._argument(node.args[0])}[{node.args[1]}]")
        elif node.op == "call_function":
            given = [*map(self._argument, node.args)]
            if node.kwargs:
                given.append(f"**{self._argument(dict(node.kwargs))}")
            function = self._global(IN_PLACE[node.target] if node in self.in_place else node.target)
            self.lines.append(f"{node.name} = {function}({', '.join(given)})")
        self._check(node)

    def _write_return(self) -> None:
        outputs, updates = split_outputs(self.plan)
        if copies := [pair for pair in updates if pair[1] not in self.in_place]:
            targets = ", ".join(f"{changed.name}_Given" for changed, _ in copies)
            self.lines.append(f"COPY_EACH([{targets}], {self._argument([v for _, v in copies])})")
        self.lines.append(f"return {self._argument(outputs)}")

    def _pointer(self, node: fx.Node, name: str) -> str:
        return self.pointers.get(self.in_place.get(node, node), f"{name}.data_ptr()")

    def _address(self, node: fx.Node) -> str:
        holder, offset = self.plan.storage(node)
        skipped = (
            f" + {self.symbols.spell(offset * fake(node).element_size())}" if offset != 0 else ""
        )
        return self._pointer(holder, holder.name) + skipped

    def _write_kernel(self, fused: Fused) -> None:
        names = [n.name if n in self._made_by(fused) else f"{n.name}_Unused" for n in fused.results]
        for name, node in zip(names, fused.results, strict=True):
            if node in self.in_place:
                self.lines.append(f"{name} = {self.in_place[node].name}")
            elif node not in self.inherited:
                self.lines.append(f"{name} = ALLOCATE({', '.join(self._layout(node))})")
        words = [*map(self._pointer, fused.results, names)]
        words += [*map(self._address, fused.operands), *(fused.symbols or ())]
        pack = self._global(struct.Struct(f"{len(words)}q").pack)
        context = self.device.context.format(workspace=self._write_workspace(fused))
        call = f"{self._global(fused.function)}({pack}({', '.join(words)}), {context})"
        self.lines += [
            f"if Status := {call}:",
            "    FAIL(Status)",
            *["Work = None"] * ("Work" in context),
        ]
        if self.checks:
            checker = self._global(Checker(self.plan, fused))
            self.lines.append(f"{checker}([{', '.join(names)}], locals())")

    def _write_workspace(self, fused: Fused) -> str:
        """Allocate a kernel's workspace, and return its address."""
        if not fused.workspace or not (fused.symbols or fused.workspace()):
            return "None"
        size = f"{self._global(fused.workspace)}({', '.join(fused.symbols or ())})"
        allocation = f"ALLOCATE((Bytes,), (1,), {self._global(torch.uint8)})"
        self.lines.append(f"Work = {allocation} if (Bytes := {size}) else None")
        return "Work.data_ptr() if Bytes else None"

    def _write_operator(self, fused: Fused) -> None:
        (result,), (*views, placed) = fused.results, fused.views
        operands = [
            f"VIEW({name}, {view.shape}, {view.strides})" if view else name
            for name, view in zip(map(self._argument, fused.operands), views, strict=True)
        ]
        operands += ["in_place=True"] * (fused in self.accumulating)
        call = f"{self._global(fused.function)}({', '.join(operands)})"
        if any(fused.views):
            call = f"UNVIEW({call}, {placed and placed.strides}, {self._sizes(fake(result).shape)})"
        self.lines.append(f"{result.name} = {call}")
        self._check(result)

    def write(self) -> str:
        """Return the function's source."""
        graph = self.plan.graph
        inputs = graph.find_nodes(op="placeholder")
        self.lines.append(f"({''.join(f'{node.name}, ' for node in inputs)}) = Inputs")
        for node in () if self.trusts_inputs else inputs:
            if self.symbols.describes(fake(node)) and not _is_seed(node):
                self.lines += [
                    f"if not IS_ORDINARY({node.name}, {self._global(fake(node).device)}):",
                    "    return AS_TRACED(*Inputs)",
                ]
        if self.in_place:  # Dynamo does not guard against that.
            tensors = [node for node in inputs if self.symbols.describes(fake(node))]
            lists = ", ".join(map(self._argument, ([*self.in_place.values()], tensors)))
            self.lines += [f"if OVERLAPS({lists}):", "    return AS_TRACED(*Inputs)"]
        self.lines += [f"{n.name}_Given = {n.name}" for n, _ in split_outputs(self.plan)[1]]
        # The list is ours to empty, so that a backward pass frees what was saved as it goes.
        self.lines += ["Inputs.clear()", self.device.prologue]
        self.lines += [f"{symbol} = {code}" for symbol, code in self.symbols.sources.items()]
        dying = collections.defaultdict(list)
        for node, step in self.last_use.items():
            dying[step].append(node)
        for step in self.steps:
            if isinstance(step, fx.Node):
                self._write_node(step)
            else:
                (self._write_kernel if _is_kernel(step) else self._write_operator)(step)
            self.lines += [
                f"{self.heirs[n].name} = {n.name}" for n in dying[step] if n in self.heirs
            ]
            if dying[step] and step is not graph.output_node() and not self.checks:
                self.lines.append(f"del {', '.join(node.name for node in dying[step])}")
        return "\n    ".join(["def run(Inputs):", *self.lines])


def write_program(
    module: fx.GraphModule,
    plan: Steps,
    device: Device,
    *,
    trusts_inputs: bool,
    options: Options,
) -> Program:
    """Return a function from a list of the graph's inputs to its outputs."""
    writer = _Writer(module, plan, device, trusts_inputs, options)
    source = writer.write()
    exec(compile(source, "<fuseplan program>", "exec"), writer.globals)
    program = writer.globals["run"]
    program.source = source
    return program  # type: ignore[no-any-return]
