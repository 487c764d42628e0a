"""queen-install: verify a release, and publish it."""

import argparse
import os
import sys
from pathlib import Path

from queen.supervisor import __version__
from queen.supervisor.config.faults import printable
from queen.supervisor.release.errors import InstallError
from queen.supervisor.release.install import MASTER, Source, install, read_manifest
from queen.supervisor.release.installation import Installation
from queen.supervisor.release.local import LocalFiles
from queen.supervisor.release.manifest import SHA256, select_release
from queen.supervisor.release.mirror import Mirror
from queen.supervisor.release.target import host_target

PATH_VARIABLE = "QUEEN_SUPERVISOR_INSTALL_PATH"


def main() -> int:
    arguments = _parse_arguments()
    try:
        _run(arguments)
    except InstallError as error:
        _say(str(error))
    except OSError as error:
        _say(f"{error.filename or arguments.path}: {error.strerror or error}")
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    return 1


def _run(arguments: argparse.Namespace) -> None:
    source: Source
    if arguments.base_url:
        source = Mirror(arguments.base_url, sys.stderr)
    else:
        source = LocalFiles(Path(arguments.manifest), Path(arguments.archive))
    installation = Installation(arguments.path)
    release = select_release(read_manifest(source), __version__, host_target(), arguments.manifest_sha256)
    install(installation, source, release, lambda: _say(f"waiting for another installer in {arguments.path}"))
    print(printable(f"installed {release.version} for {release.target}: {installation.bin / MASTER}"))
    print(f"manifest SHA-256 {release.manifest_sha256} ({'' if arguments.manifest_sha256 else 'not '}pinned)")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="queen-install",
        usage="%(prog)s --path DIR (--manifest FILE --archive FILE | --base-url URL) [--manifest-sha256 HEX]",
        description=f"Verify and install the self-contained release of Queen supervisor {__version__}.",
        epilog="It does not check the Sigstore signature: verify the manifest with cosign, then pin it.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-V", "--version", action="version", version=f"queen-install {__version__}")
    add("--path", metavar="DIR", default=os.environ.get(PATH_VARIABLE), help=f"default: ${PATH_VARIABLE}")
    add("--manifest", metavar="FILE", help="the release's manifest.json")
    add("--archive", metavar="FILE", help="the release's archive for this host")
    add("--base-url", metavar="URL", help="an https:// directory that holds both")
    add("--manifest-sha256", metavar="HEX", type=_pin, help="refuse any other manifest")
    arguments = parser.parse_args()
    if not arguments.path:
        parser.error(f"give --path, or set {PATH_VARIABLE}")
    given = (bool(arguments.manifest), bool(arguments.archive), bool(arguments.base_url))
    if given not in ((True, True, False), (False, False, True)):
        parser.error("give both --manifest and --archive, or else --base-url")
    return arguments


def _pin(text: str) -> str:
    if not SHA256.fullmatch(text.lower()):
        raise argparse.ArgumentTypeError("must be 64 hexadecimal digits")
    return text.lower()


def _say(message: str) -> None:
    print(f"queen-install: {printable(message)}", file=sys.stderr, flush=True)
