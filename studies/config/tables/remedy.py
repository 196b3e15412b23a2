"""The `[remedy]` table of a study."""

from slotlab.studies.config.settings import Table, checked, resolved, settings_of
from slotlab.studies.config.tables.task import split_kind
from slotlab.studies.errors import choose, refuse_keys_of_other_kinds
from slotlab.training.remedies import REMEDIES
from slotlab.training.remedies.remedy import Remedy


def resolve_remedy(table: Table) -> Table:
    """It is empty if there is none."""
    if not table:
        return {}
    kind, given = split_kind("remedy", table)
    kind = choose("remedy", kind, REMEDIES)
    owners = {name: settings_of(remedy) for name, remedy in REMEDIES.items()}
    refuse_keys_of_other_kinds(
        "remedy", given.keys() - owners[kind].keys(), owners, f"remedy is {kind}"
    )
    settings = resolved(given, settings_of(REMEDIES[kind]), "remedy.")
    return {} if kind == "none" else {"kind": kind} | settings


def build_remedy(table: Table) -> Remedy:
    """The remedy of a resolved table."""
    kind, given = split_kind("remedy", table or {"kind": "none"})
    return REMEDIES[kind](**checked(given, settings_of(REMEDIES[kind])))


def remedy_takes(table: Table, key: str) -> bool:
    remedy = REMEDIES.get(str(table.get("kind", "none")).lower())
    return key == "kind" or remedy is None or key in settings_of(remedy)
