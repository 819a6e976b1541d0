"""The lab's ports, environment and config files."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from .paths import ETC, LAB, NOVA, NUMBER, OLD, OPENSTACK, REAL, STATE
from .processes import HOST
from .real import layout
from .sql_server import PASSWORD, USER, SqlServer

Sections = Mapping[str, Mapping[str, object]]

FIRST_PORT = int(os.environ.get("LAB_FIRST_PORT", "21300"))
_LISTENERS = "sql epmd rabbitmq keystone placement glance neutron cinder-api nova-api nova-api-soft erlang"
PORTS = {name: FIRST_PORT + 20 * NUMBER + number for number, name in enumerate(_LISTENERS.split())}
URLS = {name: f"http://{HOST}:{port}" for name, port in PORTS.items()}
AUTH_URL = f"{URLS['keystone']}/v3"
VOLUME_SERVICE = "volumev3" if OLD else "block-storage"
CELLS = (1, 2)
COMPUTES = {"compute1": 1, "compute2": 2, "compute3": 1}
"""Each host's cell."""
SPARE_HOST = "compute3"
"""Disabled until a test asks for it, so that all other tests know where their servers land."""
NEW_HOST = "compute4"
"""It joins cell1 only in the tests that install, rename or retire a host."""
DATABASES = (
    "keystone",
    "placement",
    "glance",
    "cinder",
    "neutron",
    "nova_api",
    "nova_cell0",
    "nova_cell1",
    "nova_cell2",
)
_WITH_POLICY = ("cinder", "neutron", "nova")
SQL = SqlServer(STATE / "sql", PORTS["sql"])
NOVA_CONF, CLOUDS_YAML = ETC / "nova.conf", ETC / "clouds.yaml"

_ERLANG_PORTS = f"inet_dist_listen_min {PORTS['erlang']} inet_dist_listen_max {PORTS['erlang'] + 6}"
ENV = {
    "PATH": f"{OPENSTACK}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": str(STATE / "home"),
    "LANG": "C.UTF-8",
    "LAB_NOVA": NOVA,
    "PYTHONPATH": str(LAB / "site"),
    "PYTHONWARNINGS": "ignore",
    "OPENBLAS_NUM_THREADS": "1",
    **{f"OS_{name}_CONFIG_DIR": str(ETC) for name in ("KEYSTONE", "PLACEMENT", "GLANCE", "NOVA", "NEUTRON")},
    "OS_NOVA_CONFIG_FILES": f"{OPENSTACK}/etc/nova/api-paste.ini;nova.conf",
    "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
    "ERL_EPMD_ADDRESS": HOST,
    "ERL_EPMD_PORT": str(PORTS["epmd"]),
    "ERL_CRASH_DUMP_SECONDS": "0",
    # These flags also apply to the short-lived Erlang nodes that RabbitMQ starts while it boots.
    "ERL_FLAGS": f"-kernel inet_dist_use_interface {{127,0,0,1}} {_ERLANG_PORTS}",
    "RABBITMQ_NODENAME": "lab@localhost",
    "RABBITMQ_DIST_PORT": str(PORTS["erlang"]),
    "RABBITMQ_CONF_ENV_FILE": os.devnull,
    "RABBITMQ_CONFIG_FILE": str(ETC / "rabbitmq.conf"),
    "RABBITMQ_ADVANCED_CONFIG_FILE": str(ETC / "advanced.config"),
    "RABBITMQ_ENABLED_PLUGINS_FILE": str(ETC / "enabled_plugins"),
    "RABBITMQ_MNESIA_BASE": str(STATE / "rabbitmq"),
    "RABBITMQ_LOG_BASE": str(STATE / "run"),
    "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
}
if REAL:
    ENV["PATH"] = f"{layout.BIN}:{ENV['PATH']}"
    ENV["PYTHONPATH"] += f":{layout.BINDINGS}"
    # Neutron's OVN driver must know the number of gunicorn's workers, and writes flag files into TMPDIR.
    ENV |= {"CEPH_CONF": str(layout.CEPH_CONF), "ASGI_WORKERS": "1", "TMPDIR": str(STATE / "home")}


def queue_url(vhost: str) -> str:
    return f"rabbit://{USER}:{PASSWORD}@{HOST}:{PORTS['rabbitmq']}/{vhost}"


def config_file(name: str) -> list[str]:
    return ["--config-file", str(ETC / f"{name}.conf")]


def policy_file(service: str) -> Path:
    """Return the file that overrides this service's policy. The service reads it again whenever it changes."""
    return ETC / f"{service}-policy.yaml"


def auth(user: str, project: str) -> dict[str, str]:
    domains = {"user_domain_id": "default", "project_domain_id": "default"}
    return {"auth_url": AUTH_URL, "username": user, "password": PASSWORD, "project_name": project, **domains}


def write(page_limit: int) -> None:
    """Write the config files. `page_limit` is the most items that Nova, Cinder and Neutron put in one page."""
    for folder in ("etc", "home", "images", "cinder", "neutron", "nova", "fernet", "credential", *COMPUTES, NEW_HOST):
        (STATE / folder).mkdir(parents=True, exist_ok=True, mode=0o700)
    for service in _WITH_POLICY:
        policy_file(service).write_text("{}")
    _keystone_placement_glance()
    _neutron_cinder(page_limit)
    _nova(page_limit)
    _rabbitmq()
    users = {"admin": "admin", "demo": "demo", "nova": "service"}
    clouds = {project: {"region_name": "RegionOne", "auth": auth(user, project)} for user, project in users.items()}
    CLOUDS_YAML.write_text(json.dumps({"clouds": clouds}, indent=1))


def _ini(name: str, *layers: Sections) -> None:
    merged: dict[str, dict[str, object]] = {}
    for layer in (*layers, layout.SETTINGS.get(name, {}) if REAL else {}):
        for section, options in layer.items():
            merged.setdefault(section, {}).update(options)
    lines = (
        f"[{section}]\n" + "".join(f"{k} = {v}\n" for k, v in options.items()) for section, options in merged.items()
    )
    (ETC / f"{name}.conf").write_text("\n".join(lines))


def _login(user: str, **more: object) -> dict[str, object]:
    return {"auth_type": "password", **auth(user, "service"), "region_name": "RegionOne", **more}


def _common(user: str) -> Sections:
    token = {"interface": "public", "service_token_roles": "service", "service_token_roles_required": True}
    return {
        "oslo_concurrency": {"lock_path": STATE / "lock" / user},
        **({"oslo_policy": {"policy_file": policy_file(user)}} if user in _WITH_POLICY else {}),
        "keystone_authtoken": _login(user, www_authenticate_uri=AUTH_URL, **token),
    }


def _database(name: str, section: str = "database") -> Sections:
    return {section: {"connection": SQL.url(name)}}


def _keystone_placement_glance() -> None:
    keystone: Sections = {
        "identity": {"password_hash_rounds": 4},
        "token": {"expiration": 86400},
        "cache": {"enabled": True, "backend": "oslo_cache.dict"},
        **{section: {"key_repository": STATE / "fernet"} for section in ("fernet_tokens", "fernet_receipts")},
        "credential": {"key_repository": STATE / "credential"},
    }
    _ini("keystone", _database("keystone"), keystone)
    _ini("placement", _common("placement"), _database("placement", "placement_database"))
    stores = ("file", "os_glance_staging_store", "os_glance_tasks_store")
    glance: Sections = {
        "DEFAULT": {"enabled_backends": "file:file", "bind_host": HOST, "image_cache_dir": STATE / "images/cache"},
        "glance_store": {"default_backend": "file"},
        **{store: {"filesystem_store_datadir": STATE / "images" / store} for store in stores},
        "paste_deploy": {"flavor": "keystone", "config_file": ETC / "glance-api-paste.ini"},
    }
    shutil.copy(OPENSTACK / "etc/glance/glance-api-paste.ini", ETC)  # Glance 26 looks for it only here
    _ini("glance-api", _common("glance"), _database("glance"), glance)


def _neutron_cinder(page_limit: int) -> None:
    neutron: Sections = {
        "DEFAULT": {
            "core_plugin": "ml2",
            "send_events_interval": 1,
            "service_plugins": "router,trunk,qos",
            "dns_domain": "lab.test.",
            "my_ip": HOST,
            "my_ipv6": "::1",
            "bind_host": HOST,
            "transport_url": queue_url("top"),
            "state_path": STATE / "neutron",
            "rpc_workers": 0,
            "dhcp_agent_notification": False,
            "pagination_max_limit": page_limit,
            "api_paste_config": OPENSTACK / "etc/neutron/api-paste.ini",
        },
        "nova": _login("neutron"),
        "placement": _login("neutron"),
        "quotas": {"quota_port": -1},
        "ml2": {
            **dict.fromkeys(("tenant_network_types", "project_network_types"), "local"),
            "type_drivers": "local,flat",
            "mechanism_drivers": "lab",
            "extension_drivers": "port_security,dns,qos",
        },
    }
    _ini("neutron", _common("neutron"), _database("neutron"), neutron)
    cinder: Sections = {
        "DEFAULT": {
            "my_ip": HOST,
            "host": "cinder",
            "osapi_volume_listen": HOST,
            "osapi_max_limit": page_limit,
            "transport_url": queue_url("top"),
            "state_path": STATE / "cinder",
            "enabled_backends": "lab,rbd",
            "auth_strategy": "keystone",
            "api_paste_config": OPENSTACK / "etc/cinder/api-paste.ini",
            "resource_query_filters_file": OPENSTACK / "etc/cinder/resource_filters.json",
            "glance_api_servers": URLS["glance"],
            "quota_volumes": -1,
            "quota_gigabytes": -1,
            "scheduler_driver_init_wait_time": 1,
            "backend_stats_polling_interval": 10,  # the scheduler may start too late for the first report
        },
        "nova": _login("cinder"),
        "service_user": _login("cinder", send_service_user_token=True),
        "lab": {"volume_driver": "lab_cinder.NoopDriver", "volume_backend_name": "lab"},
        "rbd": {"volume_driver": "lab_cinder.RbdDriver", "volume_backend_name": "rbd"},
    }
    _ini("cinder", _common("cinder"), _database("cinder"), cinder)


def _nova(page_limit: int) -> None:
    nova: Sections = {
        **_common("nova"),
        "DEFAULT": {
            "my_ip": HOST,
            "host": "controller",
            "state_path": STATE / "nova",
            "transport_url": queue_url("top"),
            "report_interval": 30,
            "service_down_time": 120,
            "allow_resize_to_same_host": True,
        },
        "api": {"max_limit": page_limit},
        "conductor": {"workers": 1},
        "scheduler": {"workers": 1},
        "vnc": {"enabled": False},
        "quota": {"instances": -1, "cores": -1, "ram": -1},
        "notifications": {"notification_format": "unversioned"},
        "oslo_messaging_notifications": {"driver": "noop"},
        "filter_scheduler": {"track_instance_changes": False},
        "service_user": _login("nova", send_service_user_token=True),
        "placement": _login("nova"),
        "neutron": _login("nova", http_retries=0),
        "cinder": _login(
            "nova", os_region_name="RegionOne", catalog_info=f"{VOLUME_SERVICE}::publicURL", http_retries=0
        ),
    }
    api_database = _database("nova_api", "api_database")
    _ini("nova", nova, api_database, _database("nova_cell0"))
    _ini("soft-delete", {"DEFAULT": {"reclaim_instance_interval": 86400}})
    # Nova's periodic heal would race with a test's edits of the cache. So it is on only while a test asks for it.
    _ini("heal", {"DEFAULT": {"heal_instance_info_cache_interval": 1, "periodic_fuzzy_delay": 0}})
    logging: dict[str, object] = {"running_deleted_instance_action": "log", "instance_delete_interval": 1}
    _ini("no-reaping", {"DEFAULT": logging})
    queues: dict[int, Sections] = {n: {"DEFAULT": {"transport_url": queue_url(f"cell{n}")}} for n in CELLS}
    for number, queue in queues.items():
        _ini(f"cell{number}", nova, queue, api_database, _database(f"nova_cell{number}"))
    for host, number in {**COMPUTES, NEW_HOST: 1}.items():
        compute = {
            "host": host,
            "state_path": STATE / host,
            "compute_driver": "lab.PinningDriver" if host == "compute2" else "lab.Driver",
            "max_concurrent_live_migrations": 6,  # so that one crash can abandon several migrations
            "heal_instance_info_cache_interval": -1,
            "sync_power_state_interval": -1,
            # On the other hosts, this task would repair leaked allocations in the middle of a test.
            "update_resources_interval": 2 if host == NEW_HOST else -1,
            # This task marks deleted servers as cleaned, so it can change their rows at any moment. Only the spare host
            # runs it.
            "instance_delete_interval": 2 if host == SPARE_HOST else -1,
            "running_deleted_instance_poll_interval": -1,
            "vif_plugging_is_fatal": False,
            "vif_plugging_timeout": 0,
        }
        _ini(host, nova, queues[number], {"DEFAULT": compute})


def _rabbitmq() -> None:
    vhosts = ["top", *(f"cell{number}" for number in CELLS)]
    definitions = {
        "users": [{"name": USER, "password": PASSWORD, "tags": ""}],
        "vhosts": [{"name": vhost} for vhost in vhosts],
        "permissions": [
            {"user": USER, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"} for vhost in vhosts
        ],
    }
    (ETC / "definitions.json").write_text(json.dumps(definitions))
    (ETC / "enabled_plugins").write_text("[].\n")
    (ETC / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = {HOST}:{PORTS['rabbitmq']}\ndistribution.listener.interface = {HOST}\n"
        f"load_definitions = {ETC}/definitions.json\n"
    )
