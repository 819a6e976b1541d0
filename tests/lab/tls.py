"""Certificates, and a relay that puts TLS in front of a service."""

import select
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .processes import HOST, run


def certificate(folder: Path, name: str, *signer: object) -> None:
    """Write NAME.pem and NAME.key."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2".split()
    run([*request, "-subj", f"/CN={name}", "-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem", *signer])


@contextmanager
def behind_tls(server_port: int, folder: Path) -> Iterator[int]:
    """Yield the port to connect to. Its certificate signs itself, and is root.pem in the folder."""
    certificate(folder, "root", "-addext", f"subjectAltName=IP:{HOST}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "root.pem", folder / "root.key")

    def relay(plain: socket.socket) -> None:
        with (
            suppress(OSError),
            context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection((HOST, server_port)) as server,
        ):
            # Each read takes a whole TLS record, so nothing waits unseen in the TLS layer.
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(1 << 18):
                (server if ready is client else client).sendall(data)

    with socket.create_server((HOST, 0)) as listener:

        def accept() -> None:
            with suppress(OSError):
                while True:
                    threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
