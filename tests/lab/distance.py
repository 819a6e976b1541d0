"""A relay that makes a real server seem far away. It delays each answer, but does not reduce the throughput."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .processes import HOST


@contextmanager
def at_a_distance(server_port: int, round_trip: float) -> Iterator[int]:
    """Yields the port to connect to. `round_trip` is in seconds."""
    with socket.create_server((HOST, 0)) as listener:

        def accept() -> None:
            with suppress(OSError):
                while True:
                    client = listener.accept()[0]
                    threading.Thread(target=_relay, args=(client, server_port, round_trip), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _relay(client: socket.socket, server_port: int, round_trip: float) -> None:
    on_the_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
    with suppress(OSError), client, socket.create_connection((HOST, server_port)) as server:

        def ask() -> None:
            with suppress(OSError):
                while data := client.recv(1 << 18):
                    server.sendall(data)
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)

        def listen() -> None:
            with suppress(OSError):
                while data := server.recv(1 << 18):
                    on_the_way.put((time.monotonic() + round_trip, data))
            on_the_way.put((0, b""))

        for end, work in ((client, ask), (server, listen)):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=work, daemon=True).start()
        while (answer := on_the_way.get())[1]:
            time.sleep(max(0, answer[0] - time.monotonic()))
            client.sendall(answer[1])
        client.shutdown(socket.SHUT_RDWR)
