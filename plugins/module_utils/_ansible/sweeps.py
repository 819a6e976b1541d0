"""Runs a sweep as a module."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from .._engine.nova_sweep import SweepClass
from .._steps.ages import MAIN
from .._steps.options import CLOUD, options_of
from .._steps.sweeps import run
from .database import run_with_databases


def run_sweep(sweep: SweepClass) -> None:
    own = (replace(one, default=True) if one.on_alone else one for one in options_of(sweep.step))
    declared = (*(CLOUD if sweep.step.cloud else ()), *own)
    run_with_databases(declared, partial(run, sweep), [MAIN])
