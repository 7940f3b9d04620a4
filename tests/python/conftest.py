"""Fixtures for all Python tests."""

import functools
import itertools
import signal

import pytest

pytest.register_assert_rewrite("support", "fusing", "kernel_support")

from bench import zoo  # noqa: E402 - `support` must be registered before it is imported.
from support import save_model, set_runtime_log_level  # noqa: E402

ZOO_FIXTURES = {"zoo_entry", "published", "zoo_path"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks every test that takes a model from the zoo."""
    for item in items:
        if ZOO_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.zoo)


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A shell's background job ignores SIGINT, and so would the commands that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_kernel_cache(tmp_path_factory):
    """So that no test fills the user's cache, or passes on what it holds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSEPLAN_KERNEL_CACHE", str(tmp_path_factory.mktemp("kernel-cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _strict():
    """A graph that the backend of torch.compile fails on is an error, in child processes too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSEPLAN_STRICT", "1")
        yield


@pytest.fixture
def model_file(tmp_path):
    """`model_file(text, opset=17)` saves a model, as text or a ModelProto, and returns its path."""
    names = (f"model{number}.onnx" for number in itertools.count())
    return lambda model, opset=17: save_model(tmp_path, model, next(names), opset)


@pytest.fixture(scope="session", params=zoo.entries("small"), ids=lambda entry: entry.name)
def zoo_entry(request):
    """Each small exported model in turn."""
    return request.param


@pytest.fixture(scope="session", params=zoo.PUBLISHED)
def published(request):
    """Each published model in turn."""
    return zoo.PUBLISHED[request.param]


@pytest.fixture(scope="session")
def zoo_path():
    """`zoo_path("minilm-dynamo")` is the file of one small or published model."""
    return functools.cache(lambda name: (zoo.PUBLISHED.get(name) or zoo.entry(name)).path())


@pytest.fixture
def quiet_runtime():
    """ONNX Runtime logs each model that it cannot run."""
    set_runtime_log_level(4)
    yield
    set_runtime_log_level(2)
