"""The options that sweeps share, and the way from them to the runner."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from .._base.result import Result
from .._census import Census
from .._cloud.cloud import Cloud
from .._db.deployment import Deployment
from .._sweeps.journal import Journal
from .._sweeps.output import Output
from .._sweeps.policy import Policy
from .._sweeps.runner import Runner
from .._sweeps.sweep import Context, Sweep
from .._sweeps.witness import connect_to_same_cloud
from .database import run_with_databases
from .module import Options, Spec

CLOUD: Spec = {
    "cloud": {"type": "raw"},
    "auth": {"type": "dict", "no_log": True},
    "auth_type": {"type": "str"},
    "region_name": {"type": "str"},
    "interface": {"type": "str", "choices": ["admin", "internal", "public"], "aliases": ["endpoint_type"]},
    "validate_certs": {"type": "bool", "aliases": ["verify"]},
    "ca_cert": {"type": "str", "aliases": ["cacert"]},
    "client_cert": {"type": "str", "aliases": ["cert"]},
    "client_key": {"type": "str", "aliases": ["key"], "no_log": False},
    "api_timeout": {"type": "int"},
}
SELECTION: Spec = {
    "instance_uuids": {"type": "list", "elements": "str"},
    "only": {"type": "list", "elements": "str"},
    "max_findings": {"type": "int", "default": 200},
}
SWEEP: Spec = {
    **SELECTION,
    "older_than": {"type": "str", "default": "1h"},
    "before": {"type": "str"},
    "project_ids": {"type": "list", "elements": "str"},
    "include_unknown": {"type": "bool", "default": False},
    "hold_down_hosts": {"type": "bool", "default": True},
    "max_changes": {"type": "int", "default": 100},
    "journal": {"type": "path"},
    "findings_file": {"type": "path"},
}
PORT_EVIDENCE: Spec = {"ledger": {"type": "path"}, "clock_skew": {"type": "str", "default": "2s"}}
MOST = 1_000_000_000


def run_sweep(spec: Spec, make: Callable[[Context, Options], Sweep]) -> None:
    def work(deployment: Deployment, options: Options) -> Result:
        census = Census(deployment)

        @cache
        def connect() -> Cloud:
            return connect_to_same_cloud(deployment, census, {name: options[name] for name in CLOUD})

        context = Context(deployment, census, connect, options["hold_down_hosts"], options.check_mode)
        journal = options.path("journal")
        output = Output(
            Journal(journal, deployment.identity) if journal else None,
            options.path("findings_file"),
            options.number("max_findings", 0, MOST),
        )
        return Runner(make(context, options), _policy(deployment, options), options["only"], output).run()

    run_with_databases({**SWEEP, **spec}, work, [("older_than", "before")])


def _policy(deployment: Deployment, options: Options) -> Policy:
    cap = options.number("max_changes", -1, MOST)
    return Policy(
        cutoff=options.cutoff(),
        include_unknown=options["include_unknown"],
        hold_down_hosts=options["hold_down_hosts"],
        max_changes=None if cap < 0 else cap,
        cells=None if deployment.selected == deployment.cells else deployment.selected,
        instance_uuids=options.uuids("instance_uuids"),
        project_ids=None if options["project_ids"] is None else set(options["project_ids"]),
    )
