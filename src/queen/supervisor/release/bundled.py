"""What a bundled command does first: undo the bundler's marks, and settle into the host."""

import os
import sys

from queen.supervisor.release.in_use import mark_in_use

BUNDLER_PREFIX = "_PYI_"
# packaging/keep_environment.py saves under this prefix what the bundler's bootstrap deletes.
KEPT_PREFIX = "_PYI_KEPT_"
TRUST_STORES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Alpine, Arch
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora, RHEL, Amazon Linux
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",  # macOS
)


def enter_bundle() -> None:
    mark_in_use(os.path.dirname(sys.executable))
    original = original_environment(dict(os.environ), sys.platform)
    for name in os.environ.keys() - original.keys():
        del os.environ[name]
    os.environ.update(original)
    _trust_the_host()


def original_environment(environ: dict[str, str], platform: str) -> dict[str, str]:
    """The environment that the command was started with, which is the one that its children get."""
    original = {name: value for name, value in environ.items() if not name.startswith(BUNDLER_PREFIX)}
    for name, value in environ.items():
        if name.startswith(KEPT_PREFIX):
            original[name.removeprefix(KEPT_PREFIX)] = value
    if platform == "linux":
        # The loader has read it already. With it, PHP would load the bundle's OpenSSL and zlib.
        original.pop("LD_LIBRARY_PATH", None)
        if "LD_LIBRARY_PATH_ORIG" in original:
            original["LD_LIBRARY_PATH"] = original.pop("LD_LIBRARY_PATH_ORIG")
    return original


def _trust_the_host() -> None:
    """The bundled OpenSSL would look for certificates where the build machine kept them."""
    if "SSL_CERT_FILE" in os.environ:
        return
    for store in TRUST_STORES:
        if os.path.isfile(store):
            # OpenSSL sees this. os.environ, from which the children's environment is made, does not.
            os.putenv("SSL_CERT_FILE", store)
            return
