"""What to tell someone who meets another user's files."""

import os


def belongs_to_another(owner: int) -> str:
    """It never advises chown, which would take the files from a master that is using them."""
    # Probes import this module, and seldom come here.
    import pwd
    from shlex import quote

    try:
        name = pwd.getpwuid(owner).pw_name
    except KeyError:
        name = f"#{owner}"
    return (
        f"belongs to user {name.lstrip('#')}, and this is user {os.geteuid()}; "
        f"run this command as its owner, with sudo -u {quote(name)}"
    )
