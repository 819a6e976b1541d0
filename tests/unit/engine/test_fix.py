"""A fix changes only rows of the server that was judged."""

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.errors import RowError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.rows import API, RowChange
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.fix import row_fix

from tests.unit.facts import OTHER, UUID


def test_row_of_another_server_is_refused():
    with pytest.raises(RowError):
        row_fix(None, UUID, RowChange(API, "instance_mappings", {"id": 1, "instance_uuid": OTHER}, None))
