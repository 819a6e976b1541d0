"""The options with which a module finds Nova's databases."""

from __future__ import annotations

from .._base.errors import CleanupError
from .._base.options import Option, between


def _not_empty(cells: list[str], name: str) -> None:
    if not cells:
        raise CleanupError(f"{name}: the list is empty. Leave it out to work on every cell.")


CELLS = Option(
    "cells",
    "list",
    elements="str",
    role="The cells that this host works on, by name or UUID. The sweeps cover the cells of all hosts of the same "
    "deployment. If some of those hosts do not set this variable, the first of them works on every cell.",
    check=_not_empty,
)

CONNECTION = (
    Option(
        "nova_config",
        "list",
        elements="path",
        role="Nova's config files and folders. The default is C(/etc/nova/nova.conf) and C(/etc/nova/nova.conf.d).",
    ),
    Option(
        "api_database_url",
        "str",
        role="The URL of the API database. Set it if you do not want to use a config file.",
        no_log=True,
    ),
    Option(
        "database_url",
        "str",
        role="The database URL whose parts fill in the templated URLs in C(cell_mappings).",
        no_log=True,
    ),
    Option(
        "cell_database_urls",
        "dict",
        role="Database URLs to use in place of the URLs in C(cell_mappings). Each key is a cell's name or UUID.",
        no_log=True,
    ),
    Option(
        "database_parameters",
        "dict",
        role="Query parameters to set in every database URL, such as C(ssl_ca), or C(user) and C(password).",
        no_log=True,
    ),
    Option(
        "database_timeout",
        "int",
        60,
        "How many seconds to wait for a database that does not answer or cannot be reached.",
        check=between(1, 86400),
    ),
)

DATABASE = (*CONNECTION, CELLS)
