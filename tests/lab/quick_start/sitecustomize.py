"""Makes the Ansible commands of one pytest run start quickly.

Ansible compiles a collection's source in every process, and each module loads its libraries anew. That takes over half
of a short playbook's time. So compiled code is cached by its source, and commands and modules run in forks.
"""

import builtins
import gc
import hashlib
import json
import marshal
import os
import socket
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


def _hand_over(name: str) -> None:
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(f"{os.environ['LAB_PAYLOADS']}/{name}")
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(json.dumps([sys.argv, str(Path.cwd()), dict(os.environ)]).encode() + b"\n")
        os._exit((server.recv(1) or b"\1")[0])


# Another Python has other libraries, or another ansible-core.
if os.environ.get("LAB_FORKS_FOR") == sys.prefix:
    _program = Path(sys.argv[0]).name
    if _program.startswith("AnsiballZ_"):
        _hand_over("modules")
    if _program in ("ansible", "ansible-playbook") and os.environ.pop("LAB_USUAL_SETTINGS", ""):
        _hand_over("commands")
builtins.compile = _compile_once
gc.set_threshold(100_000, 20, 100)
