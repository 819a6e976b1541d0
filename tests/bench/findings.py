"""Measures the memory of an audit with very many findings, of the run of its plan, and of a later run."""

import shutil

from tests.lab.commands import report
from tests.lab.processes import LabError

from . import contenders
from .arena import arena
from .timing import playbook

_LIVE = 1000


def measure(findings: int) -> None:
    with arena(findings + _LIVE, findings / (findings + _LIVE)) as field:
        contenders.unmap(field.databases)
        contenders.ours(field.databases)
        folder = field.server.folder / "state"
        given = {"nova_config": field.databases.config, "cloud_steps": False, "state_dir": folder}
        print(f"\n{findings:,} orphaned mappings")
        print(f"  {'the audit':<34}{playbook('audit', given)}")
        plan = folder / "reports/audit-latest.json"
        print(f"  {'the run of its plan':<34}{playbook('run', {**given, 'plan': plan})}")
        if (done := report(folder)["totals"]["done"]) != findings:
            raise LabError(f"The run has fixed {done} findings.")
        print(f"  {'a later run with nothing to do':<34}{playbook('run', given)}")
        said, size = report(folder, "audit")["journal_bytes"], next(folder.glob("journals/*")).stat().st_size
        print(f"  The plan has {plan.stat().st_size / 1e6:,.0f} MB.")
        print(f"  The audit said that the journal would have {said / 1e6:,.0f} MB, and it has {size / 1e6:,.0f} MB.")
        shutil.rmtree(folder)
        print(f"  {'the same on a fresh host':<34}{playbook('run', given)}")
