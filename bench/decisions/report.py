"""Writes studies as tables, as JSON and as a plot."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from bench.decisions.planner import Json
from bench.decisions.study import Study

_COLUMNS = "Policy", "Wrong", "Mean regret", "Worst", "Median error", "90th percentile"


def _share(value: float | None, digits: int = 1) -> str:
    return "" if value is None else f"{value:.{digits}%}"


def table(study: Study) -> str:
    """Return a study's scores as Markdown."""
    rows: list[Sequence[str]] = [_COLUMNS, ["---"] + ["--:"] * (len(_COLUMNS) - 1)]
    rows += [
        (
            policy,
            str(score.wrong),
            _share(score.mean_regret, 2),
            f"{1 + score.worst_regret:.2f}×",
            _share(score.median_error),
            _share(score.p90_error),
        )
        for policy, score in study.scores().items()
    ]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{study.title}: {len(study.cases)} cases\n\n{lines}\n"


def _scores(study: Study) -> Json:
    return {policy: asdict(score) for policy, score in study.scores().items()}


def _cases(study: Study) -> list[Json]:
    return [
        {
            "pattern": case.pattern,
            "dtype": case.dtype,
            "dims": case.dims,
            "measured": {"parts_us": case.parts_us, "fused_us": case.fused_us},
            "predicted": {
                policy: {"parts_us": own[index].parts_us, "fused_us": own[index].fused_us}
                for policy, own in study.estimates.items()
            },
        }
        for index, case in enumerate(study.cases)
    ]


def document(studies: Sequence[Study]) -> Json:
    """Return the scores, whole and by pattern, and every time."""
    return {
        "format": "fuseplan.bench.decisions",
        "version": 1,
        "studies": [
            {
                "name": study.name,
                "title": study.title,
                "scores": _scores(study),
                "patterns": {name: _scores(study.of_pattern(name)) for name in study.patterns},
                "cases": _cases(study),
            }
            for study in studies
        ],
    }


def plot(study: Study, path: Path) -> None:
    """Draw predicted against measured for each policy: the times, and below them the speed-ups."""
    from matplotlib.figure import Figure

    count = len(study.estimates)
    figure = Figure(figsize=(3.4 * count, 7), layout="constrained")
    figure.suptitle(study.title)
    top, bottom = figure.subplots(2, count, sharex="row", sharey="row", squeeze=False)
    parts, fused = ([getattr(c, side) for c in study.cases] for side in ("parts_us", "fused_us"))
    for times, gains, (policy, own) in zip(top, bottom, study.estimates.items(), strict=True):
        times.scatter(parts, [one.parts_us for one in own], 5, alpha=0.5, label="parts")
        times.scatter(fused, [one.fused_us for one in own], 5, alpha=0.5, label="fused")
        times.set(title=policy, xlabel="measured time, µs")
        for is_right, colour, label in ((True, "grey", "right"), (False, "crimson", "wrong")):
            pairs = [
                (case.parts_us / case.fused_us, one.parts_us / one.fused_us)
                for case, one in zip(study.cases, own, strict=True)
                if (one.fuses == (case.fused_us < case.parts_us)) == is_right
            ]
            gains.scatter([x for x, _ in pairs], [y for _, y in pairs], 6, colour, label=label)
        gains.axhline(1, color="black", linewidth=0.4)
        gains.axvline(1, color="black", linewidth=0.4)
        gains.set(xlabel="measured speed-up from fusing")
        for axes in (times, gains):
            axes.set(xscale="log", yscale="log")
            axes.axline((1, 1), (10, 10), color="black", linewidth=0.6)
    top[0].set(ylabel="predicted time, µs")
    bottom[0].set(ylabel="predicted speed-up")
    top[0].legend(markerscale=2)
    bottom[0].legend(markerscale=2, title="decision")
    figure.savefig(path, dpi=90)
