"""The benchmarks' timer, against a clock that only the timed runs move."""

import functools

import pytest

from bench.timing import interleave


class Machine:
    """A run takes its own time, and longer if the one before it left the caches cold."""

    def __init__(self, times, spoiler=None):
        self.times, self.spoiler = times, spoiler
        self.now, self.calls = 0.0, []

    def run(self, index):
        is_cold = self.calls[-1:] == [self.spoiler]
        self.now += self.times[index] * (1.5 if is_cold else 1)
        self.calls.append(index)

    def measure(self, rounds):
        runs = [functools.partial(self.run, index) for index in range(len(self.times))]
        return interleave(runs, 0, rounds, lambda: self.now)


def test_each_run_gets_its_own_time():
    assert Machine([2, 6, 1]).measure(6) == [2, 6, 1]


@pytest.mark.parametrize("spoiler", range(5))
def test_a_run_that_slows_the_next_one_favours_none(spoiler):
    assert Machine([2] * 5, spoiler).measure(500) == [2] * 5


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_few_rounds_put_each_run_in_each_place(count):
    machine = Machine([1] * count)
    machine.measure(count)
    for place in range(count):
        assert sorted(machine.calls[place::count]) == list(range(count))
