"""The shape of the trees in one cell: which tables depend on which."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from .._db.schema import Link, Schema

INSTANCES = "instances"
ACTIONS, FAULTS = "instance_actions", "instance_faults"
COMPUTE_NODES = "compute_nodes"
TASK_LOG = "task_log"

# Tables are listed by name, so that an operator's backup copy of a table is never treated as Nova's. Columns and keys
# come from the schema. So does any newer table that has a shadow table and a foreign key to one of these tables.
_INSTANCE_CHILDREN = (
    "block_device_mapping",
    "instance_actions",
    "instance_extra",
    "instance_faults",
    "instance_info_caches",
    "instance_metadata",
    "instance_system_metadata",
    "migrations",
    "virtual_interfaces",
)
_IN_USE = (
    INSTANCES,
    *_INSTANCE_CHILDREN,
    *"""certificates compute_nodes instance_actions_events instance_id_mappings pci_devices project_user_quotas
    quota_classes quota_usages quotas reservations s3_images security_group_instance_association security_group_rules
    security_groups services task_log volume_usage_cache""".split(),
)
# Nova no longer archives these tables, but older releases may have left rows in their shadow tables.
# The table snapshots is left out: its ids are text, and Nova has not written it since it had volumes of its own.
_RETIRED = tuple(
    """agent_builds aggregate_hosts aggregate_metadata aggregates bw_usage_cache cells console_pools consoles fixed_ips
    floating_ips instance_group_member instance_group_policy instance_groups instance_type_extra_specs
    instance_type_projects instance_types key_pairs networks provider_fw_rules security_group_default_rules
    snapshot_id_mappings volume_id_mappings""".split()
)
# These tables have no shadow table. Their rows are deleted together with their instance, but an instance
# that has a share is never archived.
_UNSHADOWED = ("console_auth_tokens", "share_mapping", "tags")
# These tables depend on instances, but no foreign key declares that.
UNDECLARED = (
    Link("instance_id_mappings", "uuid", INSTANCES, "uuid"),
    Link("tags", "resource_id", INSTANCES, "uuid"),
    Link("console_auth_tokens", "instance_uuid", INSTANCES, "uuid"),
)
_EXPECTED = (
    *(Link(table, "instance_uuid", INSTANCES, "uuid") for table in _INSTANCE_CHILDREN),
    Link("instance_actions_events", "action_id", "instance_actions", "id"),
)
_LONG_TYPES = ("text", "blob", "json")


def shadow(table: str) -> str:
    return f"shadow_{table}"


class Forest:
    """The links between a cell's tables. It refuses a schema in which moving a tree could lose a row or a column."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.in_use = [table for table in _IN_USE if table in schema.tables]
        self.retired = [table for table in _RETIRED if self.shadowed(table)]
        links = [link for link in dict.fromkeys((*schema.foreign_keys(), *UNDECLARED)) if self._understood(link)]
        self._links = [link for link in links if self.shadowed(link.table) or link.table in _UNSHADOWED]
        self.foreign = [link for link in links if link not in self._links]
        self._check()

    def shadowed(self, table: str) -> bool:
        return self.schema.has(table, "id") and self.schema.has(shadow(table), "id")

    def children(self, table: str) -> list[Link]:
        return [link for link in self._links if link.parent == table]

    def parents(self, table: str) -> list[Link]:
        """Return the links to the table's parents. The link to instances comes first, if there is one."""
        return sorted((link for link in self._links if link.table == table), key=lambda link: link.parent != INSTANCES)

    def shadow_children(self, table: str) -> list[Link]:
        """A table with two parents belongs to its first, which is instances."""
        return [one for one in self.children(table) if self.shadowed(one.table) and self.parents(one.table)[0] == one]

    def shadow_links(self, root: str) -> list[Link]:
        """Return the links of all shadow tables below this one, each after its parent's."""
        return [link for one in self.shadow_children(root) for link in (one, *self.shadow_links(one.table))]

    def levels(self, root: str) -> Iterator[list[Link]]:
        links = self.children(root)
        for _depth in range(len(self._links)):
            if not links:
                return
            yield links
            links = [below for table in dict.fromkeys(link.table for link in links) for below in self.children(table)]
        raise self.schema.refusal(
            f"the foreign keys below {root} form a circle, so there is no safe order in which to move the rows. "
            "Remove the foreign key that Nova did not create"
        )

    def key(self, table: str) -> str:
        """Return the column by which the table's rows are deleted. This is the id, except for tags, which have none."""
        return "id" if self.schema.has(table, "id") else self.parents(table)[0].column

    def long_columns(self, table: str) -> list[str]:
        return [name for name, kind in self.schema.tables[table].items() if kind.endswith(_LONG_TYPES)]

    def widening(self, error: str, tables: Collection[str]) -> str:
        """Return the cure for a database error that says that a value of these tables does not fit its shadow table."""
        named = re.search(r"(?i)column (?:`\w+`\.)*['`](\w+)['`]", error)
        types = self.schema.definitions(named[1]) if named else {}
        changes = []
        for table in (table for table in tables if table in types and shadow(table) in types):
            (width, kind), (its_width, its_kind) = types[table], types[shadow(table)]
            # Never make the column narrower in any way, or the rows that are already archived could be cut.
            wanted = kind if its_kind.endswith("NOT NULL") else kind.replace("NOT NULL", "NULL")
            if named and its_width <= width and its_kind != wanted and ("mb4" in kind or "mb4" not in its_kind):
                changes.append(f"ALTER TABLE {shadow(table)} MODIFY `{named[1]}` {wanted};")
        if not changes:
            return "Widen that column in the shadow table, or correct the value."
        return f"The shadow table's column is narrower than Nova's own. To widen it, run: {' '.join(changes)}"

    def _understood(self, link: Link) -> bool:
        # The database still enforces any other foreign key. The parent row then stays, and the archive reports it.
        known_key = link.parent_column == "id" or (link.parent, link.parent_column) == (INSTANCES, "uuid")
        return known_key and link.parent not in (*_RETIRED, link.table) and self.schema.has(link.table, link.column)

    def _check(self) -> None:
        for table in self.in_use:
            if not self.shadowed(table):
                raise self.schema.refusal(
                    f"{table} has no shadow table, so its rows cannot be archived or purged. Create {shadow(table)} "
                    "with the same columns"
                )
        for link in _EXPECTED:
            if link not in self._links:
                raise self.schema.refusal(
                    f"{link.table} has no foreign key to {link.parent}, so moving an instance could leave rows "
                    "behind. Orphaned rows would make the usual statement fail, and we archive those ourselves. So "
                    f"run in that database: SET foreign_key_checks = 0; ALTER TABLE {link.table} ADD FOREIGN KEY "
                    f"({link.column}) REFERENCES {link.parent} ({link.parent_column}); SET foreign_key_checks = 1"
                )
        moved = {*self.in_use, *(link.table for root in self.in_use for level in self.levels(root) for link in level)}
        storage = self.schema.storage()
        for table in sorted(moved):
            for name in (table, shadow(table)):
                if name in storage and storage[name].engine != "InnoDB":
                    raise self.schema.refusal(
                        f"{name} is a {storage[name].engine} table, so an interrupted move could lose rows. Convert "
                        "the table to InnoDB"
                    )
            lost = [column for column in self.schema.tables[table] if not self.schema.has(shadow(table), column)]
            if lost and self.shadowed(table):
                raise self.schema.refusal(
                    f"{shadow(table)} lacks the column {lost[0]}, so archiving would lose that column's data. Add the "
                    "column to the shadow table"
                )
