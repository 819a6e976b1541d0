"""Sends requests to one OpenStack service, with retries. Each error names the service."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._base.budget import BUDGET, OutOfTimeError
from .._base.errors import CleanupError, NotCheckedError

Json = dict[str, Any]

NOT_FOUND, NO_SUCH_VERSION = 404, 406
_FIRST_ERROR = 400
_PASSING = (429, 500, 502, 503, 504)
_LOST_MARKER = (400, NOT_FOUND)
_PAGE = 1000
_MAX_MARKERS = 20
_WAITS = (0.0, 0.5, 1.5)
_MAX_SILENCES = 3
_MAX_QUOTED = 300
# The SDK has retries of its own, by default in old releases and from clouds.yaml in all. They would repeat a request
# that we must send only once, and would hide from us that a request was repeated.
_SDK_OPTIONS = {"raise_exc": False, "connect_retries": 0, "status_code_retries": 0}


class CloudError(CleanupError):
    """A service refused a request or did not answer."""


class RefusedError(CloudError):
    """A service says that the resource is gone or has changed. That may be untrue, so read the resource again."""


class TooOldError(CloudError, NotCheckedError):
    """A service does not have the microversion that we need."""


class Microversion(NamedTuple):
    header: str
    release: str
    """The first OpenStack release that has it."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: Json
    headers: Mapping[str, str]
    repeated: bool
    """True if an earlier attempt failed, and we do not know whether that attempt took effect."""
    summary: str

    def confirm(self, took_effect: Callable[[], object]) -> None:
        """Raise if this write was refused.

        A retry may be refused because our first attempt succeeded. `took_effect` checks for that case.
        """
        try:
            if self.status >= _FIRST_ERROR and not (self.repeated and took_effect()):
                raise RefusedError(self.summary)
        except OutOfTimeError:
            raise CloudError(
                f"{self.summary} An earlier attempt may have made the change, and no time was left to check. The next "
                "run checks it again."
            ) from None


class Service:
    """One service's API.

    The SDK is used only for authentication and discovery, because its resource objects are slower than the requests.
    """

    def __init__(self, name: str, proxy: Callable[[], Any], version: Microversion | None) -> None:
        self._name = name
        self._proxy = proxy
        self._version = version
        self._silences = 0

    def get(self, path: str, key: str, **query: object) -> Any:
        return self.field(self.request("GET", path, query=query), key)

    def get_or_none(self, path: str, key: str) -> Json | None:
        reply = self.request("GET", path, accept=[NOT_FOUND])
        return None if reply.status == NOT_FOUND else dict(self.field(reply, key))

    def is_gone(self, path: str, key: str, error_key: str) -> bool:
        """Return whether the resource is gone. A 404 may come from a proxy, so it must have the service's own body."""
        reply = self.request("GET", path, accept=[NOT_FOUND])
        self.field(reply, error_key if reply.status == NOT_FOUND else key)
        return reply.status == NOT_FOUND

    def pages(self, path: str, key: str, has_more: Callable[[Json], bool], **query: object) -> Iterator[Json]:
        """Yield the items of all pages. This uses markers, because next-page links are often wrong behind a proxy."""
        reply = self.request("GET", path, query={**query, "limit": _PAGE})
        markers: deque[str | None] = deque([None], _MAX_MARKERS)
        while page := self.field(reply, key):
            yield from page
            if not has_more(reply.body):
                return
            BUDGET.check()
            # The last item may be deleted before we ask for the next page. In that case use an earlier item as marker.
            markers.extend(item["id"] for item in page)
            while True:
                after = {"marker": markers[-1]} if markers[-1] else {}
                accept = _LOST_MARKER if len(markers) > 1 else ()
                reply = self.request("GET", path, query={**query, "limit": _PAGE, **after}, accept=accept)
                if reply.status not in _LOST_MARKER:
                    break
                markers.pop()

    def url(self, path: str) -> str:
        """Return the full URL, for a command that the operator can run."""
        return f"{self._proxy().get_endpoint().rstrip('/')}{path}"

    def field(self, reply: Reply, key: str) -> Any:
        """Return a field of the reply, or raise. An empty reply, such as a proxy's, must not count as an empty list."""
        if key not in reply.body:
            raise CloudError(
                f"{self._name} answered {reply.status} without the expected field {key!r}, so the answer cannot be "
                "trusted. Check the service's endpoint and any proxy in front of it."
            )
        return reply.body[key]

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: Json | None = None,
        headers: Mapping[str, str] | None = None,
        accept: Collection[int] = (),
        once: bool = False,
    ) -> Reply:
        """Send a request, and raise unless its status is 2xx or in `accept`. Set `once` if a retry is not safe."""
        if self._silences >= _MAX_SILENCES:
            raise CloudError(
                f"{self._name} has stopped answering, so this task sends it no more requests. Check the service, then "
                "run again."
            )
        version = {"OpenStack-API-Version": self._version.header} if self._version else {}
        failure, silent = "", False
        for attempt, wait in enumerate(_WAITS[:1] if once else _WAITS):
            # Retry a refused write even after the time limit, because the write may be the second half of a fix.
            if attempt and not BUDGET.left and (silent or method == "GET"):
                break
            time.sleep(wait)
            try:
                response = self._proxy().request(
                    path, method, params=query, json=body, headers={**version, **(headers or {})}, **_SDK_OPTIONS
                )
            except Exception as error:  # the SDK, keystoneauth and requests share no base class
                failure, silent = f"{self._name} cannot be reached: {error}", True
                continue
            self._silences = 0
            text = "" if response.ok else " ".join(response.text.split())[:_MAX_QUOTED].rstrip(".")
            failure, silent = f"{self._name} answered {response.status_code} to {method} {path}: {text}", False
            if response.ok or response.status_code in accept:
                return Reply(response.status_code, _json(response), response.headers, attempt > 0, f"{failure}.")
            if response.status_code == NO_SUCH_VERSION and self._version:
                raise TooOldError(
                    f"{self._name} is too old for this step, which needs OpenStack {self._version.release} or later "
                    f"(microversion {self._version.header}). The step changes nothing that depends on {self._name}. "
                    "Upgrade the cloud, or switch the step off. If you switch it off, the purge may permanently "
                    "delete records that this step needs."
                )
            if response.status_code not in _PASSING:
                break
        self._silences += silent
        raise CloudError(f"{failure.rstrip('.')}.")


def _json(response: Any) -> Json:
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}
