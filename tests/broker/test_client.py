"""Requests and failover, against endpoints that misbehave."""

import gzip
import os
import socket

import certifi
from twisted.internet import reactor
from twisted.internet.defer import CancelledError
from twisted.internet.task import Clock, deferLater
from twisted.trial.unittest import TestCase

from queen.supervisor.broker import client
from queen.supervisor.broker.client import Broker, BrokerError
from queen.supervisor.broker.depth import BODY_BYTES, depth_request
from queen.supervisor.broker.http import Answer
from queen.supervisor.config.model import Connection
from tests.support.case import Case
from tests.support.endpoint import Endpoint, Stall, answer, depth_of
from tests.support.https import Authority
from tests.support.programs import require_linux

HALF = b'HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{"pending":'


class ClientTests(TestCase):
    timeout = 30
    folder = Case.folder

    def serving(self, *replies):
        return [Endpoint.start(self, lambda request, reply=reply: reply) for reply in replies]

    def client(self, endpoints, timeout=20, **settings):
        urls = tuple(getattr(each, "url", each) for each in endpoints)
        return Broker(reactor, Connection(urls=urls, **settings), timeout)

    async def depth(self, broker, queue="orders"):
        """The pending count, or the words of the failure."""
        try:
            return (await broker.ask(depth_request(queue, "shop"))).depth.pending
        except BrokerError as error:
            return str(error)
        finally:
            await deferLater(reactor, 0.01)

    async def test_every_kind_of_failure_moves_on_and_the_one_that_answered_is_preferred(self):
        broken = self.serving(answer(500, {}), b"", b"garbage\r\n\r\n", HALF, answer(200, b"<html>"))
        broker = self.client([*broken, *self.serving(depth_of(3))])
        self.assertEqual([await self.depth(broker), await self.depth(broker)], [3, 3])
        self.assertEqual([len(each.requests) for each in broken], [1] * 5)

    async def test_when_all_fail_each_cause_is_given(self):
        [gone, forbidden] = self.serving(b"", answer(403, {}))
        gone.stop()
        self.assertEqual(
            await self.depth(self.client([gone, forbidden])),
            "endpoint 1: connection refused; endpoint 2: HTTP 403, the token may not do this",
        )

    async def test_a_body_that_stalls_times_out_and_its_connection_is_closed(self):
        [endpoint] = self.serving(Stall(HALF))
        self.assertEqual(await self.depth(self.client([endpoint], 0.3)), "no answer in 0.3 s")
        while endpoint.stalled:
            await deferLater(reactor, 0.01)

    async def test_the_next_endpoint_is_asked_while_one_is_silent(self):
        self.assertEqual(await self.depth(self.client(self.serving(Stall(), depth_of(2)), 600)), 2)

    async def test_a_body_past_the_cap_is_refused(self):
        endless = Stall(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(BODY_BYTES + 1))
        self.assertEqual(
            await self.depth(self.client(self.serving(endless))), "an answer of more than 16 MiB"
        )

    async def test_headers_without_end_are_refused(self):
        endless = Stall(b"HTTP/1.1 200 OK\r\n" + b"x-more: 1\r\n" * 20_000)
        self.assertIn("connection closed", await self.depth(self.client(self.serving(endless), 600)))

    async def test_cookies_and_compression_are_not_taken(self):
        packed = answer(200, gzip.compress(b'{"pending": 1}'), content_encoding="gzip", set_cookie="a=b")
        [endpoint] = self.serving(packed)
        broker = self.client([endpoint])
        for _ in range(2):
            self.assertEqual(await self.depth(broker), "the answer holds no valid pending count")
        self.assertEqual({"cookie", "accept-encoding"} & endpoint.requests[1].headers.keys(), set())

    async def test_an_endpoint_that_is_mended_is_noticed_while_another_serves(self):
        self.patch(client, "RECHECK_SECONDS", 0)
        first, second = self.serving(answer(500, {}), depth_of(2))
        broker = self.client([first, second])
        await self.depth(broker)
        first.respond = lambda request: depth_of(1)
        self.assertEqual(await self.depth(broker), 2)
        while not broker.endpoints[0].healthy:
            await deferLater(reactor, 0.01)
        self.assertEqual(await self.depth(broker), 2)

    async def test_certifi_is_trusted_too_unless_the_environment_names_the_authorities(self):
        authority = Authority(self.folder())
        endpoint = Endpoint.start(self, lambda _: depth_of(4), tls=authority.server_context("localhost"))
        url = endpoint.url.replace("127.0.0.1", "localhost")
        self.patch(certifi, "where", lambda: str(authority.path))
        self.patch(os, "environ", {})
        self.assertEqual(await self.depth(self.client([url])), 4)
        os.environ["SSL_CERT_DIR"] = str(self.folder())
        self.assertIn("TLS failed", await self.depth(self.client([url])))

    async def test_a_request_that_is_called_off_closes_every_connection(self):
        self.patch(client, "HEDGE_SECONDS", 0)
        endpoints = self.serving(Stall(), Stall())
        asked = self.client(endpoints, 600).ask(depth_request("orders", "shop"))
        while not all(each.stalled for each in endpoints):
            await deferLater(reactor, 0.01)
        asked.cancel()
        await self.assertFailure(asked, CancelledError)
        while any(each.stalled for each in endpoints):
            await deferLater(reactor, 0.01)

    async def test_a_redirect_is_not_followed(self):
        [target] = self.serving(depth_of(1))
        broker = self.client(self.serving(answer(302, b"", location=target.url)))
        self.assertEqual(
            (await self.depth(broker), target.requests), ("HTTP 302, redirects are not followed", [])
        )

    async def test_retry_after_is_honoured_for_that_queue_alone(self):
        [endpoint] = self.serving(answer(429, {}, retry_after=60))
        broker = self.client([endpoint])
        await self.depth(broker)
        endpoint.respond = lambda request: depth_of(1)
        self.assertEqual(
            [await self.depth(broker), await self.depth(broker, "other")], ["HTTP 429, rate limited", 1]
        )
        self.assertEqual(len(endpoint.requests), 2)

    async def test_the_broker_s_code_is_shown_if_it_is_a_plain_word_and_no_secret(self):
        shown = {
            "no_leader": "HTTP 503 (no_leader)",
            "memory_pressure": "HTTP 503, the broker is short of memory (memory_pressure)",
            **dict.fromkeys(("x" * 41, "a\n", "<b>{x}", "bad_hunter2", 7), "HTTP 503"),
        }
        for code, words in shown.items():
            broker = self.client(self.serving(answer(503, {"code": code})), bearer_token="hunter2")
            self.assertEqual(await self.depth(broker), words)

    def test_a_strained_broker_is_asked_less_and_less_until_it_answers(self):
        clock, asked = Clock(), []
        broker = Broker(clock, Connection(urls=("http://queen.test",)), 5)

        async def exchange(*_):
            asked.append(clock.seconds())
            if asked[-1] == 41:
                return Answer(200, b'{"pending": 0}')
            return Answer(503, b'{"code": "memory_pressure"}', retry_after=1)

        broker.endpoints[0].channel.exchange = exchange
        for second in range(45):
            broker.ask(depth_request("orders", "shop", rows=second)).addErrback(lambda f: f.trap(BrokerError))
            clock.advance(1)
        self.assertEqual(asked, [0, 2, 5, 10, 19, 30, 41, 42, 44])

    async def test_a_rotated_token_file_is_read_again(self):
        token = self.folder() / "token"
        token.write_text("new\n")
        endpoint = Endpoint.start(
            self,
            lambda request: (
                depth_of(1) if request.headers["authorization"] == "Bearer new" else answer(401, {})
            ),
        )
        broker = self.client([endpoint], bearer_token="old", bearer_token_file=str(token))
        self.assertEqual(
            [await self.depth(broker), await self.depth(broker)], ["HTTP 401, check the bearer token", 1]
        )

    async def test_a_name_that_moves_is_resolved_again(self):
        require_linux("a second loopback address")
        [old] = self.serving(depth_of(1))
        Endpoint.start(self, lambda request: depth_of(2), address=("127.0.0.2", old.port))
        addresses = ["127.0.0.1"]

        def resolve(name, port, *rest):
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (addresses[-1], port))]

        self.patch(reactor.nameResolver, "_getaddrinfo", resolve)
        broker = self.client([f"http://queen.test:{old.port}"])
        self.assertEqual(await self.depth(broker), 1)
        old.stop()
        addresses.append("127.0.0.2")
        self.assertEqual(await self.depth(broker), 2)
