"""Takes the port before the model loads, so that a port in use is known at once."""

import socket

from anchorlens.errors import UserError


def listening_socket(host: str, port: int) -> socket.socket:
    """Bound but not yet listening: clients are refused, and not left waiting, until the model is ready."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from error
    return listener
