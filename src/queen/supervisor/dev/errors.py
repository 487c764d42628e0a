"""Requests that the development broker turns down."""


class Refusal(Exception):
    """An HTTP status and the JSON body that the real broker sends with it."""

    def __init__(self, status: int, error: str, **fields: str) -> None:
        super().__init__(error)
        self.status = status
        self.body = {"error": error, **fields}


def bad_request(error: str) -> Refusal:
    return Refusal(400, error, code="bad_request")


def queue_not_found() -> Refusal:
    # Clients tell this 404 from the others by its having no code.
    return Refusal(404, "Queue not found")
