"""An ATen graph in the IR. Each value there is one node's value here."""

import math
import operator
import re
from collections.abc import Collection, Mapping, Sequence

import torch
from torch import fx

from fuseplan import _header as fp
from fuseplan._graph import Graph
from fuseplan._torch import operators
from fuseplan._torch.nodes import (
    CHANGED,
    HANDED_OVER,
    PLAIN_VIEWS,
    REMARK,
    WORKSPACE,
    exposed,
    fake,
    has_effect,
    is_tensor,
    is_view,
    packet,
    picks,
    results,
    source,
)
from fuseplan._torch.operators import Literal, Op
from fuseplan._torch.sizes import Layout, Symbols, UnsupportedError, is_dense

DTYPES = {
    torch.bfloat16: "bf16",
    torch.bool: "bool",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
}


def place_of(graph: fx.Graph) -> torch.device:
    """Return where the graph does its work: on its accelerator, if it uses one."""
    devices = (fake(node).device for node in graph.nodes if is_tensor(node))
    return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))


def module_path(node: fx.Node) -> str:
    """Return the path of the module that a node came from, as `named_modules` spells it."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    path = list(stack.values())[-1][0] if stack else ""
    # Dynamo gives the Python that reaches the module, such as L['self']._modules['layers'][0].
    words = re.findall(r"[^.\[\]'\"()]+", path)
    if words[:1] in (["L"], ["G"]):
        words = words[2:]
    return ".".join(word for word in words if word not in {"_modules", "_orig_mod"})


def _param(value: object) -> str:
    if isinstance(value, torch.dtype):
        return DTYPES[value]
    return str(value).lower()


class Lowering:
    """The graph for the planner, and the node behind each of its values and ops."""

    def __init__(
        self,
        graph: fx.Graph,
        symbols: Symbols,
        skipped: Collection[fx.Node] = (),
        weights: Mapping[str, str] | None = None,
        remark: str | None = None,
    ) -> None:
        """Lower all but `skipped`. `weights` names constant inputs. The first op gets `remark`."""
        self.graph = Graph()
        self.node_of_value: dict[int, fx.Node] = {}
        self.node_of_op: list[fx.Node] = []
        self.sizes: dict[str, int] = {}  # The symbols that its types have, as they were traced.
        self._symbols, self._device = symbols, place_of(graph)
        self._weight_names = set((weights or {}).values())
        self._values: dict[fx.Node, int] = {}
        self._remark = remark
        self._opaque: set[fx.Node] = set()
        self._turn: list[int] = []  # The result that orders an effect after the one before.
        for node in graph.nodes:
            if node.op in {"placeholder", "get_attr"}:
                name = (weights or {}).get(node.name)
                is_freed = weights is not None or HANDED_OVER in node.meta
                kind = fp.VALUE_INPUT if is_freed else fp.VALUE_KEPT_INPUT
                kind = fp.VALUE_CHANGED_INPUT if CHANGED in node.meta else kind
                self._define(node, fp.VALUE_WEIGHT if name else kind, name)
            elif node.op == "call_function" and node not in self._values and node not in skipped:
                self._add(node)
        # Views of these are made by PyTorch, so that they share storage as they did.
        owners = {
            node
            for node in exposed(graph)
            if node.target not in PLAIN_VIEWS or node in self._opaque
        }
        self.graph.outputs = [v for node, v in self._values.items() if node in owners] + self._turn

    def _is_ordinary(self, node: fx.Node) -> bool:
        value = fake(node)
        return (
            self._symbols.describes(value)
            and value.dtype in DTYPES
            and value.device == self._device
        )

    def _list(self, sizes: Sequence[object]) -> str:
        return f"[{', '.join(map(self._symbols.spell, sizes))}]"

    def _type(self, node: fx.Node) -> str:
        if not self._is_ordinary(node):
            return "?"
        layout = Layout.of(fake(node))
        strides = "" if is_dense(layout) else f" strides{self._list(layout.strides)}"
        for size in (*layout.shape, *(layout.strides if strides else ())):
            for symbol in getattr(size, "free_symbols", ()):
                self.sizes[symbol.name] = self._symbols.examples[symbol.name]
        return f"{DTYPES[fake(node).dtype]}{self._list(layout.shape)}{strides}"

    def _define(self, node: fx.Node, kind: int = fp.VALUE_RESULT, name: str | None = None) -> int:
        if not name and node.name not in self._weight_names:
            name = node.name
        value = self.graph.add_value(kind, self._type(node), name=name)
        self._values[node], self.node_of_value[value] = value, node
        return value

    def _element(self, number: object, dtype: torch.dtype) -> str:
        """Write a number that the dtype can hold."""
        if dtype == torch.int64 and not isinstance(number, int | float | complex | fx.Node):
            return self._symbols.spell(number)
        if dtype == torch.bool and isinstance(number, int) and number in {0, 1}:
            return _param(bool(number))
        if dtype.is_floating_point and isinstance(number, int | float):
            if not math.isfinite(number) or abs(number) <= torch.finfo(dtype).max:
                return repr(float(number))
        elif dtype != torch.bool and isinstance(number, int):
            limits = torch.iinfo(dtype)
            if limits.min <= number <= limits.max:
                return str(int(number))
        raise UnsupportedError

    def _spell(self, literal: Literal) -> tuple[str, str]:
        dtype, values = DTYPES[literal.dtype], literal.values
        if not isinstance(values, list):
            return f"{dtype}[]", self._element(values, literal.dtype)
        elements = ", ".join(self._element(each, literal.dtype) for each in values)
        return f"{dtype}[{len(values)}]", f"[{elements}]"

    def _describe(self, node: fx.Node) -> list[Op]:
        """Return the node's ops, having checked all that could keep them from being added."""
        touched = [*node.all_input_nodes, *results(node)]
        if has_effect(node) or not all(map(self._is_ordinary, touched)):
            raise UnsupportedError
        ops = operators.describe(node)
        if not is_tensor(node) and picks(node).keys() - {i for op in ops for i in op.results}:
            raise UnsupportedError
        for op in ops:
            # The plan must know of every step that this one waits for.
            if not all(each in op.operands or _is_given(each) for each in node.all_input_nodes):
                raise UnsupportedError
            for operand in op.operands:
                if isinstance(operand, Literal):
                    self._spell(operand)
        return ops

    def _operand(self, operand: fx.Node | Literal | None) -> int:
        if not isinstance(operand, Literal):
            return fp.NO_VALUE if operand is None else self._values[operand]
        type_, values = self._spell(operand)
        return self.graph.add_value(fp.VALUE_LITERAL, type_, values=values)

    def _add(self, node: fx.Node) -> None:
        try:
            ops = self._describe(node)
        except UnsupportedError:
            self._add_opaque(node)
            return
        made = {0: node} if is_tensor(node) else picks(node)
        for op in ops:
            if any(wanted := [made.get(position) for position in op.results]):
                params = ", ".join(f"{name}={_param(value)}" for name, value in op.params.items())
                operands = [self._operand(operand) for operand in op.operands]
                values = [self._define(each) if each else fp.NO_VALUE for each in wanted]
                self._add_op(node, op.kind, params, _trimmed(operands), _trimmed(values))

    def _add_opaque(self, node: fx.Node) -> None:
        self._opaque.add(node)
        operands = [self._values[operand] for operand in node.all_input_nodes]
        is_whole = all(user.target is operator.getitem for user in node.users)
        values = [self._define(each) for each in (results(node) if is_whole else [node])]
        if WORKSPACE in node.meta:
            values.append(self.graph.add_value(fp.VALUE_RESULT, f"u8[{node.meta[WORKSPACE]}]"))
        if has_effect(node):
            # Ordering edges would say the same, but they keep the planner from simplifying.
            operands += self._turn
            self._turn = [self.graph.add_value(fp.VALUE_RESULT, "bool[0]")]
            values += self._turn
        domain = getattr(node.target, "namespace", "python")
        self._add_op(node, "opaque", f'domain="{domain}", type="{_label(node)}"', operands, values)

    def _add_op(
        self, node: fx.Node, kind: str, params: str, operands: list[int], values: list[int]
    ) -> None:
        name = "/".join(filter(None, [module_path(node), node.name]))
        remark = " ".join(filter(None, [self._remark, node.meta.get(REMARK)])) or None
        self._remark = None
        self.graph.add_op(
            kind, params, operands, values, name=name, label=_label(node), remark=remark
        )
        self.node_of_op.append(node)


def _is_given(node: fx.Node) -> bool:
    return _is_given(source(node)) if is_view(node) else node.op != "call_function"


def _label(node: fx.Node) -> str:
    return re.sub(r"\W", "_", getattr(packet(node) or node.target, "__name__", node.name))


def _trimmed(values: list[int]) -> list[int]:
    while values[-1] == fp.NO_VALUE:
        values.pop()
    return values
