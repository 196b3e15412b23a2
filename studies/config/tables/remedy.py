"""The `[remedy]` table of a study."""

from slotlab.studies.config.settings import Table, checked, kind_of, resolved, settings_of
from slotlab.studies.config.tables.task import split_kind
from slotlab.studies.errors import choose, refuse_keys_of_other_kinds
from slotlab.training.remedies import REMEDIES
from slotlab.training.remedies.remedy import Remedy


def resolve_remedy(table: Table) -> Table:
    """The table, checked and with its defaults. Empty if there is no remedy."""
    if not table:
        return {}
    kind, given = split_kind("remedy", table)
    kind = choose("remedy", kind, REMEDIES)
    owners = {name: settings_of(remedy) for name, remedy in REMEDIES.items()}
    strays = given.keys() - owners[kind].keys()
    refuse_keys_of_other_kinds("remedy", strays, owners, f"remedy is {kind}")
    settings = resolved(given, owners[kind], "remedy.")
    return {} if kind == "none" else {"kind": kind} | settings


def build_remedy(table: Table) -> Remedy:
    """The remedy of a resolved table."""
    kind, given = split_kind("remedy", table or {"kind": "none"})
    return REMEDIES[kind](**checked(given, settings_of(REMEDIES[kind])))


def remedy_takes(table: Table, key: str) -> bool:
    remedy = REMEDIES.get(kind_of(table))
    return key == "kind" or remedy is None or key in settings_of(remedy)
