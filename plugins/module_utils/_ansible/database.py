"""The options that every database module has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from .._base.result import Result
from .._db.deployment import DatabaseOptions, Deployment
from .module import Options, Spec, run

DATABASE: Spec = {
    "nova_config": {"type": "list", "elements": "path"},
    "api_database_url": {"type": "str", "no_log": True},
    "database_url": {"type": "str", "no_log": True},
    "cell_database_urls": {"type": "dict", "no_log": True},
    "database_parameters": {"type": "dict", "no_log": True},
    "database_timeout": {"type": "int", "default": 60},
    "cells": {"type": "list", "elements": "str"},
}


def run_with_databases(
    spec: Spec, work: Callable[[Deployment, Options], Result], exclusive: Sequence[Sequence[str]] = ()
) -> None:
    def connected(options: Options) -> Result:
        with closing(Deployment(_database_options(options))) as deployment:
            result = work(deployment, options)
            # Said even with no work to do, so that an audit warns before the first run fails.
            unsaid = [why for why in deployment.unwritable if why not in result.problems]
            return replace(result, warnings=[*unsaid, *result.warnings])

    run({**DATABASE, **spec}, connected, exclusive)


def _database_options(options: Options) -> DatabaseOptions:
    def texts(name: str) -> dict[str, str]:
        return {str(key): "" if value is None else str(value) for key, value in (options[name] or {}).items()}

    return DatabaseOptions(
        nova_config=options["nova_config"],
        api_database_url=options["api_database_url"],
        database_url=options["database_url"],
        cell_database_urls=texts("cell_database_urls"),
        database_parameters=texts("database_parameters"),
        cells=options["cells"],
        timeout=options.number("database_timeout", 1, 86400),
    )
