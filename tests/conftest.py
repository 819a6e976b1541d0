import pytest

from tests.hypervisors import hypervisors, libvirt_daemons  # noqa: F401 - fixtures
from tests.lab.paths import NOVA
from tests.lab.processes import end_like_ctrl_c

pytest.register_assert_rewrite(
    "tests.lab.commands",
    "tests.cloud.main_job",
    "tests.cloud.strict",
    "tests.database.invariants",
    "tests.modules",
    "tests.real.lab",
)

NO_ANSIBLE = ("test_galera", "test_deployer_configs", "test_released_formats")


def pytest_addoption(parser):
    parser.addoption("--nova", default=NOVA, help="the release of Nova whose schema the database tests use")
    parser.addoption("--mysql", action="store_true", help="run the database tests on MySQL 8.4")
    parser.addoption("--seed", type=int, default=1, help="what the users and the outages of the soak do")
    parser.addoption("--minutes", type=float, default=30, help="how long the soak lasts")
    parser.addoption("--extra", action="store_true", help="run only the tests that are too long for `make test`")


def pytest_configure(config):
    end_like_ctrl_c()
    config.addinivalue_line("markers", "slow: left out of `make quick`")
    config.addinivalue_line(
        "markers", "since(release): about a table, column, command or behaviour that this release of Nova added"
    )
    config.addinivalue_line("markers", "extra: run by `make matrix`, to keep `make test` short")
    config.addinivalue_line("markers", "own_server: does not use the server or the schema that the options choose")
    config.addinivalue_line(
        "markers", "playbook: runs Ansible itself. Each test with own_server has it, but for NO_ANSIBLE"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("own_server") and item.path.stem not in NO_ANSIBLE:
            item.add_marker("playbook")
    release = int(config.getoption("--nova"))
    other = release != 34 or config.getoption("--mysql")
    left_out = [
        item
        for item in items
        if any(mark.args[0] > release for mark in item.iter_markers("since"))
        or (other and item.get_closest_marker("own_server"))
        or bool(item.get_closest_marker("extra")) != config.getoption("--extra")
    ]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def shared_payloads(tmp_path_factory):
    """Set up tests/lab/callbacks and tests/lab/quick_start. Their folder is new, so it has no older code."""
    from tests.lab.forked import serving_ansible  # noqa: PLC0415 - after register_assert_rewrite

    folder = tmp_path_factory.mktemp("payloads")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAB_PAYLOADS", str(folder))
        with serving_ansible(folder):
            yield
