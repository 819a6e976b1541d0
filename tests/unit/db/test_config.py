"""Checks that we read nova.conf and URLs in the same way as oslo.config, SQLAlchemy and Nova itself."""

import json
import random
from urllib.parse import quote

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.errors import CleanupError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.config import MAX_FILE_BYTES, NovaConfig
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.deployment import service_down_time
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.url import connect_arguments, fill_template

from tests.lab.paths import LAB, OPENSTACK
from tests.lab.processes import run

ORACLE = """
import json, sys
from nova.objects.cell_mapping import CellMapping
from oslo_config import cfg
from sqlalchemy.engine import make_url

def read(paths, template):
    conf = cfg.ConfigOpts()
    conf.register_opts([cfg.StrOpt("my_ip"), cfg.StrOpt("host")])
    conf.register_opts([cfg.StrOpt("connection"), cfg.StrOpt("slave_connection")], "database")
    conf(["--config-file", paths[0], "--config-dir", paths[1]], default_config_files=[], default_config_dirs=[])
    url = make_url(CellMapping._format_url(template, conf.database.connection))
    arguments = url.get_dialect()().create_connect_args(url)[1]
    names = ("user", "password", "host", "port", "database", "charset", "unix_socket")
    return [conf.database.connection, {name: arguments[name] for name in names if arguments.get(name)}]

print(json.dumps([read(*case) for case in json.load(open(sys.argv[1]))]))
"""
TEMPLATES = [
    "{scheme}://{username}:{password}@cell1.example.org:{port}/nova_cell1?{query}",
    "{scheme}://{username}:{password}@[{hostname}]/{path}_cell1",
    "mysql+pymysql://other:p%40ss@/nova?unix_socket=/run/mysql.sock&ssl_verify_cert&plugin=dbcounter",
]


def random_config(rng):
    password = quote("".join(rng.choices("aZ09 !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~é", k=8)), safe="!&'()*+;=:$")
    password = password.replace("$", rng.choice(["$$", r"\$"])) + rng.choice(["", "$1", "$"])
    host = rng.choice(["db.example.org", "$my_ip", "${host}", "${database.slave_connection}", "[2001:db8::1]"])
    quoting, gap = rng.choice(["", '"', "'"]), rng.choice(["", " ", "\t"])
    url = f"{quoting}mysql+pymysql://nova:{password}@{host}:3307/nova?charset=utf8{quoting}"
    lines = [
        "[DEFAULT]",
        "my_ip = 192.0.2.1",
        "host: $my_ip",
        "long = first",
        "  connection = part of the value above",
        "; comment",
        rng.choice(["[database]", "[DataBase]"]),
        "connection = mysql://repeated",
        "slave_connection=replica",
        "[other]",
        "connection = mysql://elsewhere",
        "[database]",
        f"connection{gap}{rng.choice('=:')}{gap}{url}{gap}",
        "#connection = mysql://commented",
        "Connection = mysql://another-name",
    ]
    return rng.choice(["\n", "\r\n"]).join(lines)


def test_config_gives_the_values_that_nova_gets(tmp_path):
    rng, cases = random.Random(1), []
    for number in range(200):
        file, folder = tmp_path / f"{number}.conf", tmp_path / f"{number}.conf.d"
        folder.mkdir()
        file.write_text(random_config(rng))
        for name in rng.sample(["10-a.conf", "9-b.conf", "Z.conf", ".hidden.conf", "z.conf.bak"], rng.randrange(4)):
            (folder / name).write_text(random_config(rng))
        cases.append(([str(file), str(folder)], rng.choice(TEMPLATES)))
    (tmp_path / "cases").write_text(json.dumps(cases))
    oracle = run([OPENSTACK / "bin/python", "-c", ORACLE, tmp_path / "cases"], {"PYTHONPATH": str(LAB / "site")})
    for (paths, template), expected in zip(cases, json.loads(oracle), strict=True):
        url = NovaConfig.read(paths).get("database", "connection")
        assert [url, connect_arguments(fill_template(template, url), {})] == expected


def test_byte_order_mark_is_harmless_and_the_environment_wins(tmp_path, monkeypatch):
    (tmp_path / "nova.conf").write_text("[database]\nconnection = file", encoding="utf-8-sig")
    assert NovaConfig.read([tmp_path / "nova.conf"]).get("database", "connection") == "file"
    monkeypatch.setenv("OS_DATABASE__CONNECTION", "environment")
    assert NovaConfig.read([tmp_path / "nova.conf"]).get("database", "connection") == "environment"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"connection = secret", "line 1 is not a 'name = value' line under a"),
        (b"[database]\nsecret", "line 2 is not a 'name = value'"),
        (b"[database]\n  connection = secret", "line 2 is indented"),
        (b"[database\nconnection = secret", "line 1 is not a whole"),
        (b"[database]\nconnection = pa$secret", "write a literal dollar sign as"),
        (b"[database]\nconnection = secret$connection", "refers to itself"),
        (b"[database]\nconnection = secret\xff", "not UTF-8"),
        (b"#" * (MAX_FILE_BYTES + 1), "larger than the limit of 16 MiB"),
    ],
    ids=range(8),
)
def test_bad_config_is_named_and_never_quoted(tmp_path, text, cause):
    (tmp_path / "nova.conf").write_bytes(text)
    with pytest.raises(CleanupError, match=cause) as raised:
        NovaConfig.read([tmp_path / "nova.conf"]).get("database", "connection")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    ["secret", "mysql://u:secret/db", "mysql://u:a@secret@h/db", "mysql://u:a@b/secret@h/db", "mysql://h/d\nsecret"],
)
def test_bad_url_is_never_quoted(url):
    with pytest.raises(CleanupError) as raised:
        connect_arguments(url, {})
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("lines", "seconds"),
    [("", 60), ("report_interval = 59", 60), ("report_interval = 60", 150), ("service_down_time = 5", 25)],
)
def test_host_is_down_only_after_it_has_missed_a_report(tmp_path, lines, seconds):
    (tmp_path / "nova.conf").write_text(f"[DEFAULT]\n{lines}\n")
    assert service_down_time(NovaConfig.read([str(tmp_path / "nova.conf")])) == seconds
