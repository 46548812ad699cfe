"""Which server to call, and with which key."""

import ipaddress
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from ._errors import ConfigurationError


@dataclass(frozen=True, kw_only=True)
class Settings:
    base_url: str
    api_key: str = field(repr=False)
    direct: bool
    "No proxy may carry the requests."
    timeout: float | None
    retry_for: float
    verify: ssl.SSLContext | bool


def find_server(
    base_url: str | None, api_key: str | None, data_dir: str | os.PathLike[str] | None
) -> tuple[str, str, bool]:
    """Returns the base URL, the key, and whether to keep clear of proxies."""
    url = (base_url or os.environ.get("AGENT_SPACES_BASE_URL", "")).strip()
    key = (api_key or os.environ.get("AGENT_SPACES_API_KEY", "")).strip()
    local_url = _published(data_dir, "server.url")
    url = _normalise(url or local_url or "http://127.0.0.1:3000")
    saved = not key and local_url in (url, url.replace("//localhost:", "//127.0.0.1:"))
    if saved:
        # Not "localhost", which may also lead to someone else's listener on ::1.
        url, key = local_url, _published(data_dir, "admin.key")
    if not key:
        raise ConfigurationError(
            f"no API key for {url}; set AGENT_SPACES_API_KEY,"
            " or start a local server with: spaces serve"
        )
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError("the API key must be printable ASCII, on one line")
    return url, key, saved or _is_loopback(httpx.URL(url).host)


def _published(data_dir: str | os.PathLike[str] | None, name: str) -> str:
    try:
        chosen = data_dir or os.environ.get("AGENT_SPACES_DATA_DIR")
        return Path(chosen or _default_data_dir(), name).read_text("utf-8").strip()
    except (OSError, RuntimeError, UnicodeError):  # no server, or another user's
        return ""


def _default_data_dir() -> Path:
    base = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (
        base if base.is_absolute() else Path.home() / ".local/share"
    ) / "agent-spaces"


def _normalise(text: str) -> str:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    extras = url.userinfo or "?" in text or "#" in text
    if url.scheme not in ("http", "https") or not url.host or extras:
        raise ConfigurationError(
            "the base URL must look like http://127.0.0.1:3000"
            " or https://spaces.example.com"
        )
    return text.rstrip("/").removesuffix("/v1")


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
