"""What `verify` says of speed, and what that costs. The clocks are simulated."""

from types import SimpleNamespace

import pytest

import fuseplan
from fuseplan._verify import timing
from support import parse_model

SECOND = 10**9


@pytest.fixture
def work(monkeypatch):
    """`work(ns, waiting)` is a call that takes that much CPU time, and waits besides."""
    clock = SimpleNamespace(cpu=0, wall=0)
    clocks = SimpleNamespace(thread_time_ns=lambda: clock.cpu, monotonic=lambda: clock.wall / 1e9)
    monkeypatch.setattr(timing, "time", clocks)

    def taking(ns, waiting=0):
        def call():
            clock.cpu += ns
            clock.wall += ns + waiting

        return call

    return taking


@pytest.mark.parametrize(
    ("ns", "waiting", "runs", "rounds"),
    [
        (1000, 0, None, 50),
        (SECOND // 2, 0, None, 9),
        (SECOND // 2, SECOND // 2, None, 4),
        (60 * SECOND, 0, None, 1),
        (60 * SECOND, 0, 70, 70),
    ],
)
def test_only_a_given_number_of_runs_may_take_long(work, ns, waiting, runs, rounds):
    assert timing.measure(work(ns, waiting), work(ns, waiting), runs) == [(ns, ns)] * rounds


def test_the_first_round_only_warms_up(work):
    calls = iter([work(900), work(5), work(5)])

    def slow_at_first():
        next(calls)()

    assert timing.measure(slow_at_first, work(7), 2) == [(5, 7)] * 2


@pytest.mark.parametrize(
    ("rounds", "words"),
    [
        ([(150, 100), (300, 200), (125, 100)] * 4, "faster: 1.50× the speed of A (1.25× to 1.50×)"),
        ([(100, 200)] * 10 + [(900, 100)], "B is slower: 0.50× the speed of A (0.50× to 0.50×)"),
        ([(125, 100)] * 7 + [(75, 100)] * 3, "which is faster: B has 0.75× to 1.25×"),
        ([(125, 100)] * 700 + [(75, 100)] * 300, "too noisy"),
        ([(1001, 1000)] * 50, "Too close"),
        ([(200, 100)] * 5, "Too few runs"),
        ([(200, 100)] * 6, "B is faster"),
    ],
)
def test_a_winner_is_named_only_when_the_rounds_agree(rounds, words, monkeypatch):
    monkeypatch.setattr("fuseplan._verify.trials.measure", lambda *_: rounds)
    model = parse_model("g (float[2] x) => (y) { y = Relu(x) }")

    assert words in str(fuseplan.verify(model, model))
