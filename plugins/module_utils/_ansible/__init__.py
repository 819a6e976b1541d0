"""Every module imports this first. It shortens the start, which is most of a small night's time."""

from __future__ import annotations

import gc
import zipimport
from contextlib import suppress
from functools import lru_cache

gc.set_threshold(50_000)  # imports make many objects, and no garbage
# Ansible runs a module from a zip file, in which Python compiles each file twice in a row.
with suppress(AttributeError):
    zipimport._compile_source = lru_cache(maxsize=1)(zipimport._compile_source)  # type: ignore[attr-defined]
