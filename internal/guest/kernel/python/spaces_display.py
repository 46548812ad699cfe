"""Turns the runner's values and figures into bundles of MIME type and data."""

from __future__ import annotations

import base64
import contextlib
import io
import sys
from collections.abc import Callable
from typing import Any

METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/json": "_repr_json_",
}

publish: Callable[[dict[str, Any]], None]


def install(publisher: Callable[[dict[str, Any]], None]) -> None:
    global publish
    publish = publisher
    sys.meta_path.insert(0, BackendChooser())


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


def display(*values: object) -> None:
    for value in values:
        forms = {mime: ask(value, method) for mime, method in METHODS.items()}
        forms["text/plain"] = repr(value)
        forms.update(ask(value, "_repr_mimebundle_", include=None, exclude=None) or {})
        if isinstance(
            value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())
        ):
            forms["image/png"] = draw(value)
        publish(
            {
                mime: base64.b64encode(form).decode()
                if isinstance(form, bytes)
                else form
                for mime, form in forms.items()
                if form is not None
            }
        )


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
