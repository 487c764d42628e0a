"""Unpack Laravel 13 from Debian's unstable suite, and a PHP for it from conda-forge, into one folder.

Nothing is installed on the machine. `make test-laravel13` runs this, and then the tests with the folder's
`bin` first on PATH.
"""

import getpass
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.laravel import VERSION_SCRIPT

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
DEBIAN_LIBRARY = "/usr/share/php"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def debian_mirror():
    """Wherever this machine's apt gets Debian itself."""
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        sys.exit("apt knows no mirror of Debian: on a Debian machine, run apt-get update first")
    return mirrors[0]


def download_packages(folder):
    """Laravel and the PHP libraries that it needs, by an apt that keeps all of its state in `folder`."""
    for part in ("lists/partial", "archives/partial", "empty"):
        (folder / part).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {debian_mirror()} unstable main\n")
    settings = {
        "Dir::State": folder,
        "Dir::State::status": folder / "status",
        "Dir::Cache": folder,
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": folder / "empty",
        "Acquire::Languages": "none",
        "APT::Sandbox::User": getpass.getuser(),  # apt's own user may not be able to reach the folder
        "APT::Install-Recommends": "false",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update", "--error-on=any")
    plan = [line.split() for line in run(*apt, "install", "--simulate", "php-laravel-framework").splitlines()]
    libraries = [words[1] for words in plan if words[0] == "Inst" and words[1].startswith("php-")]
    run(*apt, "download", *libraries, cwd=folder / "archives")
    return sorted((folder / "archives").glob("php-*_all.deb"))


def unpack(packages, root):
    """Returns the folder for PHP's include_path."""
    for package in packages:
        run("dpkg", "--extract", package, root)
    library = root / DEBIAN_LIBRARY.lstrip("/")
    # Debian's autoloaders name each other by absolute path, which would lead to the machine's own Laravel.
    for loader in library.rglob("*autoload*.php"):
        loader.write_text(loader.read_text().replace(DEBIAN_LIBRARY, str(library)))
    library.with_name("config").mkdir(exist_ok=True)  # Laravel looks here for its default configuration
    return library


def main(folder):
    for program in ("apt-get", "dpkg", "micromamba"):
        if not shutil.which(program):
            sys.exit(f"{program} is missing: Laravel 13 is fetched with apt, and its PHP with micromamba")
    shutil.rmtree(folder, ignore_errors=True)
    library = unpack(download_packages(folder / "apt"), folder / "debian")
    shutil.rmtree(folder / "apt")
    places = ["--root-prefix", folder / "mamba", "--prefix", folder / "php"]
    run("micromamba", "create", "--yes", "--quiet", *places, "--channel", "conda-forge", "php>=8.4")
    # Workers are started by the binary's real path, so the setting has to be in PHP's own file.
    (folder / "php" / "lib" / "php.ini").write_text(f'include_path = "{library}"\ndisplay_errors = stderr\n')
    (folder / "bin").mkdir()
    php = folder / "bin" / "php"
    php.symlink_to(folder / "php" / "bin" / "php")
    version = run(php, "-r", VERSION_SCRIPT)
    if not version.startswith("13."):
        php.unlink()
        sys.exit(f"Debian's unstable suite has moved on to Laravel {version}")
    print(f"Laravel {version} is in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
