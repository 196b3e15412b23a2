"""The command line. Each command imports what it needs, so that help and errors come at once."""

import atexit
import gc
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import slotlab
from slotlab import FolderError, IncompleteRun, StudyError
from slotlab.studies.code.trust import trusting
from slotlab.studies.memory import is_out_of_memory, out_of_memory, require_address_space
from slotlab.terminal import escape_unprintable, ignore_closed_pipes, restart_if_needed

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130

app = typer.Typer(
    help="Study gated working memories with thousands of seeds instead of twenty.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable."),
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Trust = Annotated[
    bool, typer.Option("--trust", help="Run a run folder's code though you have not run it before.")
]


@app.callback()
def _check_memory_limit(context: typer.Context) -> None:
    if context.invoked_subcommand not in ("list", "new", "task"):
        require_address_space()


@app.command()
def run(
    study: Annotated[str, typer.Argument(help="A shipped study's name, or a TOML file.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder; runs/NAME if absent.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Seeds in each condition.")] = None,
    changes: Changes = None,
    local: Annotated[
        bool, typer.Option("--local", help="Train in this process, without Ray.")
    ] = False,
    address: Annotated[str | None, typer.Option(help="Join this Ray cluster.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what the study would take at most.")
    ] = False,
    trust: Trust = False,
) -> None:
    """Train every condition of a study, and write its report."""
    parsed = _parse_changes(changes)
    if dry_run:
        from slotlab.dry_run import dry_run_lines
        from slotlab.launch import checked_study

        with trusting(trust, parsed):
            checked = checked_study(study, seeds, parsed, local=local, address=address)
            print("\n".join(dry_run_lines(checked, out, local=local)))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    resume_hint = f"What finished is saved. To go on: {shlex.join(['slotlab', *sys.argv[1:]])}"
    try:
        slotlab.run(
            study, out=out, seeds=seeds, set=parsed, local=local, address=address, trust=trust
        )
    except KeyboardInterrupt:
        _fail(f"stopped. {resume_hint}", INTERRUPTED)
    except FolderError:
        raise
    except OSError as error:
        _fail(
            f"{out_of_memory()[:-1] if is_out_of_memory(error) else error}. {resume_hint}", FAILED
        )


@app.command()
def check(
    file: Annotated[
        str, typer.Argument(help="A task, model, optimiser, growth rule or study; or FILE.py:NAME.")
    ],
    changes: Changes = None,
    trust: Trust = False,
) -> None:
    """Try what a file defines, and say what is wrong with it or what it is like."""
    from slotlab.checking import checked_lines

    with trusting(trust, parsed := _parse_changes(changes)):
        for line in checked_lines(file, parsed):
            print(line, flush=True)


@app.command()
def doctor() -> None:
    """List this machine's devices, check each back end against plain torch, and time it."""
    from slotlab.doctor import examine

    if not examine(print):
        _fail("a back end disagrees with plain torch.", FAILED)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An empty folder for the report.")
    ] = None,
) -> None:
    """Write a run's report again, or one that compares several runs."""
    runs = [slotlab.load(folder) for folder in folders]

    from slotlab.display import console, print_summary
    from slotlab.reports.findings import Findings, counted_seeds
    from slotlab.reports.page import report_folder, write_placeholder, write_report
    from slotlab.reports.wording import partial

    destination = report_folder(folders, out)
    if any(any(counted_seeds(run).values()) for run in runs):
        findings = Findings(runs)
        print_summary(console(), findings, write_report(findings, destination))
    else:
        print(f"{partial(runs)}\n\nReport: {write_placeholder(runs, destination)}")


def _count_option(text: str) -> Any:
    return typer.Option(metavar="N", help=text)


@app.command()
def verify(
    folder: Folder,
    exhaustive: Annotated[
        int | None, _count_option("Try every string up to this length; 9.")
    ] = None,
    strings: Annotated[
        int | None, _count_option("But no more strings than this; 1,000,000.")
    ] = None,
    depth: Annotated[int | None, _count_option("Search with a beam to this length; 40.")] = None,
    beam: Annotated[int | None, _count_option("Strings in the beam; 256.")] = None,
    pump: Annotated[int | None, _count_option("Repeat loops to this length; 2,048.")] = None,
    loops: Annotated[int | None, _count_option("Loops to repeat; 128.")] = None,
    trust: Trust = False,
) -> None:
    """Search for a string that each learner gets wrong, and write verdicts.parquet."""
    given = {"exhaustive": exhaustive, "strings": strings, "depth": depth, "beam": beam}
    given |= {"pump": pump, "loops": loops}
    search: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    slotlab.load(folder, trust=trust).verify(**search)


@app.command()
def inspect(
    folder: Folder,
    condition: Annotated[
        str | None, typer.Option(metavar="C", help="It may be left out if there is only one.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The first, if absent.")] = None,
    symbols: Annotated[
        str | None, typer.Option(metavar="S", help="The string to show; its witness if absent.")
    ] = None,
    lesion: Annotated[
        int | None, typer.Option(metavar="SLOT", help="Cut off this slot, counting from 1.")
    ] = None,
    respond: Annotated[
        str | None, typer.Option(metavar="S", help="Only print the responses to this string.")
    ] = None,
    trust: Trust = False,
) -> None:
    """Write a page on one learner: its responses, gates and memory, and its state machine."""
    run = slotlab.load(folder, trust=trust)
    if condition is None and len(run.settings) > 1:
        raise StudyError(f"--condition is missing. There are: {'; '.join(run.settings)}.")
    if respond is not None and symbols is not None:
        raise StudyError("--respond takes its own symbols, so it cannot be used with --symbols.")
    name = run.condition(next(iter(run.settings)) if condition is None else condition)
    seed = run.study["first_seed"] if seed is None else seed
    run.learners(name, seed)  # reports a wrong seed before the slow import of torch
    if respond is not None:
        print(run.respond(name, seed, respond, lesion))
    else:
        print(f"Page: {run.inspect(name, seed, symbols, lesion)}")


@app.command()
def board(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, finished or not.")],
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The first free from 6006, if absent.")
    ] = None,
) -> None:
    """Open a run in TensorBoard, on this machine only."""
    from slotlab.serve_board import serve_board

    serve_board(slotlab.load(folder).path / "tensorboard", port)


@app.command("list")
def list_() -> None:
    """Show the studies, tasks, models, optimisers and remedies, with their settings."""
    from slotlab.catalogue import listing

    print("\n".join(listing()))


@app.command()
def task(
    name: Annotated[str, typer.Argument(help="A task from `slotlab list`, or your own file.")],
    respond: Annotated[
        str | None, typer.Option(metavar="SYMBOLS", help="Answer these symbols.")
    ] = None,
    changes: Changes = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Whose training stream to show.")
    ] = 0,
) -> None:
    """Show a sample of a task with its targets, or the right responses to a string."""
    from slotlab.strings import answerable, read_symbols
    from slotlab.studies.config.tables.task import build_task, resolve_task

    settings = {key.removeprefix("task."): value for key, value in _parse_changes(changes).items()}
    task = build_task(resolve_task(settings | {"kind": name}))
    if respond is None:
        print(task.preview(seed))
    else:
        machine = answerable(task)
        print(machine.spell_responses(machine.answers(read_symbols(machine, respond))))


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The file will be NAME.toml.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="STUDY", help="Start from this study.")
    ] = None,
    trust: Trust = False,
) -> None:
    """Write a commented study file to edit."""
    from slotlab.catalogue import new_study

    with trusting(trust):
        path = new_study(name, source)
    print(f"Wrote {path}. Edit it, then: slotlab run {shlex.quote(str(path))}")


def main() -> None:
    restart_if_needed()
    ignore_closed_pipes()
    # Importing torch makes millions of long-lived objects, and collecting garbage costs seconds.
    gc.set_threshold(200_000)
    atexit.register(_skip_final_collection)
    with escape_unprintable():
        try:
            app(prog_name="slotlab")
        except Exception as error:
            if isinstance(error, StudyError | FolderError):
                _fail(error, BAD_INPUT)
            if is_out_of_memory(error):
                _fail(out_of_memory(), FAILED)
            if isinstance(error, IncompleteRun | OSError):
                _fail(error, FAILED)
            raise


def _skip_final_collection() -> None:
    """Exit without collecting garbage, unless Triton is loaded: it would report leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _parse_changes(changes: list[str] | None) -> dict[str, Any]:
    from slotlab.studies.config.overrides import parse_assignment

    return dict(map(parse_assignment, changes or []))


def _fail(message: object, status: int) -> None:
    print(f"slotlab: {message}", file=sys.stderr)
    sys.exit(status)
