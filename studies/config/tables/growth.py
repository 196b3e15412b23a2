"""The `[growth]` table of a study. Its rule, and a yoked rule's donor, add settings to it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from slotlab.studies.code.user_code import UserCode, is_reference, user_errors
from slotlab.studies.config.settings import Setting, Table, checked, resolved, settings_of
from slotlab.studies.errors import StudyError, choose, refuse_keys_of_other_kinds
from slotlab.training.growth import RULES
from slotlab.training.growth.allocation import Allocation, Growth
from slotlab.training.growth.rules import Yoked
from slotlab.training.growth.trigger import Trigger

Code = Mapping[str, UserCode]  # by the key that names it, such as "growth.rule"


def growth_code(table: Table, folder: Path) -> dict[str, UserCode]:
    names = {f"growth.{key}": table.get(key) for key in ("rule", "donor")}
    return {k: UserCode.read(str(name), folder) for k, name in names.items() if is_reference(name)}


def growth_settings(table: Table, code: Code) -> dict[str, Setting]:
    settings = dict(settings_of(Allocation))
    for key, name, rule in _rules(table, code):
        with user_errors(code.get(f"growth.{key}")):
            rule_settings = settings_of(rule)
        if clash := rule_settings.keys() & settings.keys():
            raise StudyError(
                f"the growth rule {name} has a setting {min(clash)}, a name that is taken."
            )
        settings |= rule_settings
    return settings


def resolve_growth(table: Table, code: Code) -> Table:
    """The table, checked and with its defaults. Empty if the net never changes."""
    settings = growth_settings(table, code)
    names = {key: name for key, name, _ in _rules(table, code)}
    owners = {name: settings_of(rule) for name, rule in RULES.items()}
    strays = table.keys() - settings.keys()
    refuse_keys_of_other_kinds("growth", strays, owners, f"rule is {names['rule']}")
    growth = resolved(table | names, settings, "growth.")
    return growth if growth["rule"] != "none" or growth["rate_decay"] else {}


def build_growth(table: Table, code: Code) -> Growth | None:
    """Build the `Growth` for a table that `resolve_growth` returned."""
    if not table:
        return None
    triggers = []
    for key, name, rule in _rules(table, code):
        user_code, settings = code.get(f"growth.{key}"), settings_of(rule)
        given = checked({k: v for k, v in table.items() if k in settings}, settings, "growth.")
        with user_errors(user_code):
            triggers.append(Trigger(user_code.name if user_code else name, rule(**given)))
    if "donor_grew" in triggers[-1].signals:
        raise StudyError("only the rule yoked has a donor, so no other can take donor_grew.")
    return Growth(Allocation(**table), *triggers)


def _rules(table: Table, code: Code) -> Iterator[tuple[str, str, Any]]:
    """The key, name and class of the rule, and then of its donor."""
    for key, default in (("rule", "none"), ("donor", Yoked.donor)):
        name = table.get(key, default)
        if user_code := code.get(f"growth.{key}"):
            rule = user_code.load()
        else:
            valid = [each for each in RULES if (key, each) != ("donor", "yoked")]
            name = choose(f"growth.{key}", name, valid)
            rule = RULES[name]
        yield key, name, rule
        if rule is not Yoked:
            return
