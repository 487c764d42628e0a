"""What a person or a monitor would see of a master, once a second."""

import contextlib
import http.client
import json
import time
from typing import NamedTuple
from urllib.parse import urlsplit

from bench.shop.mix import kinds_named_in


class Sight(NamedTuple):
    at: float
    # Whether the capacity probe passed, which is the strictest, and whether the page's verdict was good.
    probe: bool
    page: bool
    # The status's troubles by code, and the kinds that it says are in trouble.
    codes: list[str]
    kinds: list[str]
    workers: int


def look(state):
    """None while no master answers."""
    try:
        address = urlsplit(json.loads((state / "http.json").read_bytes())["url"]).netloc
        token = (state / "http.token").read_text().strip()
        with contextlib.closing(http.client.HTTPConnection(address, timeout=5)) as connection:

            def get(path):
                connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
                response = connection.getresponse()
                return response.status, response.read()

            probe = get("/readyz?capacity")[0] == http.HTTPStatus.OK
            page = json.loads(get("/api/overview")[1])["verdict"]["level"] == "good"
            lanes = json.loads(get("/api/status")[1])["pool_status"]
    except (OSError, ValueError, http.client.HTTPException):
        return None
    troubles = [trouble for lane in lanes for trouble in lane["troubles"]]
    names = [each.get("kind") or each["text"] for each in troubles if each["code"].startswith("jobs_")]
    names += [kind["name"] for lane in lanes for kind in lane.get("kinds", []) if kind.get("trouble")]
    codes, kinds = {each["code"] for each in troubles}, kinds_named_in(" ".join(names))
    return Sight(
        time.time(), probe, page, sorted(codes), sorted(kinds), sum(lane["running"] for lane in lanes)
    )
