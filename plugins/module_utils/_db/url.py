"""Database URLs, read the way Nova and SQLAlchemy read them.

Errors never quote a URL or any part of it that could be a password.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlparse

from .._base.errors import CleanupError
from .._base.naming import named

_URL = re.compile(
    r"(?P<dialect>\w+)(?:\+\w+)?://"
    r"(?:(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@)?"
    r"(?:\[(?P<ipv6>[^/?@]+)\]|(?P<host>[^/:?@]*))(?::(?P<port>[0-9]{0,5}))?"
    r"(?:/(?P<database>[^?@]*))?(?:\?(?P<query>.*))?"
)
_TEXT = ("user", "password", "host", "database", "unix_socket", "charset", "bind_address", "read_default_group")
_TLS_FILES = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key")
_TLS_SWITCHES = ("ssl", "ssl_verify_cert", "ssl_verify_identity", "ssl_check_hostname", "ssl_disabled")
_TLS_NAMES = (*_TLS_FILES, *_TLS_SWITCHES, "ssl_cipher")
_BOOLEANS = {
    **dict.fromkeys(("1", "true", "yes", "on", "required"), True),
    **dict.fromkeys(("0", "false", "no", "off", "none"), False),
}


def fill_template(template: str, base: str | None) -> str:
    """Fill a cell's URL from [database] connection."""
    if "{" not in template:
        return template
    if not base:
        raise CleanupError(
            f"its URL is a template, and neither [database] connection nor {named('database_url')} is set"
        )
    try:
        parts = urlparse(base)
        names = ("scheme", "username", "password", "hostname", "port", "query", "fragment")
        return template.format(path=parts.path.lstrip("/"), **{name: getattr(parts, name) for name in names})
    except (ValueError, LookupError, AttributeError):
        # Nova then uses the URL as it stands, which is right when the brace is part of a password.
        return template


def connect_arguments(url: str, overrides: Mapping[str, str]) -> dict[str, Any]:
    """Arguments for PyMySQL. An override replaces a query parameter, and an empty one removes it."""
    if "\n" in url.strip():
        raise CleanupError("its URL runs over several lines; in nova.conf an indented line continues the one above")
    match = _URL.fullmatch(url.strip())
    if not match:
        raise CleanupError(
            "its URL is not of the form mysql+pymysql://user:password@host:port/database "
            "(an @ in a password is written %40, and a template's {port} needs a port in [database] connection)"
        )
    if match["dialect"] not in ("mysql", "mariadb"):
        raise CleanupError(f"its URL is for {match['dialect']}, and only MariaDB and MySQL are supported")
    query = {**dict(parse_qsl(match["query"] or "")), **overrides}
    given = {
        **{name: unquote(match[name]) for name in ("user", "password", "database") if match[name]},
        "host": match["ipv6"] or match["host"],
        "port": match["port"],
        **{name: value for name, value in query.items() if value},
    }
    # Anything else (plugin, collectd_*, ...) is meant for SQLAlchemy.
    arguments: dict[str, Any] = {name: given[name] for name in _TEXT if given.get(name)}
    for name in ("port", "connect_timeout"):
        if given.get(name):
            if not given[name].isdecimal():
                raise CleanupError(f"{name} in its URL is not a number")
            arguments[name] = int(given[name])
    if "read_default_file" in given:
        # PyMySQL ignores a missing option file, and with it the TLS settings inside.
        arguments["read_default_file"] = _readable("read_default_file", given["read_default_file"])
    return {**arguments, **_tls({name: value for name, value in given.items() if name.startswith("ssl")})}


def check_form(url: str) -> None:
    """For a URL that another host will use, where its files may be."""
    connect_arguments(url, dict.fromkeys((*_TLS_FILES, "read_default_file"), ""))


def _tls(given: dict[str, str]) -> dict[str, Any]:
    if unknown := sorted(set(given) - set(_TLS_NAMES)):
        raise CleanupError(f"its URL has the unknown TLS parameter {unknown[0]}; known are {', '.join(_TLS_NAMES)}")
    switches = {name: _boolean(name, given[name]) for name in _TLS_SWITCHES if name in given}
    if switches.get("ssl_disabled"):
        return {"ssl_disabled": True}
    tls: dict[str, Any] = {name[4:]: _readable(name, given[name]) for name in _TLS_FILES if name in given}
    if "ssl_cipher" in given:
        tls["cipher"] = given["ssl_cipher"]
    if not tls and not any(switches.values()):
        return {}
    # A CA alone verifies the chain and the host name. ssl_verify_cert asks about the chain only.
    name_check = switches.get("ssl_verify_identity", switches.get("ssl_check_hostname"))
    tls["check_hostname"] = "ssl_verify_cert" not in switches if name_check is None else name_check
    tls["verify_mode"] = name_check or switches.get("ssl_verify_cert")
    return {"ssl": tls}


def _boolean(name: str, text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise CleanupError(f"{name} in its URL is neither true nor false")
    return _BOOLEANS[text.lower()]


def _readable(name: str, path: str) -> str:
    expanded = os.path.expanduser(path)  # noqa: PTH111 - Path's own raises for a user that does not exist
    if not os.access(expanded, os.R_OK):
        raise CleanupError(
            f"{name} names {path}, which cannot be read on this host. If that path exists only in Nova's container, "
            f"give this host's path as {name} in {named('database_parameters')}"
        )
    return expanded
