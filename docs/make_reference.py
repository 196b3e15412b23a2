"""Writes reference.md from the study file's schema, and the glossary's lists of columns."""

import inspect
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from slotlab.catalogue import REGISTRIES, TABLES, settings_for
from slotlab.studies.config.settings import REQUIRED, Setting, settings_of
from slotlab.training import tables

LEAD = """\
# Study-file reference

Every key of a study file. `make reference` writes this page from the schema;
[Studies](studies.md) explains how the tables fit together."""
GLOSSARY = Path(__file__).with_name("glossary.md")
TYPES = {"integer": "whole number", "string": "text", "boolean": "true or false", "object": "table"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def kind(schema: Mapping[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(f"`{json.dumps(option)}`" for option in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(
            kind(option) for option in schema["anyOf"] if option.get("type") != "null"
        )
    if schema.get("type") == "array":
        return f"list of {kind(schema['items'])}" if schema.get("items") else "list"
    limits = [f"{sign} {schema[key]:,}" for key, sign in BOUNDS.items() if key in schema]
    name = schema.get("type", "any")
    return " ".join([TYPES.get(name, name), " and ".join(limits)]).strip()


def table(settings: Mapping[str, Setting]) -> Iterator[str]:
    if settings:
        yield "\n| Key | Takes | Default | Meaning |\n| --- | --- | --- | --- |"
    for key, setting in settings.items():
        default = "" if setting.default is None else f"`{json.dumps(setting.default, default=str)}`"
        default = "required" if setting.default is REQUIRED else default
        takes = kind(setting.adapter.json_schema())
        yield f"| `{key}` | {takes} | {default} | {setting.description} |"


def reference() -> Iterator[str]:
    yield LEAD
    for heading, model in TABLES.items():
        yield f"\n## {heading}"
        yield from table(settings_of(model))
    for heading, registry in REGISTRIES.items():
        yield f"\n## {heading}"
        for name, entry in registry.items():
            yield f"\n### `{name}`\n\n{inspect.getdoc(entry).splitlines()[0]}"
            yield from table(settings_for(registry, name))


def glossary() -> str:
    """The page, with each table's heading and columns written again. Its prose is kept."""
    page, *parts = GLOSSARY.read_text("utf-8").split("\n### ")
    prose = {part.split("`")[1]: part.partition("\n")[2].split("| Column |")[0] for part in parts}
    for spec in tables.TABLES.values():
        page += f"\n### `{spec.name}`: a row for each {spec.meaning}\n" + prose.get(spec.name, "\n")
        page += "| Column | Meaning | Kind | Unit | Better |\n| --- | --- | --- | --- | --- |\n"
        for c in spec.columns:
            page += f"| `{c.name}` | {c.meaning} | {c.kind} | {c.unit} | {c.better or ''} |\n"
    return page


if __name__ == "__main__":
    GLOSSARY.write_text(glossary(), "utf-8")
    Path(__file__).with_name("reference.md").write_text("\n".join(reference()) + "\n", "utf-8")
