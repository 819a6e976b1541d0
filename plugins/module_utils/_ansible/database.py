"""Runs a module with connections to Nova's databases."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from .._base.options import Option, Options
from .._base.result import Result, Values
from .._db.deployment import DatabaseOptions, Deployment
from .._db.options import DATABASE
from .module import run


def run_with_databases(
    declared: Sequence[Option],
    work: Callable[[Deployment, Options], Result[Values]],
    exclusive: Sequence[Sequence[str]] = (),
) -> None:
    def connected(options: Options) -> Result[Values]:
        with closing(Deployment(database_options(options, options["cells"]))) as deployment:
            result = work(deployment, options)
            # Warn even if there is no work, so that an audit shows the problem before the first run fails on it.
            unsaid = [why for why in deployment.unwritable if why not in result.problems]
            return replace(result, warnings=[*unsaid, *result.warnings])

    run((*DATABASE, *declared), connected, exclusive)


def database_options(options: Options, cells: Sequence[str] | None) -> DatabaseOptions:
    def texts(name: str) -> dict[str, str]:
        return {str(key): "" if value is None else str(value) for key, value in (options[name] or {}).items()}

    return DatabaseOptions(
        nova_config=options["nova_config"],
        api_database_url=options["api_database_url"],
        database_url=options["database_url"],
        cell_database_urls=texts("cell_database_urls"),
        database_parameters=texts("database_parameters"),
        cells=cells,
        timeout=options["database_timeout"],
    )
