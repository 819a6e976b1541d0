"""Tests the config as each deployment tool writes it, against a MariaDB with TLS."""

from urllib.parse import quote

import pytest

from tests.database.nova import Nova
from tests.lab.nova_databases import NovaDatabases
from tests.lab.processes import HOST
from tests.lab.sql_server import NO_SYNC, PASSWORD, scratch_server
from tests.lab.tls import certificate

pytestmark = pytest.mark.own_server

ODD_PASSWORD = "p@ss/w:rd#?%$&{x} '"
TEMPLATE = "{scheme}://{username}:{password}@{hostname}:{port}/CELL?{query}"
# The server listens only on 127.0.0.1. This IPv6 address connects to that address.
IPV6 = "::ffff:127.0.0.1"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    certificate(folder, "ca"), certificate(folder, "other-ca")
    for name in ("server", "client"):
        signer = ("-CA", folder / "ca.pem", "-CAkey", folder / "ca.key")
        certificate(
            folder, name, *signer, "-addext", f"subjectAltName=IP:{HOST}", "-addext", "basicConstraints=CA:FALSE"
        )
    (folder / "my.cnf").write_text(
        f"[client]\nssl-ca={folder}/ca.pem\nssl=1\n[tripleo]\nbind-address={HOST}\nssl-ca={folder}/ca.pem\n"
    )
    return folder


@pytest.fixture(scope="module")
def secure(pki):
    files = (f"--ssl-ca={pki}/ca.pem", f"--ssl-cert={pki}/server.pem", f"--ssl-key={pki}/server.key")
    with scratch_server([*NO_SYNC, *files]) as server:
        databases = NovaDatabases(server)
        databases.create()
        for user, requirement in (("tls", "SSL"), ("x509", "X509"), ("plain", "NONE")):
            server.query(
                f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}' REQUIRE {requirement}; GRANT ALL ON *.* TO {user}"
            )
        server.query("CREATE USER odd IDENTIFIED BY %s; GRANT ALL ON *.* TO odd", ODD_PASSWORD)
        yield Nova(databases)


def configure(nova, folder, login, address, query, template=TEMPLATE):
    def url(database):
        return f"mysql+pymysql://{login}@{address}/{database}?{query}"

    for cell in ("cell0", "cell1", "cell2"):
        nova.set_cell(
            cell, database_connection=template.replace("CELL", f"nova_{cell}") if template else url(f"nova_{cell}")
        )
    (folder / "nova.conf").write_text("# blank, as nova-operator leaves it\n")
    (folder / "nova.conf.d").mkdir()
    (folder / "nova.conf.d/01-nova.conf").write_text(
        f"[api_database]\nconnection=mysql://overridden\n[database]\nconnection={url('nova_cell0')}\n"
    )
    (folder / "nova.conf.d/02-override.conf").write_text(f"[api_database]\nconnection={url('nova_api')}\n")
    return {"nova_config": [folder / "nova.conf", folder / "nova.conf.d"]}


@pytest.mark.parametrize(
    ("user", "address", "query", "template"),
    [
        pytest.param("tls", "{host}:{port}", "ssl_ca={pki}/ca.pem", None, id="kolla-ansible"),
        pytest.param(
            "tls", "{host}:{port}", "charset=utf8&ssl_verify_cert=true&ssl_ca={pki}/ca.pem", TEMPLATE, id="OSA"
        ),
        pytest.param(
            "tls",
            "{host}:{port}",
            "read_default_file={pki}/my.cnf&read_default_group=tripleo&plugin=collectd&collectd_program_name=nova",
            TEMPLATE,
            id="TripleO",
        ),
        pytest.param(
            "plain", "[{ipv6}]:{port}", "", TEMPLATE.replace("{hostname}", "[{hostname}]"), id="TripleO on IPv6"
        ),
        pytest.param("tls", "{host}:{port}", "read_default_file={pki}/my.cnf", TEMPLATE, id="nova-operator"),
        pytest.param(
            "x509",
            "{host}:{port}",
            "charset=utf8&ssl_ca={pki}/ca.pem&ssl_key={pki}/client.key&ssl_cert={pki}/client.pem&ssl_verify_cert",
            None,
            id="openstack-helm",
        ),
        pytest.param("plain", "{host}:{port}", "charset=utf8&plugin=dbcounter", None, id="DevStack"),
        pytest.param("plain", "", "unix_socket={socket}", None, id="socket"),
        pytest.param("odd", "{host}:{port}", "", TEMPLATE, id="odd password"),
    ],
)
def test_deployers_form_connects(secure, pki, tmp_path, user, address, query, template):
    facts = {"host": HOST, "ipv6": IPV6, "port": secure.server.port, "pki": pki, "socket": secure.server.socket}
    password = quote(ODD_PASSWORD, safe="") if user == "odd" else PASSWORD
    options = configure(
        secure, tmp_path, f"{user}:{password}", address.format(**facts), query.format(**facts), template
    )
    uuid = secure.instance(70)
    secure.run("archive_deleted", **options)
    assert secure.place(uuid) == "shadow"


@pytest.mark.parametrize(
    ("user", "host", "query", "cause"),
    [
        ("plain", HOST, "ssl_ca={pki}/other-ca.pem", "certificate verify failed"),
        ("plain", HOST, "ssl_verify_cert=true", "certificate verify failed"),
        ("plain", "localhost", "ssl_ca={pki}/ca.pem", "mismatch"),
        ("plain", HOST, "ssl_ca={pki}/my.cnf", "API database: "),
        ("plain", HOST, "ssl_cafile={pki}/ca.pem", "unknown TLS parameter ssl_cafile"),
        ("plain", HOST, "read_default_file=/only/in/the/container.cnf", "cannot be read on this host"),
        ("x509", HOST, "ssl_ca={pki}/ca.pem", "Access denied"),
    ],
)
def test_tls_that_cannot_be_verified_is_refused(secure, pki, tmp_path, user, host, query, cause):
    options = configure(secure, tmp_path, f"{user}:{PASSWORD}", f"{host}:{secure.server.port}", query.format(pki=pki))
    assert cause in secure.fail("cell_info", **options)["msg"]


def test_ca_path_from_the_container_can_be_replaced(secure, pki, tmp_path):
    options = configure(
        secure, tmp_path, f"tls:{PASSWORD}", f"{HOST}:{secure.server.port}", "ssl_ca=/container/ca.pem", None
    )
    assert "database_parameters" in secure.fail("cell_info", **options)["msg"]
    assert secure.run("cell_info", database_parameters={"ssl_ca": pki / "ca.pem"}, **options)["unreadable"] == []


def test_paths_in_the_home_folder_work(secure, pki, tmp_path):
    query = "ssl_ca=~/ca.pem&ssl_cert=~/client.pem&ssl_key=~/client.key"
    options = configure(secure, tmp_path, f"x509:{PASSWORD}", f"{HOST}:{secure.server.port}", query)
    assert secure.run("cell_info", env={"HOME": pki}, **options)["unreadable"] == []


def test_server_without_tls_never_gets_plain_text(pki):
    with scratch_server([*NO_SYNC, "--skip-ssl"]) as server:
        for query in (f"ssl_ca={pki}/ca.pem", f"read_default_file={pki}/my.cnf", "ssl=true"):
            options = {"api_database_url": f"{server.url('mysql')}&{query}", "nova_config": None}
            assert "SSL is required" in Nova(NovaDatabases(server)).fail("cell_info", **options)["msg"]
