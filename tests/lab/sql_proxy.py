"""Injects faults in front of a real database. The proxy shows each statement to the test before the server gets it."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto

from .processes import HOST

_QUERY = 3


class Fault(Enum):
    CUT_BEFORE = auto()
    CUT_AFTER = auto()
    """The server runs the statement, and the client never hears of it."""
    HANG = auto()


Hook = Callable[[str], Fault | None]


@contextmanager
def sql_proxy(server_port: Callable[[], int], hook: Hook) -> Iterator[int]:
    """Yield the port to connect to, without TLS.

    Like a load balancer, each connection looks up the server's port again.
    """
    with socket.create_server((HOST, 0)) as listener:

        def accept() -> None:
            with suppress(OSError):
                while True:
                    threading.Thread(
                        target=_relay, args=(listener.accept()[0], server_port(), hook), daemon=True
                    ).start()

        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _relay(client: socket.socket, server_port: int, hook: Hook) -> None:
    with suppress(OSError), client, socket.create_connection((HOST, server_port)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        muted = threading.Event()
        replies = threading.Thread(target=_reply, args=(server, client, muted), daemon=True)
        replies.start()
        try:
            for packet, statement in _packets(client):
                fault = hook(statement) if statement else None
                if fault is Fault.CUT_BEFORE:
                    return
                if fault is Fault.CUT_AFTER:
                    muted.set()
                    server.sendall(packet)
                    replies.join()
                    return
                if fault is None:
                    server.sendall(packet)
        finally:
            server.shutdown(socket.SHUT_RDWR)
            replies.join()


def _packets(client: socket.socket) -> Iterator[tuple[bytes, str | None]]:
    with client.makefile("rb") as file:
        while header := file.read(4):
            payload = file.read(int.from_bytes(header[:3], "little"))
            is_query = header[3] == 0 and payload[0] == _QUERY
            yield header + payload, payload[1:].decode(errors="replace") if is_query else None


def _reply(server: socket.socket, client: socket.socket, muted: threading.Event) -> None:
    with suppress(OSError):
        while (data := server.recv(1 << 16)) and not muted.is_set():
            client.sendall(data)
    with suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
