"""What a deploy tool does."""


def point(link, release):
    """Move the link in one step."""
    link.with_name("next").symlink_to(release)
    link.with_name("next").replace(link)
