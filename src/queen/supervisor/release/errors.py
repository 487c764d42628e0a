"""The one way in which an installation is refused."""


class InstallError(Exception):
    """Ends queen-install with this message, one line that names the cause, and exit status 1."""
