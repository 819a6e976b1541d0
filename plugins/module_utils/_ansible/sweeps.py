"""Runs the sweep for one kind of leftover as a module."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from .._engine.nova_sweep import NovaKind
from .._steps.options import CLOUD, options_of
from .._steps.sweeps import sweep
from .database import run_with_databases


def run_sweep(kind: type[NovaKind[Any]]) -> None:
    own = (replace(one, default=True) if one.on_alone else one for one in options_of(kind.step))
    declared = (*(CLOUD if kind.step.cloud else ()), *own)
    run_with_databases(declared, partial(sweep, kind), [("older_than", "before")])
