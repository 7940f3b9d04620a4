"""One plan of a model, written and compiled."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fuseplan import _header as fp
from fuseplan._arguments import Source, c_path
from fuseplan._calls import Scope, call, collect, run
from fuseplan._plans import Question, write_options
from fuseplan._verify.runtime import Subject, generated_domains, share_kernels


def _without_fusions(question: Question) -> Question:
    return replace(question, strategy=fp.STRATEGIES.index("none"), flags=fp.PLAN_GENERATE)


def save(question: Question, model: Path, library: Path, *, is_fused: bool = True) -> None:
    """Write a model with its library, which is an empty one where the model needs none.

    So a program that loads both files goes on working, whatever a later tuning finds.
    """

    def write(scope: Scope) -> None:
        if is_fused:
            plan = question.plan(scope)
            written = scope.create("fp_plan_apply", "fp_model_free", plan)
        else:
            written = scope.open(question.source)
        if not is_fused or not question.flags & fp.PLAN_GENERATE:
            plan = _without_fusions(question).plan(scope)
        options = write_options(scope, None)
        options.library_path, options.kernels = c_path(library), scope.compile(plan)
        call("fp_model_save", written, options, c_path(model))

    run(write, quiet=True)


def fusions_of(question: Question, *, quiet: bool = True) -> list[dict[str, Any]]:
    """Plan, and return the fusions as the JSON report has them."""

    def write(scope: Scope) -> bytes:
        return collect("fp_plan_write", question.plan(scope), fp.FORMAT_JSON)

    return list(json.loads(run(write, quiet=quiet))["fusions"])


@dataclass(frozen=True)
class Build:
    """A fused model in a temporary folder, ready to load."""

    question: Question
    fusions: list[dict[str, Any]]
    subject: Subject


def build(question: Question, fusions: list[dict[str, Any]], path: Path) -> Build:
    """Write the plan of `question`, whose `fusions` these are."""
    save(question, path, path.with_suffix(".so"))
    subject = Subject(Source.of(path), "B")
    subject.name = "the fused model"
    if generated_domains(subject):
        share_kernels([subject], path.with_suffix(".so"))
    return Build(question, fusions, subject)
