"""Makes telemetry and profiles of chosen times, for the kernels of real plans."""

import itertools
import json

from fuseplan import _header as fp
from fuseplan._calls import collect, run
from fuseplan._plans import Choices, Question
from support import output


def record(model, node, ns, *, fused=False, target="cpu", dims=None, device=None, driver=None):
    """Returns the parsed line that `fp_plan_record` writes for a node, alone or in its fusion."""
    question = Question.of(model, target, Choices(dims=dims, strategy="all" if fused else "none"))
    hardware = fp.Hardware(device and device.encode(), None, driver and driver.encode())

    def write(scope):
        return collect("fp_plan_record", question.plan(scope), node, ns, hardware)

    return json.loads(run(write, quiet=True))


def samples(line, times):
    """Returns a copy of a line for each of the times."""
    return [{**line, "ns": ns} for ns in times]


class Files:
    """Writes numbered files into a folder."""

    def __init__(self, folder):
        self._paths = (folder / f"file{number}" for number in itertools.count())

    def text(self, text):
        path = next(self._paths)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def telemetry(self, lines):
        return self.text("".join(json.dumps(line) + "\n" for line in lines))

    def profile(self, lines):
        return self.text(output("profile", "import", self.telemetry(lines)))

    def merge(self, *profiles):
        return self.text(output("profile", "merge", *profiles))


def cells(profile):
    """Returns the cells of a profile's one device."""
    (device,) = json.loads(profile.read_text())["devices"]
    return device["cells"]
