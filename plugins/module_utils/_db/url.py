"""Reads database URLs in the same way as Nova and SQLAlchemy.

Errors never quote a URL, or any part of one that could be a password.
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
    """Fill in a cell's URL template with the parts of [database] connection."""
    if "{" not in template:
        return template
    if not base:
        raise CleanupError(
            f"its URL is a template, and neither [database] connection nor {named('database_url')} is set. The URL "
            "cannot be completed until you set one of them"
        )
    try:
        parts = urlparse(base)
        names = ("scheme", "username", "password", "hostname", "port", "query", "fragment")
        return template.format(path=parts.path.lstrip("/"), **{name: getattr(parts, name) for name in names})
    except (ValueError, LookupError, AttributeError):
        # Nova uses the URL unchanged in this case. That is correct when the brace is part of a password.
        return template


ConnectArguments = dict[str, Any]
"""The keyword arguments of PyMySQL's connect."""


def connect_arguments(url: str, overrides: Mapping[str, str]) -> ConnectArguments:
    """Return the arguments for PyMySQL. An override replaces a query parameter, and an empty override removes it."""
    if "\n" in url.strip():
        raise CleanupError(
            "its URL has more than one line, so it cannot be used. In nova.conf, an indented line continues the line "
            "above it. Put the URL on one line, and do not indent the next line"
        )
    match = _URL.fullmatch(url.strip())
    if not match:
        raise CleanupError(
            "its URL is not of the form mysql+pymysql://user:password@host:port/database, so it cannot be used. "
            "Check that an @ in a password is written %40. If a URL template has {port}, check that [database] "
            "connection has a port"
        )
    if match["dialect"] not in ("mysql", "mariadb"):
        raise CleanupError(
            f"its URL is for {match['dialect']}, but only MariaDB and MySQL are supported. This database cannot be used"
        )
    query = {**dict(parse_qsl(match["query"] or "")), **overrides}
    given = {
        **{name: unquote(match[name]) for name in ("user", "password", "database") if match[name]},
        "host": match["ipv6"] or match["host"],
        "port": match["port"],
        **{name: value for name, value in query.items() if value},
    }
    # All other parameters (plugin, collectd_*, ...) are meant for SQLAlchemy.
    arguments: ConnectArguments = {name: given[name] for name in _TEXT if given.get(name)}
    for name in ("port", "connect_timeout"):
        if given.get(name):
            if not given[name].isdecimal():
                raise CleanupError(f"{name} in its URL is not a number, so the URL cannot be used. Give a whole number")
            arguments[name] = int(given[name])
    if "read_default_file" in given:
        # PyMySQL would silently ignore a missing option file, and so would connect without that file's TLS settings.
        arguments["read_default_file"] = _readable("read_default_file", given["read_default_file"])
    return {**arguments, **_tls({name: value for name, value in given.items() if name.startswith("ssl")})}


def check_form(url: str) -> None:
    """Check the form of a URL that another host will use. Files that it names need not exist on this host."""
    connect_arguments(url, dict.fromkeys((*_TLS_FILES, "read_default_file"), ""))


def _tls(given: dict[str, str]) -> ConnectArguments:
    if unknown := sorted(set(given) - set(_TLS_NAMES)):
        raise CleanupError(
            f"its URL has the unknown TLS parameter {unknown[0]}, so the URL cannot be used. Use only these TLS "
            f"parameters: {', '.join(_TLS_NAMES)}"
        )
    switches = {name: _boolean(name, given[name]) for name in _TLS_SWITCHES if name in given}
    if switches.get("ssl_disabled"):
        return {"ssl_disabled": True}
    tls: ConnectArguments = {name[4:]: _readable(name, given[name]) for name in _TLS_FILES if name in given}
    if "ssl_cipher" in given:
        tls["cipher"] = given["ssl_cipher"]
    if not tls and not any(switches.values()):
        return {}
    # With only a CA, both the chain and the host name are verified. ssl_verify_cert is about the chain only.
    name_check = switches.get("ssl_verify_identity", switches.get("ssl_check_hostname"))
    tls["check_hostname"] = "ssl_verify_cert" not in switches if name_check is None else name_check
    tls["verify_mode"] = name_check or switches.get("ssl_verify_cert")
    return {"ssl": tls}


def _boolean(name: str, text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise CleanupError(
            f"{name} in its URL is neither true nor false, so the URL cannot be used. Set it to true or false"
        )
    return _BOOLEANS[text.lower()]


def _readable(name: str, path: str) -> str:
    expanded = os.path.expanduser(path)  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if not os.access(expanded, os.R_OK):
        raise CleanupError(
            f"{name} names {path}, which cannot be read on this host, so no connection is made. If that path exists "
            f"only in Nova's container, set {name} in {named('database_parameters')} to the path on this host"
        )
    return expanded
