"""The forms that both kinds of Python kernel add to results: tables as data, and plotly's figures."""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
from typing import Any, Protocol

import spaces_upkeep

MAX_ROWS, MAX_COLUMNS, MAX_VALUES = 1000, 500, 50_000
FIELD_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


class Publish(Protocol):
    def __call__(self, kind: str, content: dict[str, Any]) -> None: ...


class Budget:
    """Bounds a cell's data, so that it crowds no result out of the host's limits on bytes and values."""

    left = 0

    def renew(self) -> None:
        self.left = 2 << 20

    def take(self, text: str, spare: int = 0) -> bool:
        cost = max(len(text), 6 * text.count(","))
        if cost > self.left - spare:
            return False
        self.left -= cost
        return True


budget = Budget()


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def table(value: Any) -> dict[str, Any]:
    """Gives a data frame's first rows as a Frictionless data resource, the type that pandas uses."""
    with contextlib.suppress(Exception):  # the result has its other forms
        if is_a(value, "pandas", "Series"):
            value = value.to_frame("values" if value.name is None else value.name)
        of_pandas = is_a(value, "pandas", "DataFrame")
        if of_pandas or is_a(value, "polars", "DataFrame"):
            height, width = value.shape
            if 0 < width <= MAX_COLUMNS:
                head = value.head(min(MAX_ROWS, MAX_VALUES // width))
                return resource(head, of_pandas, height)
    return {}


def resource(head: Any, of_pandas: bool, height: int) -> dict[str, Any]:
    index = index_columns(head.index) if of_pandas else []
    named = head.items() if of_pandas else head.to_dict().items()
    columns: dict[str, list[object]] = {}
    for label, values in [*named, *index]:
        name = str(label)
        while name in columns:
            name += "_"
        columns[name] = values.to_list()
    names = list(columns)
    own, keys = names[: head.shape[1]], names[head.shape[1] :]
    rows, spare = [], budget.left // 2  # for the cell's later tables
    # Row by row, since a value may be a whole document.
    for values in zip(*columns.values()):
        row = dict(zip(names, map(plain, values)))
        if not budget.take(json.dumps(row), spare):
            break
        rows.append(row)
    fields = [
        {"name": name, "type": type_of([row[name] for row in rows])}
        for name in keys + own
    ]
    schema = {"fields": fields, **({"primaryKey": keys} if keys else {})}
    if not budget.take(json.dumps(schema)):
        return {}
    data = {"schema": schema, "data": rows, "totalRows": height}
    return {"application/vnd.dataresource+json": data}


def index_columns(index: Any) -> list[tuple[object, Any]]:
    """An index that only numbers the rows gives none."""
    if index.names == [None] and index.to_list() == list(range(len(index))):
        return []
    return [
        ("index" if name is None else name, index.get_level_values(level))
        for level, name in enumerate(index.names)
    ]


def plain(value: Any) -> object:
    if is_a(value, "numpy", "generic"):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (int, str)):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def type_of(values: list[object]) -> str:
    kinds = {type(value) for value in values if value is not None}
    return FIELD_TYPES.get(kinds.pop(), "any") if len(kinds) == 1 else "any"


def install(publish: Publish) -> None:
    """Makes a result of a plotly figure's show, which would look for a browser or a notebook."""

    def add_renderer(module: Any) -> None:
        class Renderer(module.ExternalRenderer):
            def render(self, drawn: dict[str, Any]) -> None:
                publish("display_data", {"data": plotly_forms(drawn)})

        module.renderers["spaces"] = Renderer()
        if "PLOTLY_RENDERER" not in os.environ:
            module.renderers.default = "spaces"

    spaces_upkeep.after_import("plotly.io._renderers", add_renderer)


def figure(value: Any) -> dict[str, Any]:
    """Gives all the forms of a plotly figure, and none of any other value."""
    if is_a(value, "plotly.basedatatypes", "BaseFigure"):
        return plotly_forms(value.to_dict())
    return {}


def plotly_forms(drawn: dict[str, Any]) -> dict[str, Any]:
    from plotly.io import to_json

    text = to_json(drawn, validate=False)
    drawn = json.loads(text)
    forms = {"text/plain": summarize(drawn["data"], drawn.get("layout", {}))}
    if budget.take(text):
        forms["application/vnd.plotly.v1+json"] = drawn
    return forms


def summarize(traces: list[dict[str, Any]], layout: dict[str, Any]) -> str:
    def quoted(text: Any) -> str:
        text = text.get("text") if isinstance(text, dict) else text
        return f" {str(text)[:200]!r}" if text else ""

    parts = []
    for trace in traces[:10]:
        sizes = [
            length(trace.get(key)) for key in ("x", "y", "z", "values", "r", "lat")
        ]
        count = max(sizes)
        points = f" of {count} point{'s' * (count > 1)}" if count else ""
        parts.append(trace.get("type", "scatter") + quoted(trace.get("name")) + points)
    if len(traces) > 10:
        parts.append(f"{len(traces) - 10} more traces")
    for axis in "xy":
        if title := quoted(layout.get(f"{axis}axis", {}).get("title")):
            parts.append(f"{axis} axis{title}")
    return (
        f"<plotly figure{quoted(layout.get('title'))}: {', '.join(parts) or 'empty'}>"
    )


def length(values: Any) -> int:
    if isinstance(
        values, dict
    ):  # from plotly 6 on, an array in base64, of a type such as f8
        return len(values["bdata"].rstrip("=")) * 3 // 4 // int(values["dtype"][1])
    if isinstance(values, list):
        return sum(len(each) if isinstance(each, list) else 1 for each in values)
    return 0
