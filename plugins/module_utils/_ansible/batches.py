"""Runs the archive, the history trim or the shadow purge as a module. These steps work cell by cell."""

from __future__ import annotations

from functools import partial

from .._engine.sweep import Step
from .._steps.ages import DISCARD, MAIN
from .._steps.batches import run_step
from .._steps.options import options_of
from .database import run_with_databases


def run_batches(step: Step) -> None:
    declared = options_of(step)
    pairs = [pair for pair in (MAIN, DISCARD) if pair[0] in {option.name for option in declared}]
    run_with_databases(declared, partial(run_step, step), pairs)
