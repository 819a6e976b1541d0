"""Lets the Ansible commands of one pytest run share compiled code.

Ansible compiles a collection's source in every process, and Python does the same for a module's zip file. That takes
half of a short playbook's time. The cache goes by the source's content, so it can never serve older code.
"""

import builtins
import gc
import hashlib
import marshal
import os
import sys
from pathlib import Path
from typing import Any

_compile = builtins.compile


def _compile_once(source: Any, filename: Any, mode: str, *more: Any, **options: Any) -> Any:
    # Only an importer compiles bytes with dont_inherit and no flags.
    if more or not options.get("dont_inherit") or options.get("flags") or not isinstance(source, bytes):
        return _compile(source, filename, mode, *more, **options)
    key = hashlib.sha1(f"{sys.version} {Path(filename).name}".encode() + source).hexdigest()
    cached = Path(os.environ["LAB_PAYLOADS"], key)
    if cached.exists():
        return marshal.loads(cached.read_bytes())
    code = _compile(source, filename, mode, **options)
    draft = cached.with_suffix(f".{os.getpid()}")
    draft.write_bytes(marshal.dumps(code))
    draft.rename(cached)
    return code


builtins.compile = _compile_once
gc.set_threshold(100_000, 20, 100)
