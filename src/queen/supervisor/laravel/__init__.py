"""The service provider through which Laravel's workers report to the master."""

from importlib.resources import files


def provider_source() -> str:
    """The PHP file that users copy into their application."""
    return files(__name__).joinpath("QueenSupervisorReports.php").read_text(encoding="utf-8")


def retry_script() -> str:
    """For `php -r`, which takes no opening tag."""
    return files(__name__).joinpath("retry.php").read_text(encoding="utf-8").removeprefix("<?php")
