"""The address of the HTTP server, as `[http] listen` and `--http` spell it."""

import re
from ipaddress import IPv6Address


def parse_listen(address: str) -> tuple[str, int]:
    """Split `HOST:PORT`. An IPv6 host comes back without its brackets; port 0 asks for a free one."""
    host, _, port = address.rpartition(":")
    if not host or address.endswith("]"):
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:9100, or 0.0.0.0:9100 for every interface")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
        raise ValueError("must end in a port from 0 to 65535, as in 127.0.0.1:9100")
    if host.startswith("[") and host.endswith("]") and host.isprintable():
        try:
            IPv6Address(host[1:-1])
        except ValueError:
            raise ValueError("must have an IPv6 address in the brackets, as in [::1]:9100") from None
        return host[1:-1], int(port)
    if not re.fullmatch(r"([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?", host):
        raise ValueError(
            "must start with a host name or an address, with no scheme and with IPv6 in brackets, "
            "as in 127.0.0.1:9100 or [::1]:9100"
        )
    return host, int(port)


def format_listen(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
