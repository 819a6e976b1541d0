"""Makes sure that the databases and the cloud are one deployment before a sweep trusts both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base.errors import CleanupError
from .._census import Census
from .._cloud.cloud import Cloud
from .._db.deployment import Deployment


def connect_to_same_cloud(deployment: Deployment, census: Census, options: Mapping[str, Any]) -> Cloud:
    cloud = Cloud(options)
    # The API first: a service that starts in between is then in the databases too.
    services = cloud.nova.services()
    in_api = {service["id"] for service in services}
    cells = [cell for cell in deployment.cells if cell.schema.has("services", "uuid")]
    in_databases = {row[0] for cell in cells for row in cell.db.rows("SELECT uuid FROM services")}
    if not in_api or in_api - in_databases:
        raise CleanupError(
            f"The databases and the cloud are not the same deployment: of the {len(in_api)} services in Nova's API, "
            f"{len(in_api & in_databases)} are in the cells' databases. Check the region and the cells' URLs."
        )
    census.known_down = {s["host"].lower() for s in services if (s["binary"], s["state"]) == ("nova-compute", "down")}
    return cloud
