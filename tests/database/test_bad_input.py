import json

import pytest

from tests.database.nova import new_uuid
from tests.lab.processes import HOST, free_port

ARCHIVE, PURGE = "archive_deleted", "instance_mapping_purge"


@pytest.mark.parametrize(
    ("module", "options", "cause"),
    [
        (ARCHIVE, {"nova_config": ["/nonexistent/nova.conf"]}, "Cannot read the Nova config /nonexistent/nova.conf"),
        (ARCHIVE, {"nova_config": []}, "[api_database] connection is not set"),
        (ARCHIVE, {"database_parameters": {"password": "wrong-secret"}}, "API database: Access denied"),
        (ARCHIVE, {"database_parameters": "wrong-secret"}, "database_parameters: give a dictionary"),
        (ARCHIVE, {"database_parameters": {"password": "wrong-secret\u20ac"}}, "PyMySQL cannot use"),
        (ARCHIVE, {"api_database_url": f"mysql://u:wrong@secret@{HOST}/nova_api"}, "an @ in a password is written %40"),
        (
            ARCHIVE,
            {"api_database_url": f"mysql://u:wrong-secret@{HOST}:{free_port()}/a"},
            "API database: Can't connect",
        ),
        (ARCHIVE, {"api_database_url": f"postgresql://u:wrong-secret@{HOST}/a"}, "only MariaDB and MySQL"),
        (ARCHIVE, {"database_url": "mysql://u:wrong-secret@h/d", "cells": ["cell9"]}, "no single cell"),
        (ARCHIVE, {"cells": ["cell9"]}, "no single cell is called 'cell9'. The cells are: cell0, cell1, cell2"),
        (ARCHIVE, {"cells": []}, "cells: the list is empty"),
        (
            ARCHIVE,
            {"cell_database_urls": {"cell9": "mysql://u:wrong-secret@h/d"}},
            "cell_database_urls: no single cell",
        ),
        (ARCHIVE, {"older_than": 30}, "older_than: cannot read '30'"),
        (ARCHIVE, {"older_than": None}, "older_than: cannot read ''"),
        (ARCHIVE, {"discard_older_than": "3m"}, "could be months"),
        (ARCHIVE, {"before": "2999-01-01"}, "is in the future"),
        (ARCHIVE, {"before": "2020-01-01", "older_than": "1d"}, "mutually exclusive"),
        (ARCHIVE, {"exclude_instances": ["x'; --"]}, 'exclude_instances: "x\'; --" is not a UUID'),
        (ARCHIVE, {"workers": 0}, "workers: 0 is not between 1 and 32"),
        (ARCHIVE, {"max_runtime": "soon"}, "max_runtime: cannot read"),
        (ARCHIVE, {"before": "01/02/2024"}, "Give an ISO 8601 date"),
        (PURGE, {"instance_uuids": ["1234"]}, "instance_uuids: '1234' is not a UUID"),
        (PURGE, {"only": ["nonsense"]}, "is not a finding's id"),
        (PURGE, {"only": [f"purge_mappings:api_rows:{new_uuid()}"]}, "starts with an unknown action"),
        ("journal_restore", {"journal": "/dev/null", "only": [f"purge:api_rows:{new_uuid()}"]}, "unknown action"),
        ("instance_info", {"instance_uuids": ["web-1"]}, "'web-1' is not a UUID"),
        ("journal_restore", {"journal": "/nonexistent"}, "Cannot read the journal /nonexistent"),
        ("plan_info", {"plan": "/etc/hostname"}, "/etc/hostname"),
    ],
)
def test_bad_input_gives_one_clear_message_and_loses_nothing(nova, module, options, cause):
    old, archived = nova.instance(400), nova.archived(400)
    result = nova.fail(module, **options)
    assert cause in result["msg"], result["msg"]
    assert len(result.get("problems", "1")) == 1, result["msg"]
    assert "secret" not in json.dumps(result)
    assert nova.place(old) == "main"
    assert nova.place(archived) == "shadow"
    assert nova.api_count(archived) == 3


@pytest.mark.parametrize(
    ("module", "package", "library"),
    [(ARCHIVE, "pymysql", "PyMySQL"), ("shelved_volume_cleanup", "openstack", "openstacksdk")],
)
def test_missing_library_is_named(nova, tmp_path, module, package, library):
    (tmp_path / f"{package}.py").write_text("raise ImportError")
    message = nova.fail(module, prefix=["env", f"--chdir={tmp_path}"])["msg"]
    assert f"Failed to import the required Python library ({library})" in message


def test_api_url_that_leads_to_a_cell_is_refused(nova):
    message = nova.fail(ARCHIVE, api_database_url=nova.server.url("nova_cell1"))["msg"]
    assert "the table cell_mappings is missing" in message
