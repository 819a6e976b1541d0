import json

import pytest

from tests.cloud.lab import by_instance
from tests.lab.commands import passed, report
from tests.lab.config import AUTH_URL, CLOUDS_YAML, SQL, URLS, auth
from tests.lab.http_faults import failing, sdk_requests
from tests.lab.processes import HOST, free_port

VOLUMES = "shelved_volume_cleanup"
ADMIN = auth("admin", "admin")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cloud": "demo"}, "demo does not have the admin role"),
        ({"cloud": "nowhere"}, "Cloud nowhere was not found"),
        ({"cloud": None}, "No OpenStack credentials"),
        ({"cloud": None, "auth": {**ADMIN, "password": "wrong-secret"}}, "HTTP 401"),
        (
            {"cloud": None, "auth": {**ADMIN, "auth_url": f"http://{HOST}:{free_port()}/v3"}},
            "Cannot log in to OpenStack",
        ),
        ({"region_name": "Elsewhere"}, "Elsewhere"),
    ],
)
def test_failed_login_gives_one_clear_message(running_lab, options, cause):
    result = running_lab.fail(VOLUMES, **options)
    assert cause in result["msg"], result["msg"]
    assert len(result["problems"]) == 1, result["msg"]
    assert result["changed"] is False, result["msg"]
    assert "wrong-secret" not in json.dumps(result)


def test_broken_clouds_yaml_is_named_and_not_quoted(running_lab, tmp_path):
    (tmp_path / "clouds.yaml").write_text("clouds:\n  admin:\n    auth:\n      password: top: secret\n")
    message = running_lab.fail(VOLUMES, env={"OS_CLIENT_CONFIG_FILE": tmp_path / "clouds.yaml"})["msg"]
    assert message == (
        f"{tmp_path}/clouds.yaml, line 4, is not valid YAML. "
        "The login to OpenStack needs this file. Fix that line, then run again."
    )


def test_every_way_of_giving_credentials_works_and_garbles_nothing(running_lab):
    """The user is called nova, so Ansible's masking of secrets could remove that word from every result."""
    login = auth("nova", "service")
    variables = {f"OS_{name.upper()}": value for name, value in login.items()}
    whole = json.loads(CLOUDS_YAML.read_text())["clouds"]["service"]
    for options in (
        {"auth": login, "interface": "internal"},
        {"cloud": whole},
        {"env": variables},
        {"env": {"OS_CLOUD": "admin"}},
    ):
        result = running_lab.run(VOLUMES, **{"cloud": None, "older_than": "1h", **options})
        assert result["complete"] is True
        assert result["invocation"]["module_args"]["nova_config"][0].endswith("/nova.conf")


def test_databases_of_another_deployment_are_refused(running_lab):
    tables = ("instances", "shadow_instances", "services")
    copies = "".join(f"CREATE TABLE other.{table} AS SELECT * FROM nova_cell1.{table};" for table in tables)
    SQL.query(f"CREATE OR REPLACE DATABASE other; {copies} UPDATE other.services SET uuid = UUID()")
    message = running_lab.fail(VOLUMES, cell_database_urls={"cell1": SQL.url("other")})["msg"]
    assert message.startswith("The databases and the cloud are not the same deployment")


@pytest.mark.parametrize(
    ("service", "pattern", "module"),
    [
        ("cinder", "/attachments", VOLUMES),
        ("neutron", "/ports", "port_cleanup"),
        ("placement", "/resource_providers", "allocation_cleanup"),
    ],
)
def test_empty_reply_is_not_an_empty_list(running_lab, service, pattern, module):
    with failing(service, pattern, 200):
        assert "without the expected" in running_lab.fail(module)["msg"]


def test_request_that_is_rate_limited_is_repeated(running_lab):
    with failing("cinder", "/attachments", 429, once=True):
        assert running_lab.run(VOLUMES)["complete"]


def test_token_that_expires_during_a_run_is_renewed(lab):
    lab.delete(uuid := lab.boot(lab.new_volume()), leaking=["volumes"])
    with failing("cinder", "^DELETE", 401, once=True), sdk_requests("keystone") as requests:
        assert by_instance(lab.run(VOLUMES)) == {uuid: "done"}
    assert sum(entry["request"].startswith("POST /v3/auth/tokens") for entry in requests) == 2


# The refusal comes from a safety check that Cinder 22.0.0 does not have.
@pytest.mark.since(28)
@pytest.mark.extra
def test_application_credential_releases_what_cinder_lets_it_and_says_why_not_the_rest(lab):
    reserved, connected = lab.new_volume(), lab.new_volume()
    shelved, running = lab.boot(reserved), lab.boot(connected)
    lab.shelve(shelved)
    for uuid in (shelved, running):
        lab.delete(uuid, leaking=["volumes"])
    credential = lab.admin.identity.create_application_credential(lab.admin.current_user_id, name=running)
    login = {"application_credential_id": credential.id, "application_credential_secret": credential.secret}
    result = lab.fail(
        "shelved_volume_cleanup", cloud=None, auth_type="v3applicationcredential", auth={"auth_url": AUTH_URL, **login}
    )
    assert "Log in as a user" in result["msg"]
    assert credential.secret not in str(result)
    assert lab.volume_status(reserved) == "available"
    assert lab.volume_status(connected) == "in-use"


@pytest.mark.parametrize("scope", [{"system_scope": "all"}, {"domain_id": "default"}])
def test_login_without_a_project_is_told_so(running_lab, scope):
    identity, user = running_lab.admin.identity, running_lab.admin.current_user_id
    identity.assign_domain_role_to_user("default", user, identity.find_role("admin", ignore_missing=False))
    login = {**{name: value for name, value in ADMIN.items() if "project" not in name}, **scope}
    assert "not scoped to a project" in running_lab.fail(VOLUMES, cloud=None, auth=login)["msg"]


def test_cloud_with_two_regions_is_refused_until_one_is_named(running_lab):
    identity = running_lab.admin.identity
    region = identity.create_region(id="RegionTwo")
    neutron = {"service_id": identity.find_service("network", ignore_missing=False).id, "url": URLS["neutron"]}
    endpoint = identity.create_endpoint(interface="public", region_id=region.id, **neutron)
    try:
        login = {"cloud": None, "auth": ADMIN}
        assert "several regions (RegionOne, RegionTwo)" in running_lab.fail("port_cleanup", **login)["msg"]
        for named in ({"region_name": "RegionOne", **login}, {}):
            assert running_lab.run("port_cleanup", **named)["complete"]
    finally:
        identity.delete_endpoint(endpoint), identity.delete_region(region)


def test_refusal_that_a_fresh_look_does_not_bear_out_is_no_race(lab):
    lab.delete(lab.boot(lab.new_volume(), ports=[lab.new_port()]), leaking=["volumes", "ports", "allocations"])
    for service, pattern, status, module in (
        ("cinder", "^DELETE", 404, VOLUMES),
        ("neutron", "^PUT", 404, "port_cleanup"),
        ("neutron", "^PUT", 412, "port_cleanup"),
        ("placement", "^PUT", 409, "allocation_cleanup"),
    ):
        with failing(service, pattern, status):
            result = lab.fail(module)
        assert f"{service.capitalize()} answered {status}" in result["msg"]
        assert not result["changed"]


def test_cache_of_clouds_yaml_never_answers_for_a_service(lab, tmp_path):
    lab.delete(lab.boot(ports=[port := lab.new_port()]), leaking=["ports"])
    cache = {"class": "dogpile.cache.memory", "expiration": {"network.port": 600}}
    (tmp_path / "clouds.yaml").write_text(json.dumps({**json.loads(CLOUDS_YAML.read_text()), "cache": cache}))
    with sdk_requests("neutron") as requests:
        lab.run("port_cleanup", env={"OS_CLIENT_CONFIG_FILE": tmp_path / "clouds.yaml"})
    assert [entry["request"] for entry in requests].count(f"GET /v2.0/ports/{port}?") == 2


@pytest.mark.parametrize(
    ("service", "request_", "step", "release"),
    [
        pytest.param("placement", "^GET /resource_providers", "allocations", "Rocky", marks=pytest.mark.extra),
        ("cinder", "^GET .*/attachments", "volumes", "Queens"),
        pytest.param("nova", "^GET .*/os-services", "ports", "Queens", marks=pytest.mark.extra),
    ],
)
def test_step_that_needs_a_later_release_is_not_checked_and_the_purge_waits(
    lab, tmp_path, *, service, request_, step, release
):
    lab.delete(uuid := lab.boot(lab.new_volume(), ports=[lab.new_port()]), leaking=[step])
    with failing(service, request_, 406):  # what each service answers to a microversion that it does not have
        output = passed(lab.playbook("run", tmp_path))
    assert f"needs OpenStack {release} or later" in output
    assert report(tmp_path)["steps"][step]["status"] == "not checked"
    assert SQL.value("SELECT 1 FROM nova_cell1.shadow_instances WHERE uuid = %s", uuid)
    passed(lab.playbook("run", tmp_path))
    assert report(tmp_path)["totals"]["done"] == 1
