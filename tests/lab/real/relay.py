"""relay.py ADDRESS:PORT...: listens in a host's network, and passes each connection on to the lab's network.

In a live migration it is the source's libvirtd, and not its QEMU, that connects to the destination's QEMU.
"""

import ctypes
import os
import socket
import sys
from contextlib import suppress
from threading import Thread


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def serve(listener: socket.socket) -> None:
    while True:
        near = listener.accept()[0]
        with suppress(OSError):
            far = socket.create_connection(listener.getsockname())
            for ends in ((near, far), (far, near)):
                Thread(target=copy, args=ends).start()


def main() -> None:
    addresses = (word.split(":") for word in sys.argv[1:])
    listeners = [socket.create_server((address, int(port))) for address, port in addresses]
    if ctypes.CDLL(None).setns(os.open("/proc/1/ns/net", os.O_RDONLY), 0):
        sys.exit("Cannot enter the lab's network.")
    for listener in listeners:
        Thread(target=serve, args=(listener,)).start()


main()
