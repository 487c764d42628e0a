"""The rules that the master and its workers share."""

import json

from hyperlink import URL
from hypothesis import given, settings
from hypothesis import strategies as st

from queen.supervisor import access
from queen.supervisor.config import kinds
from queen.supervisor.worker.settings import parse
from tests.support.case import Case

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
URLS = st.lists(st.sampled_from([*"ab1ü_.-:/@,%?[] ", "[::1]", ":80", "xn--"]), max_size=6).map(
    lambda parts: "http://" + "".join(parts)
)


def accepted(kind, value):
    try:
        return kind.read(value, False) == value
    except ValueError:
        return False


def worker_with(**variables):
    return parse(["a:b", "--queue=q", "--group=g"], variables)


class AgreementTests(Case):
    @seeded
    @given(URLS)
    def test_an_endpoint_of_the_masters_serves_its_client_and_the_worker(self, url):
        if accepted(kinds.ENDPOINT, url):
            self.assertTrue(URL.from_text(access.in_ascii(url)).host)
            self.assertEqual(worker_with(QUEEN_URLS=f"{url},https://z").urls, (url.rstrip(","), "https://z"))

    @seeded
    @given(st.text(min_size=1))
    def test_the_worker_takes_every_header_and_token_that_the_master_does(self, text):
        if accepted(kinds.HEADER_VALUE, text):
            self.assertEqual(worker_with(QUEEN_HEADERS=json.dumps({"X": text})).headers, {"X": text})
        if accepted(kinds.TOKEN, text):
            self.assertEqual(worker_with(QUEEN_BEARER_TOKEN=text).bearer_token, text.strip())


class RuleTests(Case):
    def test_failover_starts_with_the_endpoint_that_answered(self):
        self.assertEqual(access.failover_order(["a", "b", "c"], "b"), ["b", "a", "c"])

    def test_a_token_wins_over_a_login_and_that_over_a_header(self):
        sent = [
            access.request_headers(url, token, {"Authorization": " Own "})[b"authorization"]
            for url, token in [("http://a:b@c", "t"), ("http://a:b@c", None), ("http://c", None)]
        ]
        self.assertEqual(sent, [b"Bearer t", b"Basic YTpi", b"Own"])

    def test_secrets_are_removed_in_each_form_that_they_travel_in(self):
        headers = {"X-City": "Zürich", "X-Auth": "Key s3cret", "X-Version": "1"}
        text = r"1 t0ken Zürich Z\u00fcrich s3cret p@ssword p%40ssword bWU6cEBzc3dvcmQ="
        clean = access.without_secrets(text, "t0ken", headers, ["http://me:p%40ssword@a"])
        self.assertEqual(clean, "1" + " [redacted]" * 7)
