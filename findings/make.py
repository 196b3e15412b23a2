"""Runs every shipped study, and writes docs/findings.md, its figures and the README's results."""

import argparse
import functools
import re
from pathlib import Path

import jinja2
from claims import CLAIMS, QUESTIONS
from estimates import mean, passed_at_criterion, versus
from verdicts import MARGIN, Finding, verdict

import slotlab
from slotlab.reports.findings import Findings
from slotlab.reports.sections.generalisation.verdicts import refutations
from slotlab.reports.sections.learning.survival import survival
from slotlab.reports.sections.stages.task_curves import task_curves
from slotlab.studies.config.document import shipped

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
FOLDERS = ROOT / "runs/findings"

# Each run's study and its changes.
RUNS = {name: (name, {}) for name in shipped()}
RUNS |= {path.stem: (path, {}) for path in sorted(HERE.glob("regimes/*.toml"))}
RUNS |= {
    "shaping": ("shaping", {"seeds": 1000}),
    "reversal-common": ("reversal", {"training.learning_rate": 0.01}),
    "splice": ("splice", {"task.path": "splice.data"}),
    "optimisers-spambase": ("optimisers-spambase", {"task.path": "spambase.data"}),
}
SHAPED = "unshaped, 4 fixed", "shaped, 4 fixed", "shaped, manual", "shaped, error"
RECIPES = "stopped when solved", "longer", "input noise", "state noise", "state noise, bounded"
FIGURES = {
    "refuted": (refutations, "robust-12ax", RECIPES),
    "criterion": (survival, "12ax", None),
    "shaping": (survival, "shaping", [f"{name}, variant=standard" for name in SHAPED]),
    "forgetting": (task_curves, "forgetting", None),
}


def train(data: Path | None, local: bool) -> None:
    """Run each study. A folder that is complete only gets its report again."""
    for name, (study, changes) in RUNS.items():
        if file := changes.get("task.path"):
            if data is None:
                print(f"{name} is left as it is, since --data was not given")
                continue
            changes = changes | {"task.path": data / file}
        slotlab.run(study, out=FOLDERS / name, set=changes, local=local)


@functools.cache
def found(runs: str) -> Findings:
    return Findings([slotlab.load(FOLDERS / name) for name in runs.split()])


def command(run: str) -> str:
    study, changes = RUNS[run]
    study = study.relative_to(ROOT).as_posix() if isinstance(study, Path) else study
    words = [f"--seeds {v}" if k == "seeds" else f"--set {k}={v}" for k, v in changes.items()]
    return f"`{' '.join(['slotlab run', study, *words])}`"


def row(finding: Finding) -> dict[str, str]:
    runs = finding.runs.split()
    cells = {"text": finding.text, "source": finding.source, "regime": finding.regime}
    cells["command"] = "<br>".join(map(command, runs))
    if not all((FOLDERS / name).exists() for name in runs):
        return cells | {"estimate": "It needs the data", "seeds": "0", "verdict": "Not run"}
    results = {
        name: estimator(found(finding.runs)) for name, (estimator, _) in finding.cases.items()
    }
    (first, *_), tests = results.values(), {test for _, test in finding.cases.values()}
    lead = finding.quantity
    if len(tests) == 1 and (test := tests.pop()) and test.side != "about":
        lead += f". Claimed: {test.side} {first.show(test.low)}"
    lines = [f"{name}: {result}" if name else str(result) for name, result in results.items()]
    return cells | {
        "estimate": "<br>".join(([f"*{lead}*"] if lead else []) + lines),
        "seeds": f"{min(result.seeds for result in results.values()):,}",
        "verdict": verdict(finding, results) if finding.source else "",
    }


def write() -> None:
    for name, (draw, run, conditions) in FIGURES.items():
        figure = draw(Findings(found(run).runs, conditions))[0]
        (ROOT / f"docs/figures/{name}.svg").write_text(figure.svg, "utf-8")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals |= {"found": found, "mean": mean, "versus": versus}
    templates.globals |= {"passed_at_criterion": passed_at_criterion}
    page = templates.get_template("findings.md.jinja").render(
        claims={topic: list(map(row, rows)) for topic, rows in CLAIMS.items()},
        questions={topic: list(map(row, rows)) for topic, rows in QUESTIONS.items()},
        margin=f"{MARGIN:.0%}",
    )
    (ROOT / "docs/findings.md").write_text(page, "utf-8")
    readme, headline = ROOT / "README.md", templates.get_template("headline.md.jinja").render()
    marked = r"(?<=<!-- make findings -->\n).*(?=<!-- end -->)"
    text = re.sub(marked, lambda _: headline, readme.read_text("utf-8"), flags=re.DOTALL)
    readme.write_text(text, "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of splice.data and spambase.data")
    parser.add_argument("--local", action="store_true", help="train without Ray")
    parser.add_argument("--no-training", action="store_true", help="use the folders as they are")
    options = parser.parse_args()
    if not options.no_training:
        train(options.data, options.local)
    write()
