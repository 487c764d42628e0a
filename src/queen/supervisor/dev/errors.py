"""Requests that the development broker turns down."""


class Refusal(Exception):
    """An HTTP status and the JSON body that the real broker sends with it."""

    def __init__(self, status: int, error: str, **fields: object) -> None:
        super().__init__(error)
        self.status = status
        self.body = {"error": error, **fields}
