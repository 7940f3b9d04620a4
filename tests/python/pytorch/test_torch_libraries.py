"""How often the backend loads a library, and when that goes."""

import gc

import torch

from kernel_support import loaded_libraries


def test_equal_libraries_load_once_and_go_with_their_last_function(compiler):
    gc.collect()
    before, x = loaded_libraries(), torch.randn(99)
    functions = [lambda x: x * 2.75 + 1, lambda y: y * 2.75 + 1, lambda z: (z * 2.75).tanh()]
    compiled = [compiler(function) for function in functions]
    for _ in range(2):
        for function, eager in zip(compiled, functions, strict=True):
            torch.testing.assert_close(function(x), eager(x))
        gc.collect()
        assert len(loaded_libraries() - before) == 2

    del compiled, function
    torch.compiler.reset()
    gc.collect()
    assert not loaded_libraries() - before
    torch.testing.assert_close(compiler(functions[0])(x), functions[0](x))


def test_a_backward_pass_keeps_its_library_after_a_reset(compiler):
    x = torch.randn(99, requires_grad=True)
    function = compiler(lambda x: (x * 1.75).tanh() * x)
    function(x).sum().backward()
    y = function(x)
    del function
    torch.compiler.reset()
    gc.collect()

    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], x.grad)
