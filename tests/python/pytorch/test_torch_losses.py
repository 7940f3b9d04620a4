"""A last layer and its cross-entropy, fused, give eager's loss and gradients."""

import copy

import pytest
import torch
from torch.nn import functional

from bench.zoo import modules, recipes
from torch_support import assert_same_as_eager

FUSED = "linear_cross_entropy"
ROWS, WIDTH, WORDS = 600, 24, 211


def plain(hidden, weight, _bias, labels):
    return (
        functional.cross_entropy(
            functional.linear(hidden, weight).float().view(-1, WORDS), labels.view(-1)
        )
        * 3
    )


def capped_with_bias(hidden, weight, bias, labels):
    logits = torch.tanh(functional.linear(hidden, weight, bias) / 2.5) * 2.5
    return functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")


def shifted(hidden, weight, _bias, labels):
    logits = (hidden @ weight.t().contiguous())[..., :-1, :].contiguous()
    return functional.cross_entropy(logits.view(-1, WORDS).float(), labels[:, 1:].reshape(-1))


def for_each_row(hidden, weight, _bias, labels):
    logits = functional.linear(hidden, weight)[:, 2:].reshape(-1, WORDS)
    return functional.cross_entropy(logits, labels[:, 2:].reshape(-1), reduction="none")


def tied_with_frozen_input(hidden, weight, _bias, labels):
    hidden = hidden.detach() + functional.embedding(labels.clamp(0), weight).tanh().detach()
    return plain(hidden, weight, None, labels) + weight.square().mean()


def inputs_of(dtype, trains=True, rows=ROWS):
    reals = torch.randn(3, rows // 3, WIDTH), torch.randn(WORDS, WIDTH) / 4, torch.randn(WORDS)
    labels = torch.randint(WORDS, (3, rows // 3))
    labels[1, :50] = -100
    return [*(each.to(dtype).requires_grad_(trains) for each in reals), labels]


def is_fused(compiled, inputs):
    with torch.profiler.profile() as profile:
        compiled(*inputs)
    return any(FUSED in event.name for event in profile.events())


@pytest.mark.parametrize(
    "function", [plain, capped_with_bias, shifted, for_each_row, tied_with_frozen_input]
)
def test_each_way_of_writing_it(function, compiler):
    compiled = compiler(function)
    assert_same_as_eager(compiled, function, *inputs_of(torch.float32))
    assert is_fused(compiled, inputs_of(torch.float32))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_on_a_gpu_in_16_bits(dtype, gpu, compiler):
    inputs = [x.detach().to(gpu).requires_grad_(x.requires_grad) for x in inputs_of(dtype)]
    compiled = compiler(plain)
    assert_same_as_eager(compiled, plain, *inputs)
    assert is_fused(compiled, inputs)


@pytest.mark.parametrize("trains", [False, True])
def test_any_number_of_rows(trains, compiler):
    def function(hidden, *others):
        return shifted(hidden, *others)

    compiled, first = compiler(function, dynamic=None), inputs_of(torch.float32, trains)
    for tensor in (first[0], first[3]):
        torch._dynamo.mark_dynamic(tensor, 1)  # noqa: SLF001
    assert is_fused(compiled, first)
    for rows in (ROWS + 300, 156):
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_same_as_eager(compiled, function, *inputs_of(torch.float32, trains, rows))


def test_labels_that_are_all_ignored_or_out_of_range(compiler):
    *reals, labels = inputs_of(torch.float32)
    compiled = compiler(plain)
    assert_same_as_eager(compiled, plain, *reals, torch.full_like(labels, -100))
    for bad in (WORDS, -1):
        labels[2, -1] = bad
        with pytest.raises(IndexError):
            compiled(*reals, labels)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x.view_as(x)

    @staticmethod
    def backward(_context, gradient):
        return gradient.clamp(-1e-4, 1e-4)


@pytest.mark.parametrize(
    ("change", "extra", "reason"),
    [
        (lambda x: x, lambda x: x, "the caller keeps the logits"),
        (lambda x: x, lambda x: x.argmax(1), "something else reads the logits"),
        (Reversed.apply, lambda _: None, "their gradient is not the usual one"),
    ],
)
def test_the_report_says_why_not(change, extra, reason, tmp_path):
    def function(hidden, weight, _bias, labels):
        logits = change(functional.linear(hidden, weight).view(-1, WORDS))
        return functional.cross_entropy(logits, labels.view(-1)), extra(logits)

    compiled = torch.compile(
        function, backend="fuseplan", options={"report": tmp_path / "plan.txt"}
    )
    assert_same_as_eager(compiled, function, *inputs_of(torch.float32))
    assert reason in " ".join((tmp_path / "plan.txt").read_text().split())


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context, hidden, weight):
        context.save_for_backward(hidden, weight)
        return hidden @ weight.sign().t()

    @staticmethod
    def backward(context, gradient):
        hidden, weight = context.saved_tensors
        return gradient @ weight, gradient.t() @ hidden


def test_a_layer_with_a_gradient_of_its_own_keeps_it(compiler):
    def function(hidden, weight, _bias, labels):
        return functional.cross_entropy(
            StraightThrough.apply(hidden.flatten(0, 1), weight), labels.flatten()
        )

    assert_same_as_eager(compiler(function), function, *inputs_of(torch.float32))


def test_fifty_steps_of_a_llama_follow_eager(compiler):
    model = modules.build(recipes.SMALL["llama"].resized(num_hidden_layers=1)).model.train()
    tokens, runs = torch.randint(WORDS, (4, 130)), []
    for own in (copy.deepcopy(model), model):

        def loss_of(tokens, own=own):
            return own(tokens, labels=tokens).loss

        step, optimiser = (
            loss_of if runs else compiler(loss_of),
            torch.optim.SGD(own.parameters(), 0.02),
        )
        assert is_fused(step, [tokens]) != bool(runs)
        runs.append([])
        for _ in range(50):
            optimiser.zero_grad()
            runs[-1].append(loss := step(tokens))
            loss.backward()
            optimiser.step()
    torch.testing.assert_close(*runs, rtol=1e-4, atol=0)
    assert runs[0][-1] < runs[0][0]
