"""Turns the built-in shell's values and figures into bundles of MIME type and data."""

from __future__ import annotations

import builtins
import contextlib
import io
import os
import sys
from typing import Any

import spaces_forms
import spaces_upkeep

METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/json": "_repr_json_",
}

publish: spaces_forms.Publish


def install(publisher: spaces_forms.Publish) -> None:
    global publish
    publish = publisher
    sys.meta_path.insert(0, BackendChooser())
    functions = {"display": display, "clear_output": clear_output}
    vars(builtins).update(functions)
    # With no shell of its own, IPython's would only print.
    spaces_upkeep.after_import(
        "IPython.display",
        lambda module: vars(module).update(functions, update_display=update_display),
    )


class BackendChooser:
    """Chooses pyplot's backend as it is imported. MPLBACKEND would reach subprocesses too."""

    def find_spec(self, name: str, _path: object, _target: object = None) -> None:
        if name == "matplotlib.pyplot":
            settings = sys.modules["matplotlib"].rcParams
            settings["backend"] = "module://spaces_plots"


def ask(value: object, method: str, **arguments: object) -> Any:
    """Returns one of a value's forms, or None if it has none or fails to give it."""
    with contextlib.suppress(Exception):
        if hasattr(type(value), method):
            form = getattr(value, method)(**arguments)
            return form[0] if isinstance(form, tuple) else form
    return None


def forms_of(value: object) -> dict[str, Any]:
    forms = {mime: ask(value, method) for mime, method in METHODS.items()}
    forms.update(spaces_forms.table(value))
    forms["text/plain"] = repr(value)
    forms.update(ask(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    if spaces_forms.is_a(value, "matplotlib.figure", "Figure"):
        forms["image/png"] = draw(value)
    return {mime: form for mime, form in forms.items() if form is not None}


def show(kind: str, value: Any, display_id: object = None, raw: bool = False) -> None:
    forms = value if raw else spaces_forms.figure(value) or forms_of(value)
    transient = {"display_id": str(display_id)} if display_id else {}
    publish(kind, {"data": forms, "transient": transient})


def display(
    *values: object,
    display_id: object = None,
    raw: bool = False,
    clear: bool = False,
    update: bool = False,
    **_ignored: object,
) -> DisplayHandle | None:
    """Takes the arguments of IPython's."""
    if display_id is True:
        display_id = os.urandom(16).hex()
    if clear:
        clear_output(wait=True)
    for value in values:
        show(
            "update_display_data" if update else "display_data", value, display_id, raw
        )
    return DisplayHandle(display_id) if display_id else None


def update_display(value: object, *, display_id: object, **options: Any) -> None:
    display(value, display_id=display_id, update=True, **options)


def clear_output(wait: bool = False) -> None:
    publish("clear_output", {"wait": bool(wait)})


class DisplayHandle:
    def __init__(self, display_id: object) -> None:
        self.display_id = display_id

    def display(self, value: object, **options: Any) -> None:
        display(value, display_id=self.display_id, **options)

    def update(self, value: object, **options: Any) -> None:
        update_display(value, display_id=self.display_id, **options)


def draw(figure: Any) -> bytes:
    """Also closes the figure, so that it is shown once."""
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight")
    return png.getvalue()


def show_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        display(*[pyplot.figure(number) for number in pyplot.get_fignums()])
