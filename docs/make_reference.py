"""Writes reference.md from the definitions that check a study file."""

import inspect
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from slotlab.catalogue import REGISTRIES, TABLES, settings_for
from slotlab.studies.config.settings import REQUIRED, Setting, settings_of

LEAD = """\
# Study-file reference

Every key of a study file. `make reference` writes this page from the schema;
[Studies](studies.md) explains how the tables fit together."""
TYPES = {"integer": "whole number", "string": "text", "boolean": "true or false", "object": "table"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def kind(schema: Mapping[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(f"`{json.dumps(own)}`" for own in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(kind(own) for own in schema["anyOf"] if own.get("type") != "null")
    if schema.get("type") == "array":
        return f"list of {kind(schema['items'])}" if schema.get("items") else "list"
    limits = [f"{sign} {schema[key]:,}" for key, sign in BOUNDS.items() if key in schema]
    name = schema.get("type", "any")
    return " ".join([TYPES.get(name, name), " and ".join(limits)]).strip()


def table(settings: Mapping[str, Setting]) -> Iterator[str]:
    if settings:
        yield "\n| Key | Takes | Default | Meaning |\n| --- | --- | --- | --- |"
    for key, own in settings.items():
        default = "" if own.default is None else f"`{json.dumps(own.default, default=str)}`"
        default = "required" if own.default is REQUIRED else default
        yield f"| `{key}` | {kind(own.adapter.json_schema())} | {default} | {own.description} |"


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


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text("\n".join(reference()) + "\n", "utf-8")
