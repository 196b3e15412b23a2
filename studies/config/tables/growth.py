"""The `[growth]` table of a study. Its rule, and a yoked rule's donor, add settings to it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from slotlab.studies.code.user_code import UserCode, blamed, is_reference
from slotlab.studies.config.settings import Setting, Table, checked, resolved, settings_of
from slotlab.studies.errors import StudyError, choose, refuse_anothers
from slotlab.training.growth import RULES
from slotlab.training.growth.allocation import Allocation, Growth
from slotlab.training.growth.rules import Yoked
from slotlab.training.growth.trigger import Trigger

Code = Mapping[str, UserCode]  # by the key that names it, such as "growth.rule"


def growth_code(table: Table, folder: Path) -> dict[str, UserCode]:
    names = {f"growth.{key}": table.get(key) for key in ("rule", "donor")}
    return {
        key: UserCode.read(str(name), folder) for key, name in names.items() if is_reference(name)
    }


def growth_settings(table: Table, code: Code) -> dict[str, Setting]:
    settings = dict(settings_of(Allocation))
    for key, name, rule in _rules(table, code):
        with blamed(code.get(f"growth.{key}")):
            own = settings_of(rule)
        if clash := own.keys() & settings.keys():
            raise StudyError(
                f"the growth rule {name} has a setting {min(clash)}, a name that is taken."
            )
        settings |= own
    return settings


def resolve_growth(table: Table, code: Code) -> Table:
    """It is empty if the net never changes."""
    settings = growth_settings(table, code)
    names = {key: name for key, name, _ in _rules(table, code)}
    owners = {name: settings_of(rule) for name, rule in RULES.items()}
    refuse_anothers("growth", table.keys() - settings.keys(), owners, f"rule is {names['rule']}")
    growth = resolved(table | names, settings, "growth.")
    return growth if growth["rule"] != "none" or growth["rate_decay"] else {}


def build_growth(table: Table, code: Code) -> Growth | None:
    """The growth of a resolved table."""
    if not table:
        return None
    triggers = []
    for key, name, rule in _rules(table, code):
        own, settings = code.get(f"growth.{key}"), settings_of(rule)
        given = checked({k: v for k, v in table.items() if k in settings}, settings, "growth.")
        with blamed(own):
            triggers.append(Trigger(own.name if own else name, rule(**given)))
    if "donor_grew" in triggers[-1].signals:
        raise StudyError("only the rule yoked has a donor, so no other can take donor_grew.")
    return Growth(Allocation(**table), *triggers)


def _rules(table: Table, code: Code) -> Iterator[tuple[str, str, Any]]:
    """The key, name and class of the rule, and then of its donor."""
    for key, default in (("rule", "none"), ("donor", Yoked.donor)):
        name = table.get(key, default)
        if own := code.get(f"growth.{key}"):
            rule = own.load()
        else:
            name = choose(
                f"growth.{key}", name, [n for n in RULES if (key, n) != ("donor", "yoked")]
            )
            rule = RULES[name]
        yield key, name, rule
        if rule is not Yoked:
            return
