"""Asks libvirt for its guests over a read-only connection. This code runs on a compute host."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from xml.etree import ElementTree

from .._base.errors import CleanupError
from .._base.naming import named
from .._base.values import as_uuid, chunks
from .lists import Guest

_STATES = ("unknown", "running", "blocked", "paused", "shutting down", "shut off", "crashed", "suspended")
_STATE = re.compile(r"^Domain: '(.*)'\n\s+state\.state=(\d+)$", re.MULTILINE)
_JOB = re.compile(r"^([0-9a-f-]{36})\s*Job type:\s+(\w+)", re.MULTILINE)
_NOVAS_NAMESPACE = "{http://openstack.org/xmlns/libvirt/nova/"
_GUESTS_A_CALL, _ATTEMPTS, _MOST_QUOTED = 500, 3, 300


@dataclass(frozen=True)
class Virsh:
    prefix: Sequence[str]
    uri: str
    timeout: int

    @property
    def command(self) -> str:
        """The virsh command as an operator would type it on this host."""
        return shlex.join([*self.prefix, "virsh", "-c", self.uri])

    def hostname(self) -> str:
        """Return libvirt's host name, which Nova uses as the name of the compute node.

        Empty output is an error, so that a prefix which runs nothing does not look like a host with no guests.
        """
        words = self._ask("hostname").split()
        if len(words) != 1:
            raise CleanupError(f"{self.command} did not print the host's name. Check {_prefix_option()}.")
        return words[0]

    def guests(self, *, with_jobs: bool = False) -> list[Guest]:
        """Return all guests, or raise an error. Start again if a guest appears or disappears between two commands."""
        for _attempt in range(_ATTEMPTS):
            uuids = self._ask("list --all --uuid").split()
            if not all(map(as_uuid, uuids)):
                raise CleanupError(
                    f"{self.command} printed other text than the UUIDs of guests. Check {_prefix_option()}."
                )
            states = dict(_STATE.findall(self._ask("domstats --state"))) if uuids else {}
            domains = [domain for some in chunks(uuids, _GUESTS_A_CALL) for domain in self._domains(some)]
            if len(domains) == len(uuids) and all(domain.findtext("name") in states for domain in domains):
                saved = set(self._ask("list --all --uuid --with-managed-save").split()) if uuids else set()
                guests = [_guest(domain, int(states[domain.findtext("name")]), saved) for domain in domains]
                jobs = self._jobs([guest["uuid"] for guest in guests if guest["active"]]) if with_jobs else {}
                for guest in guests:
                    guest["job"] = jobs.get(guest["uuid"]) if guest["active"] else "none"
                return sorted(guests, key=lambda guest: guest["uuid"])
        raise CleanupError(
            f"{self.command} listed guests, but then could not show all of them. Guests may have been created or "
            "deleted at that moment. Run again."
        )

    def _jobs(self, uuids: Sequence[str]) -> dict[str, str]:
        """This waits for each guest's QEMU. So a guest that hangs costs the jobs, and not the whole list."""
        jobs: dict[str, str] = {}
        with suppress(CleanupError):
            for some in chunks(uuids, _GUESTS_A_CALL):
                text = self._ask("".join(f"echo {uuid}; domjobinfo {uuid}; " for uuid in some) + "echo")
                jobs.update((uuid, job.lower()) for uuid, job in _JOB.findall(text))
        return jobs

    def _domains(self, uuids: Sequence[str]) -> list[ElementTree.Element]:
        # virsh continues after a guest that no longer exists, and its exit status is that of the last command.
        text = self._ask("".join(f"dumpxml {uuid}; " for uuid in uuids) + "echo")
        try:
            return ElementTree.fromstring(f"<all>{text}</all>").findall("domain")
        except ElementTree.ParseError as error:
            raise CleanupError(f"{self.command} printed a guest definition that is not valid XML: {error}.") from None

    def _ask(self, commands: str) -> str:
        words = [*self.prefix, "virsh", "--readonly", "-c", self.uri, commands]
        try:
            done = subprocess.run(
                words,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                # Without this, virsh would start a libvirt daemon that is stopped.
                env={**os.environ, "LIBVIRT_AUTOSTART": "0", "LANGUAGE": "en"},
                timeout=self.timeout,
                check=False,
            )
        except OSError as error:
            advice = f"If libvirt is in a container, set {_prefix_option()}."
            raise CleanupError(f"Cannot run {words[0]}: {error.strerror}. {advice}") from None
        except subprocess.TimeoutExpired:
            raise CleanupError(f"{self.command} did not answer within {self.timeout} seconds.") from None
        if done.returncode:
            said = " ".join((done.stderr or done.stdout).split())[:_MOST_QUOTED].rstrip(".")
            raise CleanupError(f"{self.command} failed: {said or f'exit status {done.returncode}'}.")
        return done.stdout


def _prefix_option() -> str:
    return named("command_prefix", "libvirt_prefix")


def _guest(domain: ElementTree.Element, state: int, saved: Collection[str]) -> Guest:
    uuid = as_uuid(domain.findtext("uuid")) or ""
    return {
        "uuid": uuid,
        "name": domain.findtext("name"),
        "state": _STATES[state if state < len(_STATES) else 0],
        "active": domain.get("id", "-1") != "-1",
        "memory_mb": int(domain.findtext("memory") or 0) >> 10,
        "made_by_nova": any(one.tag.startswith(_NOVAS_NAMESPACE) for one in domain.iterfind("metadata/*")),
        "disks": list(map(_disk, domain.iterfind("devices/disk"))),
        "saved": uuid in saved,
        "job": None,
    }


def _disk(disk: ElementTree.Element) -> dict[str, str | None]:
    source, target = (next((one.attrib for one in disk.iterfind(tag)), {}) for tag in ("source", "target"))
    return {
        "target": target.get("dev"),
        "source": next((source[key] for key in ("file", "dev", "dir", "name", "volume") if key in source), None),
        "volume_id": as_uuid(disk.findtext("serial")),
    }
