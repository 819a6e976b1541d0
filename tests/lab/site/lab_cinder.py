"""Cinder drivers that store nothing, and log the calls that a real array would get."""

import json
from pathlib import Path
from typing import Any

from cinder.volume import driver
from oslo_config import cfg


def _record(call: str, volume: Any, connector: dict[str, Any] | None = None) -> None:
    with Path(cfg.CONF.state_path, "backend-calls.jsonl").open("a") as log:
        print(json.dumps({"call": call, "volume": volume["id"], "host": (connector or {}).get("host")}), file=log)


class NoopDriver(driver.VolumeDriver):
    VERSION = "1.0"
    BACKEND = "lab"

    def _nothing(self, *_arguments: object) -> None:
        pass

    check_for_setup_error = create_volume = ensure_export = create_export = create_snapshot = delete_snapshot = _nothing

    def get_volume_stats(self, refresh: bool = False) -> dict[str, object]:
        names = {"volume_backend_name": self.BACKEND, "vendor_name": "lab", "driver_version": self.VERSION}
        capacity = {"total_capacity_gb": 100_000, "free_capacity_gb": 100_000, "reserved_percentage": 0}
        return {**names, **capacity, "storage_protocol": "iSCSI", "multiattach": True}

    def clone_image(self, *_arguments: object) -> tuple[None, bool]:
        return None, True  # "already cloned", so that neither qemu-img nor os-brick runs

    def initialize_connection(self, volume: Any, connector: dict[str, Any]) -> dict[str, object]:
        # Many arrays give each host its own target. Here, a volume behaves like that if its name is "per-host".
        target = {"target_iqn": connector["host"]} if volume["display_name"] == "per-host" else {}
        data = {"volume_id": volume["id"], "auth_password": "chap-secret", **target}
        return {"driver_volume_type": "fake", "data": data}

    def terminate_connection(self, volume: Any, connector: dict[str, Any] | None, **_options: object) -> None:
        _record("terminate_connection", volume, connector)

    def remove_export(self, context: object, volume: Any) -> None:
        _record("remove_export", volume)

    def delete_volume(self, volume: Any) -> None:
        _record("delete_volume", volume)


class RbdDriver(NoopDriver):
    BACKEND = "rbd"

    def initialize_connection(self, volume: Any, connector: dict[str, Any]) -> dict[str, object]:
        return {"driver_volume_type": "rbd", "data": {"name": f"volumes/{volume.name}", "keyring": "ceph-secret"}}
