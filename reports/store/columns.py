"""The columns of a run folder's tables, and their types."""

from collections.abc import Iterable

import pyarrow as pa

# Each table's columns after `condition` and `seed`. A task's own measures follow, as float64.
COLUMNS = {
    "curves": {"epoch": "int64", "loss": "float32", "accuracy": "float32"}
    | dict.fromkeys(["units", "stages_passed"], "int64"),
    "events": {"epoch": "int64"}
    | dict.fromkeys(["event", "stage", "trigger"], "string")
    | {"units": "int64"},
    "errors": {"trial_type": "string"}
    | dict.fromkeys(["trials", "errors", "majority_errors"], "int64"),
    "slots": {"slot": "int64", "born_at": "int64", "role": "string"}
    | dict.fromkeys(["retention", "lesion_cost", "memory_cost"], "float64"),
    "gates": {"slot": "int64", "gate": "string", "symbol": "string", "openness": "float64"},
    "course": {"epoch": "int64", "measure": "string", "value": "float64"},
    "scores": {"position": "int64", "stage": "string", "task": "string", "score": "float64"},
    "visits": {"position": "int64", "stage": "string", "task": "string"}
    | dict.fromkeys(["epochs", "errors", "epochs_to_learn"], "int64"),
    "answers": {"task": "string", "case": "string", "target": "int64", "accuracy": "float64"},
    "suites": {"epoch": "int64"}
    | dict.fromkeys(["moment", "suite", "part"], "string")
    | {"level": "float64", "trials": "int64", "errors": "int64", "accuracy": "float64"},
    "heads": {"head": "string", "measure": "string", "epoch": "int64", "test_score": "float64"},
    "audit": {"source": "string", "steps": "int64", "sightings": "int64"},
    "relearning": dict.fromkeys(["test", "start", "status"], "string")
    | dict.fromkeys(["epochs", "epochs_to_criterion", "epochs_to_solved", "units"], "int64"),
    "results": {"status": "string"}
    | dict.fromkeys(
        ["epochs", "steps", "multiply_adds", "epochs_to_criterion", "epochs_to_solved"], "int64"
    )
    | {"epochs_to_final_stage": "int64", "stage": "string"}
    | dict.fromkeys(["units", "units_used", "weights"], "int64")
    | {"hit_cap": "bool", "told": "string", "stored_cases": "int64"}
    | dict.fromkeys(["engine", "device", "node"], "string")
    | {"probes": "int64"}
    | dict.fromkeys(["test_loss", "test_accuracy", "majority_accuracy"], "float64"),
}
VERDICTS = dict.fromkeys(["domain", "verdict"], "string") | {"exhaustive_to": "int64"}
VERDICTS |= dict.fromkeys(["witness", "expected", "got", "method"], "string")
VERDICTS |= dict.fromkeys(["length", "searched_to", "pumped_to"], "int64")
NULLABLE = (
    "length",
    "epochs_to_criterion",
    "epochs_to_solved",
    "epochs_to_final_stage",
    "units_used",
    "epochs_to_learn",
)


def schema(name: str, present: Iterable[str] = ()) -> pa.Schema:
    types = {"condition": "string", "seed": "int64"} | (COLUMNS | {"verdicts": VERDICTS})[name]
    return pa.schema((types | {key: "float64" for key in present if key not in types}).items())
