"""Attention for one query, in which several heads share their keys and values.

Models repeat those for each head, which copies the whole cache for each token. The heads of a group
can as well be several queries of one head.
"""

from typing import Any

from torch import fx

from fuseplan._torch.editor import Editor
from fuseplan._torch.nodes import RESHAPES, arguments, aten, exposed, fake, picks, source
from fuseplan._torch.private import schema_of
from fuseplan._torch.sizes import Layout, Symbols

_ATTENTIONS = {
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
}


def _shape(node: fx.Node) -> tuple[Any, ...]:
    return Layout.of(fake(node)).shape


def _unrepeated(heads: fx.Node) -> fx.Node | None:
    """Return the tensor of whose heads these are each several copies in a row."""
    node = heads
    for operators in (RESHAPES, {aten.clone.default}, {aten.expand.default}, RESHAPES):
        if node.target not in operators:
            return None
        before, node = node, source(node)
    if len(_shape(node)) != 4 or fake(node).stride(3) != 1:
        return None
    batch, count, *rest = _shape(node)
    is_repeat = _shape(before) == (batch, count, 1, *rest) and len(_shape(source(heads))) == 5
    copies = _shape(source(heads))[2] if is_repeat else None
    fits = isinstance(copies, int) and _shape(source(heads)) == (batch, count, copies, *rest)
    return node if fits and _shape(heads) == (batch, count * copies, *rest) else None


def _regroup(edit: Editor, node: fx.Node) -> bool:
    given = arguments(node)
    keys, values = _unrepeated(given.key), _unrepeated(given.value)
    mask_name = "attn_mask" if hasattr(given, "attn_mask") else "attn_bias"
    mask = getattr(given, mask_name, None)
    batch, heads, queries, width = fake(given.query).shape
    if not (keys and values) or _shape(keys)[1] != _shape(values)[1] or _shape(given.query)[2] != 1:
        return False
    if mask and (len(_shape(mask)) != 4 or (_shape(mask)[1] != 1 and fake(mask).stride(1) != 0)):
        return False
    edit.place, groups = node, fake(keys).shape[1]
    grouped = edit(
        aten.view.default, edit.dense(given.query), [batch, groups, heads // groups, width]
    )
    changed = {"query": grouped, "key": keys, "value": values}
    if mask:
        shape = [-1, 1 if _shape(mask)[1] == 1 else groups, heads // groups, -1]
        changed[mask_name] = edit(
            aten.expand.default, edit(aten.slice.Tensor, mask, 1, 0, 1), shape
        )
    names = [each.name for each in schema_of(node.target).arguments]  # type: ignore[arg-type]
    args = [changed.get(name, old) for name, old in zip(names, node.args, strict=False)]
    whole = edit(node.target, *args, **{k: changed.get(k, v) for k, v in node.kwargs.items()})  # type: ignore[arg-type]
    old = picks(node)[0]
    result = edit(aten.view.default, edit.dense(edit.pick(whole, 0)), [batch, heads, queries, -1])
    if not Layout.of(fake(result)).agrees_with(Layout.of(fake(old))):
        result = edit.copy_like(result, fake(old))
    old.replace_all_uses_with(result)
    return True


def group_queries(graph: fx.Graph, symbols: Symbols) -> bool:
    """Restate each such attention whose gradient is not taken, and say whether there was one."""
    edit, shown = Editor(graph), exposed(graph)
    found = [
        node
        for node in graph.nodes
        if node.target in _ATTENTIONS and picks(node).keys() == {0} and picks(node)[0] not in shown
        if all(symbols.describes(fake(each)) for each in node.all_input_nodes)
        if not (given := arguments(node)).is_causal and not given.dropout_p
    ]
    return sum(_regroup(edit, node) for node in found) > 0
