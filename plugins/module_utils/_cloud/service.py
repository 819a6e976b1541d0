"""Sends requests to one OpenStack service, with retries. Each error names the service."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._base.budget import BUDGET, OutOfTimeError
from .._base.errors import CleanupError, NotCheckedError
from .._base.result import Values
from .._base.values import Json
from .pace import PACE

Proxy = Callable[[], Any]
"""Returns the SDK's adapter for a service. It is called late, because that may cost a request."""
BAD_REQUEST, NOT_FOUND, NO_SUCH_VERSION, CONFLICT = 400, 404, 406, 409
_ITS_OWN_ERROR = 500
_PASSING = (429, _ITS_OWN_ERROR, 502, 503, 504)
_OVERLOADED = (429, 502, 503, 504)
_LONGEST_WAIT = 30
_LOST_MARKER = (BAD_REQUEST, NOT_FOUND)
_PAGE = 1000
_MAX_MARKERS = 20
_WAITS = (0.0, 0.5, 1.5)
_MAX_FAILURES, _MAX_TIMEOUTS = 3, 2
_MAX_QUOTED = 300
# The SDK has retries of its own, by default in old releases and from clouds.yaml in all. They would repeat a request
# that we must send only once, and would hide from us that a request was repeated.
_SDK_OPTIONS = {"raise_exc": False, "connect_retries": 0, "status_code_retries": 0}


class CloudError(CleanupError):
    """A service refused a request or did not answer."""


class RefusedError(CloudError):
    """A service says that the resource is gone or has changed. That may be untrue, so read the resource again."""


class ServiceDownError(CloudError):
    """A service has failed several times in a row, so this request was not sent. The sweep stops."""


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
            if self.status >= BAD_REQUEST and not (self.repeated and took_effect()):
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

    def __init__(self, name: str, proxy: Proxy, version: Microversion | None, error_key: str) -> None:
        """`error_key` is in the body of the service's own 404. Any other 404 is a proxy's, and proves no absence."""
        self._error_key = error_key
        self._name = name
        self._proxy = proxy
        self._version = version
        self._failures: dict[bool, list[tuple[float, str]]] = {True: [], False: []}
        """The time and text of the latest failures in a row, for reads and for writes. Only one kind may fail."""

    def get(self, path: str, key: str, **query: object) -> Any:
        return self.field(self.request("GET", path, query=query), key)

    def get_or_none(self, path: str, key: str) -> Json | None:
        reply = self.request("GET", path, accept=[NOT_FOUND])
        return None if reply.status == NOT_FOUND else dict(self.field(reply, key))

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
        body: Values | None = None,
        headers: Mapping[str, str] | None = None,
        accept: Collection[int] = (),
        once: bool = False,
    ) -> Reply:
        """Send a request, and raise unless its status is 2xx or in `accept`. Set `once` if a retry is not safe."""
        failures, first_try = self._failures[method == "GET"], time.monotonic()
        if len(so_far := failures[:]) >= _MAX_FAILURES:
            raise ServiceDownError(
                f"{self._name} has failed {len(so_far)} requests in a row, so this task sends it no more. Check the "
                f"service, then run again. The last failure was: {so_far[-1][1]}"
            )
        version = {"OpenStack-API-Version": self._version.header} if self._version else {}
        failure, status, timeouts, asked = "", None, 0, 0
        for attempt, wait in enumerate(_WAITS[:1] if once else _WAITS):
            # Retry a refused write even after the time limit, because the write may be the second half of a fix.
            if timeouts >= _MAX_TIMEOUTS or (attempt and not BUDGET.left and (not status or method == "GET")):
                break
            time.sleep(max(wait, min(asked, BUDGET.left)))
            kind, began = f"{self._name} {method} {sorted(query or ())}", time.monotonic()
            try:
                response = self._proxy().request(
                    path, method, params=query, json=body, headers={**version, **(headers or {})}, **_SDK_OPTIONS
                )
            except Exception as error:  # the SDK, keystoneauth and requests share no base class
                PACE.learn(kind, time.monotonic() - began, overloaded=True)
                timed_out = "Timeout" in type(error).__name__
                why = f"did not answer {method} {path} in time" if timed_out else f"cannot be reached: {error}"
                failure, status, timeouts = f"{self._name} {why}".rstrip(".") + ".", None, timeouts + timed_out
                continue
            text = "" if response.ok else " ".join(response.text.split())[:_MAX_QUOTED].rstrip(".")
            status, asked = response.status_code, _retry_after(response)
            PACE.learn(kind, time.monotonic() - began, overloaded=status in _OVERLOADED)
            failure = f"{self._name} answered {status} to {method} {path}: {text}."
            if status not in _PASSING:
                failures.clear()
                reply = Reply(status, _json(response), response.headers, attempt > 0, failure)
                return self._accepted(reply, accept, is_write=method != "GET")
        # One resource that the service cannot change must not stop the work on all others.
        # Requests that fail side by side count once, because they show only one short outage.
        if (method == "GET" or status != _ITS_OWN_ERROR) and all(when <= first_try for when, _text in failures[:]):
            failures.append((time.monotonic(), failure))
        raise CloudError(failure)

    def _accepted(self, reply: Reply, accept: Collection[int], *, is_write: bool) -> Reply:
        if reply.status == NOT_FOUND and self._error_key not in reply.body:
            raise CloudError(
                f"{reply.summary} That answer is not {self._name}'s own, so it proves nothing. Check the service's "
                "endpoint and any proxy in front of it."
            )
        if reply.status < BAD_REQUEST or reply.status in accept:
            return reply
        if reply.status == NO_SUCH_VERSION and self._version:
            raise TooOldError(
                f"{self._name} is too old for this step, which needs OpenStack {self._version.release} or later "
                f"(microversion {self._version.header}). The step changes nothing that depends on {self._name}. "
                "Upgrade the cloud, or switch the step off. If you switch it off, the purge may permanently "
                "delete records that this step needs."
            )
        may_be_a_race = is_write and not reply.repeated and reply.status in (BAD_REQUEST, NOT_FOUND, CONFLICT)
        raise (RefusedError if may_be_a_race else CloudError)(reply.summary)


def _retry_after(response: Any) -> int:
    text = response.headers.get("Retry-After", "")
    return min(int(text), _LONGEST_WAIT) if re.fullmatch("[0-9]{1,9}", text) else 0


def _json(response: Any) -> Json:
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}
