"""Adds a heartbeat and reliable shutdown to execnet gateways. It uses execnet's private `_io`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import execnet

CONNECTION_ERRORS = (OSError, EOFError, execnet.HostNotFound, execnet.RemoteError)
_PINGS_PER_TIMEOUT = 4
_EXIT_TIMEOUT_S = 10


@contextmanager
def open_gateway_group() -> Iterator[execnet.Group]:
    gateways = execnet.Group()
    try:
        yield gateways
    finally:
        while gateways:  # `terminate` stops at the first dead host.
            with suppress(OSError, EOFError):
                gateways.terminate(_EXIT_TIMEOUT_S)


@contextmanager
def run_heartbeat(gateways: execnet.Group, gateway_id: str, timeout_s: float) -> Iterator[None]:
    """Disconnect the gateway if it does not respond to a ping within `timeout_s`.

    Blocked callers then get the same error as for a dead host.
    """
    stopped = threading.Event()

    def send_pings() -> None:
        while not stopped.wait(timeout_s / _PINGS_PER_TIMEOUT):
            with suppress(KeyError, *CONNECTION_ERRORS):  # It is not open yet, or disconnected.
                # Sending also blocks if the host stops reading, so the timeout needs a timer.
                gateway = gateways[gateway_id]
                timer = threading.Timer(timeout_s, _disconnect_gateway, [gateway])
                timer.start()  # It is a daemon thread, like this one.
                try:
                    gateway.remote_exec("pass").waitclose()
                finally:
                    timer.cancel()

    threading.Thread(target=send_pings, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _disconnect_gateway(gateway: execnet.Gateway) -> None:
    connection = gateway._io  # execnet's `exit` would wait for the remote side.
    connection.kill()  # This kills ssh, and has no effect on a socket.
    with suppress(OSError):
        connection.close_write()
        connection.close_read()
