"""The file in which the role's survey passes a sweep's candidates to its module, so the module need not search."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from .._base.errors import CleanupError
from .._base.files import header, read_document, shape_errors, write_atomically
from .._db.deployment import Deployment
from .sweep import AnySweep
from .target import Candidate

_KIND, _VERSION = "survey", 1


def write(path: Path, deployment: Deployment, sweep: AnySweep, candidates: Sequence[Candidate]) -> None:
    learned = {"candidates": candidates, "notes": sweep.notes, "warnings": sweep.warnings, "results": sweep.results}
    document = {**header(_KIND, _VERSION), "deployment": deployment.identity, "step": sweep.step.name, **learned}
    write_atomically(path, [json.dumps(document)], 0o600)


def read(path: Path, deployment: Deployment, sweep: AnySweep) -> list[Candidate]:
    """Return the candidates, and put `sweep` into the same state as its own `find` would."""
    document = read_document(path, _KIND, _VERSION)
    with shape_errors(f"The survey {path}"):
        deployment.require_own(document["deployment"], f"The survey {path}")
        if document["step"] != sweep.step.name:
            raise CleanupError(
                f"The survey {path} was written for step {document['step']}, so step {sweep.step.name} cannot use it. "
                "Run the role again to make a new survey."
            )
        sweep.notes, sweep.warnings, sweep.results = document["notes"], document["warnings"], document["results"]
        return [Candidate(*candidate) for candidate in document["candidates"]]
