"""Checks of what must still be true after any fault."""

from tests.database.nova import API_TABLES
from tests.lab.seed import seed

_CHILDREN = (
    "instance_extra",
    "instance_system_metadata",
    "instance_actions",
    "block_device_mapping",
    "instance_faults",
)


class Backlog:
    """A seeded cell1, with a record of every row that it had at the start."""

    def __init__(self, nova, instances):
        self.nova = nova
        seed(nova.server, "cell1", instances)
        self.deleted = instances // 2
        self._start = self._rows()

    def _rows(self):
        rows = {}
        for table, found in self.nova.snapshot().items():
            if table.startswith("nova_cell1."):
                # The shadow tables have their columns in another order in some releases.
                rows.setdefault(table.replace("shadow_", ""), []).extend(sorted(map(str, row)) for row in found)
        return {table: sorted(found) for table, found in rows.items()}

    def assert_trees_whole(self):
        for prefix in ("", "shadow_"):
            whole = f"(SELECT COUNT(*) FROM {prefix}instances)"
            for table in ("instance_extra", "instance_id_mappings", "virtual_interfaces"):
                assert self.nova.sql(f"SELECT COUNT(*) - {whole} n FROM {prefix}{table}") == [{"n": 0}]
            for table in _CHILDREN:
                strays = f"instance_uuid NOT IN (SELECT uuid FROM {prefix}instances)"
                of_live = " AND instance_uuid NOT IN (SELECT uuid FROM instances WHERE deleted = 0)"
                assert not self.nova.sql(f"SELECT id FROM {prefix}{table} WHERE {strays}{of_live}")
            actions = f"{prefix}instance_actions"
            assert not self.nova.sql(
                f"SELECT id FROM {actions}_events WHERE action_id NOT IN (SELECT id FROM {actions})"
            )

    def assert_intact(self):
        """Assert that no row is lost or duplicated and no tree is split.

        Also assert that no API row is orphaned, and that every live instance still has its API rows.
        """
        assert self._rows() == self._start
        self.assert_trees_whole()
        for table in API_TABLES:
            assert not self.nova.sql(
                f"SELECT id FROM nova_api.{table} WHERE instance_uuid NOT IN (SELECT uuid FROM instances)"
            )
        mapped = (
            "SELECT instance_uuid FROM nova_api.instance_mappings JOIN nova_api.request_specs USING (instance_uuid)"
        )
        assert not self.nova.sql(f"SELECT id FROM instances WHERE deleted = 0 AND uuid NOT IN ({mapped})")

    def assert_rerun_finishes(self):
        self.assert_intact()
        left = self.nova.count("instances WHERE deleted <> 0")
        result = self.nova.run("archive_deleted")
        assert result["complete"] is True
        assert result["counts"]["instances"] == left
        assert self.nova.count("shadow_instances") == self.deleted
        self.assert_intact()
