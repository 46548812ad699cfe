"""Writes the SDK's generated files. scripts/generate runs it.

types.py and params.py come from ../openapi.json, tools.json from ../tools.json, and
each module of _sync from its twin in _async, but for those in BY_HAND. With --check
it changes nothing, and fails if any is stale.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

HERE = Path(__file__).resolve().parent
BY_HAND = {"__init__.py", "runtime.py", "serving.py"}
# These would hide a built-in, or pass for something to raise.
RENAMED = {"Exception": "CellException", "Error": "ErrorBody"}
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
UNASYNC = {
    r"\basync (def|with|for)\b": r"\1",
    r"\bawait ": "",
    r"\bAsync(?=[A-Z])": "",
    r"\b__a(enter|exit|iter)__\b": r"__\1__",
    r"\ba(close|closing|read|iter_bytes)\b": r"\1",
}


def header(source: str) -> str:
    return (
        f"# Generated from {source} by scripts/generate. Do not edit.\n"
        "# fmt: off\n# ruff: noqa\n"
    )


def snake(name: str) -> str:
    converted = re.sub("[A-Z]", lambda match: "_" + match[0].lower(), name)
    if not converted.isidentifier() or "_" in name:
        raise ValueError(f"the field {name} has no name in Python that maps back to it")
    return converted


def references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield node["$ref"].rpartition("/")[2]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from references(child)


def reachable(document: Schema, part: str) -> dict[str, Schema]:
    """Returns the schemas that one part of any route refers to, however indirectly."""
    schemas = document["components"]["schemas"]
    routes = [route for path in document["paths"].values() for route in path.values()]
    waiting = set(references([route.get(part) for route in routes]))
    found: dict[str, Schema] = {}
    while waiting:
        name = waiting.pop()
        found[name] = schemas[name]
        waiting.update(set(references(found[name])) - set(found))
    return dict(sorted(found.items()))


def annotation(schema: Schema, array: str) -> str:
    if "$ref" in schema:
        name = next(references(schema))
        return RENAMED.get(name, name)
    if variants := schema.get("oneOf") or schema.get("anyOf"):
        return " | ".join(annotation(variant, array) for variant in variants)
    kind = schema.get("type")
    if isinstance(kind, list):
        return " | ".join(annotation({**schema, "type": k}, array) for k in kind)
    if kind == "null":
        return "None"
    if "enum" in schema:
        return f"Literal{json.dumps(schema['enum'])}"
    if schema.get("format") == "date-time":
        return "datetime"
    if kind == "array":
        return f"{array}[{annotation(schema['items'], array)}]"
    if kind == "object":
        values = schema.get("additionalProperties")
        inner = annotation(values, array) if isinstance(values, dict) else "Any"
        return f"dict[str, {inner}]"
    return SCALARS[kind] if kind else "Any"


def member(name: str, declaration: str, schema: Schema) -> str:
    line = f"    {snake(name)}: {declaration}\n"
    if "description" in schema:
        line += f"    {json.dumps(schema['description'])}\n"
    return line


def result_class(name: str, schema: Schema, is_setting: bool) -> str:
    """In a setting, such as a policy, an absent value differs from an empty one."""
    text = f"@dataclass(kw_only=True)\nclass {name}:\n"
    for key, value in schema["properties"].items():
        hint = annotation(value, "list")
        if key in schema.get("required", []):
            pass
        elif is_setting or not re.match(r"(str|bool|list|dict)\b", hint):
            hint = hint.removesuffix(" | None") + " | None = None"
        elif hint in ("str", "bool"):
            hint += ' = ""' if hint == "str" else " = False"
        else:
            hint += f" = field(default_factory={hint.partition('[')[0]})"
        text += member(key, hint, value)
    return text


def param_class(name: str, schema: Schema) -> str:
    """Python 3.10 lacks NotRequired, so a base class holds what is required."""
    required = optional = ""
    for key, value in schema["properties"].items():
        line = member(key, annotation(value, "Sequence"), value)
        if key in schema.get("required", []):
            required += line
        else:
            optional += line
    if not (required and optional):
        return f"class {name}(TypedDict, total={not optional}):\n{required}{optional}"
    return (
        f"class _{name}(TypedDict):\n{required}\n\n"
        f"class {name}(_{name}, total=False):\n{optional}"
    )


def module(
    summary: str, imports: str, schemas: dict[str, Schema], classes: list[str]
) -> str:
    unions = [
        f"{name} = {annotation(schema, 'list')}\n"
        for name, schema in schemas.items()
        if "properties" not in schema
    ]
    top = f'"""{summary}"""\n\nfrom __future__ import annotations\n\n{imports}\n'
    return header("sdk/openapi.json") + "\n\n".join([top, *classes, *unions])


def wire_types(document: Schema) -> dict[str, str]:
    results = reachable(document, "responses")
    params = reachable(document, "requestBody")
    return {
        "types.py": module(
            "What a server answers.",
            "from dataclasses import dataclass, field\n"
            "from datetime import datetime\nfrom typing import Any, Literal",
            results,
            [
                result_class(RENAMED.get(name, name), schema, name in params)
                for name, schema in results.items()
                if "properties" in schema
            ],
        ),
        "params.py": module(
            "What a request holds.",
            "from collections.abc import Sequence\n"
            "from typing import Any, Literal, TypedDict",
            params,
            [param_class(n, s) for n, s in params.items() if "properties" in s],
        ),
    }


def synchronous(source: Path) -> str:
    text = source.read_text("utf-8")
    for pattern, replacement in UNASYNC.items():
        text = re.sub(pattern, replacement, text)
    return header(f"_async/{source.name}") + text


def main(check: bool) -> str | None:
    package = HERE / "src/agent_spaces"
    files = wire_types(json.loads((HERE.parent / "openapi.json").read_bytes()))
    files["tools.json"] = (HERE.parent / "tools.json").read_text("utf-8")
    for source in (package / "_async").glob("*.py"):
        if source.name not in BY_HAND:
            files[f"_sync/{source.name}"] = synchronous(source)
    for name, text in files.items():
        path = package / name
        if not check:
            path.write_text(text, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != text:
            return f"{path} is stale; run: make generate"
    return None


if __name__ == "__main__":
    sys.exit(main(check="--check" in sys.argv))
