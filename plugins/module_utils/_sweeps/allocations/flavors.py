"""Works out the resources that Nova's scheduler allocates for a flavor and an image. It does no I/O."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from ..._base.values import Json

_RESOURCE = re.compile(r"resources([a-zA-Z0-9_-]{1,64})?:(.*)")
_TRUE = ("1", "t", "true", "on", "y", "yes")
_MIB_IN_GIB = 1024


class NestedError(Exception):
    """The allocation depends on a choice that only Nova's scheduler can make. The message names that choice."""


def resources(flavor: Json, image: Mapping[str, str], *, from_volume: bool, pins: bool) -> dict[str, int]:
    """Return the amount of each resource class that Nova would allocate.

    `image` holds the image's properties. `pins` is false for a host with no PCPU, where Nova allocates VCPU for pinned
    CPUs.
    """
    specs = flavor.get("extra_specs") or {}
    groups = _overrides(specs)
    if specs.get("accel:device_profile"):
        raise NestedError("the server's flavor asks Cyborg for a device")
    if specs.get("group_policy") == "isolate" and sum(any(one.values()) for key, one in groups.items() if key) > 1:
        raise NestedError("the server's flavor requires its resource groups to be on different providers")
    plain = groups[None]
    plain.update(_pinned(flavor["vcpus"], specs, image) if pins else {})
    named = {name for group in groups.values() for name in group}  # an amount of 0 also overrides the flavor
    if not named & {"VCPU", "PCPU"}:
        plain["VCPU"] = flavor["vcpus"]
    if "MEMORY_MB" not in named:
        plain["MEMORY_MB"] = flavor["memory_mb"]
    if "DISK_GB" not in named:
        swap = math.ceil((flavor.get("swap") or 0) / _MIB_IN_GIB)
        plain["DISK_GB"] = (flavor.get("ephemeral_gb") or 0) + swap + (0 if from_volume else flavor["root_gb"] or 0)
    if _is_true(specs.get("hw:mem_encryption")) or _is_true(image.get("hw_mem_encryption")):
        plain["MEM_ENCRYPTION_CONTEXT"] = 1
    labels = filter(None, map(str.strip, specs.get("hw:pmem", "").split(",")))
    plain.update(Counter("CUSTOM_PMEM_NAMESPACE_" + re.sub("[^0-9A-Za-z]+", "_", one).upper() for one in labels))
    return dict(sum(map(Counter, groups.values()), Counter[str]()))


def _overrides(specs: Mapping[str, str]) -> defaultdict[str | None, dict[str, int]]:
    """Return the flavor's resource overrides, by group. Nova ignores an amount that is not a whole number."""
    groups: defaultdict[str | None, dict[str, int]] = defaultdict(dict)
    for key, value in specs.items():
        if (match := _RESOURCE.fullmatch(key)) and re.fullmatch(r"\s*\+?[0-9]+\s*", str(value)):
            groups[match[1]][match[2]] = int(value)
    return groups


def _pinned(vcpus: int, specs: Mapping[str, str], image: Mapping[str, str]) -> dict[str, int]:
    policy = specs.get("hw:cpu_policy") or image.get("hw_cpu_policy")
    emulator = int(specs.get("hw:emulator_threads_policy") == "isolate")
    if policy == "dedicated":
        return {"PCPU": vcpus + emulator}
    if policy != "mixed":
        return {}
    mask = specs.get("hw:cpu_dedicated_mask") or image.get("hw_cpu_realtime_mask") or specs.get("hw:cpu_realtime_mask")
    pinned = _count(mask, vcpus) if mask else vcpus
    return {"VCPU": vcpus - pinned, "PCPU": pinned + emulator}


def _count(mask: str, vcpus: int) -> int:
    """Return the number of CPUs in a mask such as 0-3,^2. A mask that starts with ^ subtracts from all CPUs."""
    wanted, unwanted = set(range(vcpus) if mask.strip().startswith("^") else ()), set[int]()
    for rule in filter(None, map(str.strip, mask.split(","))):
        first, _dash, last = rule.lstrip("^").partition("-")
        (unwanted if rule.startswith("^") else wanted).update(range(int(first), min(int(last or first) + 1, vcpus)))
    return len(wanted - unwanted)


def _is_true(value: object) -> bool:
    return str(value).strip().lower() in _TRUE
