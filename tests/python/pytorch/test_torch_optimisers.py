"""A compiled optimiser's step follows eager's, and writes its tensors in place."""

import pytest
import torch

from torch_support import assert_matches

OPTIMISERS = {
    "AdamW": (torch.optim.AdamW, {"lr": 0.1}),
    "AdamW over lists": (torch.optim.AdamW, {"lr": 0.1, "foreach": True}),
    "SGD over lists": (torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "foreach": True}),
}
SHAPES = [(37, 65), (9000,), (37, 65)]


def follow(name, device):
    """Returns what copies a whole tensor in the last step."""
    (kind, settings), runs = OPTIMISERS[name], []
    for is_compiled in (False, True):
        torch.manual_seed(0)
        weights = [torch.randn(shape, device=device, requires_grad=True) for shape in SHAPES]
        optimiser = kind(weights, **settings)
        step = torch.compile(optimiser.step, backend="fuseplan") if is_compiled else optimiser.step
        for _ in range(4):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            with torch.profiler.profile(record_shapes=True) as profile:
                step()
        states = [[v for k, v in optimiser.state[w].items() if k != "step"] for w in weights]
        runs.append([weights, states])
    assert_matches(*runs[::-1])
    return [
        e
        for e in profile.events()
        if e.name == "aten::copy_" and tuple(e.input_shapes[0]) in SHAPES
    ]


@pytest.mark.parametrize("name", OPTIMISERS)
def test_on_the_cpu(name):
    assert not follow(name, "cpu")


def test_a_freed_gradient_fails_before_anything_is_updated(compiler):
    def update(weights, gradients):
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.mul_(0.5).sub_(gradient)

    weights, gradients = ([torch.ones(shape) for shape in SHAPES] for _ in range(2))
    compiled = compiler(update)
    compiled(weights, gradients)
    gradients[-1].untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="not allocated"):
        compiled(weights, gradients)
    assert all((weight == -0.5).all() for weight in weights)


def test_on_a_gpu(gpu):
    assert not follow("AdamW over lists", gpu)


@pytest.mark.parametrize(
    "update",
    [
        lambda x, _: x.copy_(x.t() * 2 + x),
        lambda x, _: x.copy_(x * 2 - x[:1]),
        lambda x, _: x.copy_(x / x.abs().sum(0) + 1),
        lambda x, y: (x.sum(1, keepdim=True).exp() * y, x.mul_(y).add_(1)),
        lambda x, y: [a.copy_(b) for a, b in ((x, y * 2 + x), (y, x.clone() * 3 - y))],
    ],
    ids=["transposed", "broadcast", "reduced", "read later", "crossed"],
)
def test_what_is_read_elsewhere_is_not_overwritten(update, compiler):
    own = [torch.randn(40, 40), torch.randn(40, 40)]
    theirs = [each.clone() for each in own]
    assert_matches([compiler(update)(*own), own], [update(*theirs), theirs])


def centre(x, row):
    x.copy_(x * 2 - row)


def write_rows(x, rows):
    x[torch.tensor([0, 1])] = rows.clone()


@pytest.mark.parametrize(
    ("update", "part"),
    [(centre, lambda x: x[0]), (centre, torch.t), (write_rows, lambda x: x[1:3])],
)
def test_inputs_that_overlap_only_in_a_later_call(update, part, compiler):
    compiled, x = compiler(update), torch.randn(40, 40)
    compiled(x.clone(), part(x.clone()))
    own, theirs = x.clone(), x.clone()
    compiled(own, part(own))
    update(theirs, part(theirs))
    assert_matches(own, theirs)


def test_an_index_that_is_a_copy_of_its_target(compiler):
    def invert(order, places):
        order[order.clone()] = places

    order = torch.randperm(9)
    compiler(invert)(own := order.clone(), torch.arange(9))
    assert_matches(own, order.argsort())
