"""Runs each recipe of docs/deployers.md, with an inventory and a config of that deployer's shape."""

import json
import re
import sys
from urllib.parse import urlsplit

import pytest

from tests.cloud.examples import BLOCK, run_examples
from tests.lab import container
from tests.lab.commands import report
from tests.lab.config import AUTH_URL, NOVA_CONF, auth
from tests.lab.paths import BUILD, OPENSTACK, ROOT
from tests.lab.processes import HOST
from tests.lab.sql_server import PASSWORD
from tests.lab.tls import behind_tls

pytestmark = pytest.mark.extra

HERE = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "ansible_become": False}
STATE = ".local/state/nova-cleanup"


def recipe(heading):
    """The lab's database has no TLS. tests/database/test_deployer_configs.py has each deployer's URL with TLS."""
    text = (ROOT / "docs/deployers.md").read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    assert "```" in text
    return re.sub(r".*# only with database TLS\n", "", text)


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text, default=str))
    path.chmod(mode)


def follow(text, home, **env):
    """Start from the README's settings, without the two that each recipe replaces."""
    settings = BLOCK.search((ROOT / "README.md").read_text())[0]
    run_examples(re.sub(r"nova_cleanup_(nova_config|cloud):.*\n", "", settings) + f"\n{text}", home, **env)


@pytest.fixture
def kolla(tmp_path):
    """Nova's own database is cell0. The cacert in clouds.yaml is a path that only the deploy host has."""
    config = re.sub(r"(?<=\[database\]\n)(connection ?=.*/nova_cell)\d", r"\g<1>0", NOVA_CONF.read_text())
    write(tmp_path / "etc/kolla/nova-api/nova.conf", config)
    write(tmp_path / "inventory", "[control]\nctl1\nctl2\n[nova:children]\ncontrol\n[nova-api:children]\nnova\n")
    write(tmp_path / "group_vars/control", HERE)
    with behind_tls(urlsplit(AUTH_URL).port, tmp_path) as port:
        write(tmp_path / "etc/kolla/nova-api/ca-certificates/root.crt", (tmp_path / "root.pem").read_text())
        login = {**auth("admin", "admin"), "auth_url": f"https://{HOST}:{port}/v3"}
        cloud = {"auth": login, "cacert": "/deploy-host/certificates/ca/root.crt"}
        write(tmp_path / "etc/kolla/clouds.yaml", {"clouds": {"kolla-admin": cloud}})
        yield recipe("kolla-ansible")


def test_kolla_ansible(lab, leaked_volume, kolla, tmp_path):
    with pytest.raises(AssertionError, match="Set nova_cleanup_ca_cert to the certificate's path on that host"):
        follow(re.sub(r"nova_cleanup_ca_cert.*\n", "", kolla), tmp_path)
    follow(kolla, tmp_path)
    assert report(tmp_path / STATE, "audit")["totals"]["planned"] == 1


def test_kolla_ansible_through_the_python_of_a_container(lab, leaked_volume, kolla, tmp_path):
    (tmp_path / "usr/local/bin").mkdir(parents=True)
    container.install(tmp_path / "usr/local/bin", [tmp_path / "var", tmp_path / "etc"])
    settings, command = kolla.split("```sh")
    follow(f"{settings}{recipe('A node with no package index')}```sh{command.replace('.audit', '.run')}", tmp_path)
    assert lab.volume_status(leaked_volume) == "available"
    state = tmp_path / "var/lib/nova-cleanup"
    assert report(state)["totals"]["done"] == 1
    assert leaked_volume in next(state.glob("journals/*")).read_text()


def test_openstack_ansible_with_novas_own_python(lab, leaked_volume, tmp_path):
    deploy = tmp_path / "etc/openstack_deploy"
    write(tmp_path / "etc/nova/nova.conf", NOVA_CONF.read_text())
    write(deploy / "user_secrets.yml", {"keystone_auth_admin_password": PASSWORD})
    keystone = {"keystone_service_internalurl": AUTH_URL, "keystone_admin_user_name": "admin"}
    everywhere = {**HERE, **keystone, "keystone_admin_tenant_name": "admin", "openstack_release": "31.0.0"}
    group = {"hosts": dict.fromkeys(("infra1-nova-api-container-1", "infra2-nova-api-container-2"))}
    write(deploy / "inventory.json", {"all": {"vars": everywhere, "children": {"nova_api_os_compute": group}}})
    (tmp_path / "openstack/venvs").mkdir(parents=True)
    (tmp_path / "openstack/venvs/nova-31.0.0").symlink_to(OPENSTACK)
    (tmp_path / "etc/ansible").mkdir()
    (tmp_path / "etc/ansible/ansible_collections").symlink_to(BUILD / "ansible_collections")
    settings = f"ANSIBLE_INVENTORY={deploy}/inventory.json ANSIBLE_COLLECTIONS_PATH={tmp_path}/etc/ansible"
    wrapper = f'{settings} ANSIBLE_INJECT_FACT_VARS=false ANSIBLE_PIPELINING=true exec ansible-playbook "$@"'
    write(tmp_path / "usr/local/bin/openstack-ansible", f"#!/bin/sh\n{wrapper} -e @{deploy}/user_secrets.yml\n", 0o755)
    follow(recipe("OpenStack-Ansible"), tmp_path, ANSIBLE_COLLECTIONS_PATH=tmp_path / "nothing")
    assert report(tmp_path / STATE, "audit")["totals"]["planned"] == 1
    assert not list((tmp_path / STATE).glob("python*"))


def test_kubernetes_and_then_a_pipeline(lab, leaked_volume, tmp_path):
    """As in nova-operator, nova.conf is blank."""
    write(tmp_path / "etc/nova/nova.conf", "")
    write(tmp_path / "etc/nova/nova.conf.d/01-nova.conf", NOVA_CONF.read_text())
    settings = recipe("Kubernetes and automation platforms").partition("```sh")[0]
    with pytest.raises(AssertionError, match="fail_on_findings is set"):
        follow(settings + recipe("A pipeline"), tmp_path)
    assert (tmp_path / "reports/audit-latest.json").exists()
    follow(recipe("Kubernetes and automation platforms") + recipe("A pipeline"), tmp_path)
    assert lab.volume_status(leaked_volume) == "available"
