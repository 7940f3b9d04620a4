"""Adds a product into its residual, once that is dead. `addmm` would copy it into the result."""

import collections

from torch import fx

from fuseplan._torch.nodes import RESHAPES, back_to_storage, fake, is_view
from fuseplan._torch.operators import rule_of
from fuseplan._torch.sizes import Layout, is_dense, span
from fuseplan._torch.steps import Fused, Step, Steps


def _gives_fresh_memory(node: fx.Node) -> bool:
    return node.op == "call_function" and bool(rule_of(node)) and not is_view(node)


def seems_dead(fused: Fused) -> bool:
    """Foresee from the graph, with no plan yet, whether a product's residual can be overwritten."""
    if not fused.residual:
        return False
    *views, owner = chain = list(back_to_storage(fused.residual))
    others = {user for node in chain for user in node.users} - {*chain, *fused.results}
    return (
        owner.op == "call_function"
        and all(view.target in RESHAPES for view in views)
        and is_dense(Layout.of(fake(fused.residual)))
        and all(owner not in back_to_storage(factor) for factor in fused.operands[:-1])
        and all(user < fused.results[0] for user in others)
    )


def accumulating_in_place(plan: Steps) -> dict[Fused, fx.Node]:
    """Return the products that may overwrite their residual, each with the tensor that holds it."""
    readers: dict[fx.Node, list[Step]] = collections.defaultdict(list)
    products = [step for step in plan.steps if isinstance(step, Fused) and step.residual]
    for step in plan.steps if products else ():
        for node in plan.reads(step):
            readers[plan.storage(node)[0]].append(step)

    def keeps_no_alias(step: Step) -> bool:
        return isinstance(step, Fused) or plan.is_shortcut(step) or _gives_fresh_memory(step)

    found = {}
    for step in products:
        assert step.residual
        holder, layout = plan.storage(step.residual)[0], Layout.of(fake(step.residual))
        *earlier, last = readers[holder]
        if (
            (holder in plan.makers or _gives_fresh_memory(holder))
            and is_dense(layout)
            and span(layout) == span(Layout.of(fake(holder)))
            and last is step
            and all(each is not step and keeps_no_alias(each) for each in earlier)
        ):
            found[step] = holder
    return found
