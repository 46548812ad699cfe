"""Packs a build's request, less what .dockerignore lists."""

import os
import posixpath
import re
import uuid
from pathlib import Path
from typing import IO, Any

from ._archive import pack
from ._errors import invalid
from ._wire import dumps

_WILDCARDS = {"**": ".*", "**/": "(.*/)?", "*": "[^/]*", "?": "[^/]"}


def write_form(out: IO[bytes], options: dict[str, Any], top: Path) -> str:
    """Writes the body, goes back to its start, and returns its content type."""
    ignored = _Ignored(top, options.get("file") or "Dockerfile")
    boundary = uuid.uuid4().hex
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="%s"\r\n\r\n'.encode()
    out.write(head % b"options" + dumps(options) + b"\r\n" + head % b"context")
    pack(top, out, ignored.excludes)
    out.seek(0, os.SEEK_END)
    out.write(f"\r\n--{boundary}--\r\n".encode())
    out.seek(0)
    return f"multipart/form-data; boundary={boundary}"


def _translate(token: re.Match[str]) -> str:
    """Gives a piece of a pattern the meaning that it has for Docker."""
    text, rest = token[0], token.string[token.end() :]
    if text == "**" and rest and (token.start() or re.search(r"[*?[\\]", rest)):
        text = "**/"
    if len(text) > 2 and text[0] == "[":
        return text
    return _WILDCARDS.get(text) or re.escape(text[-1])


class _Pattern:
    def __init__(self, line: str) -> None:
        self.keeps = line.startswith("!")
        self._text = posixpath.normpath(line[self.keeps :].strip()).lstrip("/")
        body = re.sub(r"\*\*/?|\[.+?\]|\\?.", _translate, self._text)
        self.regex = re.compile(body + "(/.*)?", re.DOTALL)

    def may_keep_below(self, directory: str) -> bool:
        """Goes by the text before the first wildcard."""
        start = re.split(r"[*?[\\]", self._text)[0]
        reaches = "/" in self._text[len(start) :] or "**" in self._text
        return self.keeps and (
            start.startswith(directory + "/")
            or (reaches and (directory + "/").startswith(start))
        )


class _Ignored:
    def __init__(self, top: Path, dockerfile: str) -> None:
        name = dockerfile + ".dockerignore"
        if not (top / name).exists():
            name = ".dockerignore"
        try:
            text = (top / name).read_text("utf-8-sig") if (top / name).exists() else ""
            lines = [line.strip() for line in text.split("\n") if line[:1] != "#"]
            # The server needs these two, and keeps them from COPY if they are listed.
            lines += ["!" + name, "!" + dockerfile]
            self._patterns = [_Pattern(line) for line in lines if line]
        except (UnicodeError, re.error) as error:
            raise invalid(f"{name} must hold patterns in UTF-8: {error}") from None
        self._top = top

    def excludes(self, name: str) -> bool:
        matches = (p for p in reversed(self._patterns) if p.regex.fullmatch(name))
        last, path = next(matches, None), self._top / name
        if last is None or last.keeps:
            return False
        is_directory = path.is_dir() and not path.is_symlink()
        return not (
            is_directory and any(p.may_keep_below(name) for p in self._patterns)
        )
