"""The name of the kind of host that an archive runs on."""

import platform

SYSTEMS = {"Darwin": "macos"}
MACHINES = {"aarch64": "arm64", "amd64": "x86_64"}


def target_name(system: str, machine: str, libc: str) -> str:
    name = f"{SYSTEMS.get(system, system.lower())}-{MACHINES.get(machine, machine)}"
    # A bundle brings everything but the C library, and one built for glibc does not run on Alpine.
    return f"{name}-musl" if system == "Linux" and libc != "glibc" else name


def host_target() -> str:
    return target_name(platform.system(), platform.machine(), platform.libc_ver()[0])
