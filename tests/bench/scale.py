"""Measures the time for each server, and the memory, of the role and each module on a small and a large cloud."""

from tests.lab.commands import report
from tests.lab.processes import LabError

from . import contenders
from .arena import Arena
from .timing import Cost, timed


def costs(field: Arena, instances: int) -> dict[str, Cost]:
    config, folder, found = field.databases.config, field.server.folder / "state", {}
    variables = f"nova_cleanup_nova_config={config} nova_cleanup_cloud_steps=false nova_cleanup_state_dir={folder}"
    variables += f" nova_cleanup_purge_older_than={contenders.PURGE_AGE}"
    field.restore()
    for name in ("audit", "run"):
        found[f"The {name}"] = timed("ansible-playbook", f"stacktidy.cleanup.{name}", "-e", variables)
        if (totals := report(folder, name)["totals"])["purged_instances"] != instances // 2:
            raise LabError(f"The {name} did not do all its work: {totals}")
        print(f"  {instances:,} instances: {name}, {found[f'The {name}']}")
    field.restore()
    contenders.unmap(field.databases)
    for module, rest in (
        ("nova_archive_deleted", "nova_cell1.instances WHERE deleted <> 0"),
        ("nova_instance_mapping_purge", "nova_api.instance_mappings WHERE queued_for_delete"),
        ("nova_shadow_purge", "nova_cell1.shadow_instances"),
    ):
        found[module] = timed("ansible", *contenders.call(field.databases, module.removeprefix("nova_")))
        if field.server.value(f"SELECT COUNT(*) FROM {rest}"):
            raise LabError(f"{module} did not do all its work.")
        print(f"  {instances:,} instances: {module}, {found[module]}")
    return found


def compare(small: dict[str, Cost], large: dict[str, Cost], factor: float) -> None:
    print(f"\nWith {factor:g} times the instances")
    for name, cost in large.items():
        both = "".join(f"{one.seconds:7.1f} s {one.megabytes:4.0f} MB" for one in (small[name], cost))
        print(f"  {name:<30}{both} {cost.seconds / factor / small[name].seconds:6.2f} x")
