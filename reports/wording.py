"""The question and the answer at the top of a report."""

from collections.abc import Sequence

from slotlab.reports.findings import Findings, counted_seeds
from slotlab.reports.section import Role, Sentence
from slotlab.reports.sections import sections_for
from slotlab.reports.store.folder import Run


def question(findings: Findings) -> str:
    if asked := " ".join(dict.fromkeys(run.study["question"] for run in findings.runs)).strip():
        return asked
    if findings.sequential:
        return "What is kept of each task?"
    return "How well is the task learnt?" if findings.untimed else "How soon is the task learnt?"


def answer(findings: Findings) -> list[str]:
    """Paragraphs that say what happened, from the sections' sentences.

    If only some conditions can be solved, those have a second answer after that of the rest.
    """
    said = [text for section in sections_for(findings) for text in section.sentences(findings)]
    if not (timed := findings.timed):
        return _paragraphs(findings, said)
    of_times = [text for section in sections_for(timed) for text in section.timed_sentences(timed)]
    if timed is findings:
        return _paragraphs(findings, of_times + said)
    return _paragraphs(findings, said) + _paragraphs(timed, of_times)


def _paragraphs(findings: Findings, sentences: list[Sentence]) -> list[str]:
    def texts(*roles: Role) -> list[str]:
        return [s.text for role in roles for s in sentences if s.role is role and s.text]

    tests = texts(Role.TEST)
    if tests and not findings.sequential:  # the time to solve is then not the question
        briefs = [s.brief or s.text for s in sentences if s.role is Role.HEADLINE]
        found = [tests[0], *texts(Role.REFERENCE), *tests[1:], *texts(Role.RESULT, Role.DETAIL)]
        found += briefs
    else:
        found = texts(Role.HEADLINE, Role.RESULT, Role.REFERENCE, Role.DETAIL, Role.TEST)
        found += [] if texts(Role.TEST, Role.REFERENCE) else texts(Role.FILLER)
    return list(filter(None, [*found, " ".join(texts(Role.CAVEAT))]))


def partial(runs: Sequence[Run]) -> str:
    """A warning that results are partial, or nothing if every run is complete."""
    planned = sum(len(run.seeds) * len(run.settings) for run in runs)
    finished = sum(len(run.results) for run in runs)
    counted = sum(len(seeds) for run in runs for seeds in counted_seeds(run).values())
    text = (
        f"Partial results. Only {finished:,} of the {planned:,} learners have finished. Quick "
        "blocks of seeds finish first, so a condition counts only the seeds before its first "
        f"unfinished one: {counted:,} in all."
    )
    return text * (finished < planned)
