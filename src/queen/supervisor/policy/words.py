"""What an operator is told."""


class Refused(Exception):
    """A command that cannot be carried out; nothing has changed."""


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
