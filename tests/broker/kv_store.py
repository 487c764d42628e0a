"""The development broker's key/value store in this process, standing where a `Broker` would."""

import json

import msgspec
from twisted.internet.defer import Deferred, succeed
from twisted.internet.task import Clock

from queen.supervisor.broker.client import BrokerError
from queen.supervisor.broker.http import Answer, Unanswered
from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.keyvalue import Call, KeyValues


class Store:
    def __init__(self):
        self.clock = self.reactor = Clock()
        # The operations of each call that was asked for.
        self.calls = []
        # The status with which every call is refused, if any.
        self.refusal = None
        # While this is a list, calls wait in it until they are fired.
        self.held = None
        self._values = KeyValues()

    def ask(self, request):
        self.calls.append(json.loads(request.body)["operations"])
        if self.held is None:
            return succeed(request).addCallback(self._answer)
        self.held.append(Deferred().addCallback(lambda _: self._answer(request)))
        return self.held[-1]

    def apply(self, *operations):
        call = msgspec.convert({"operations": operations}, Call)
        return self._values.apply(call, self.clock.seconds())

    def keys(self, prefix="", namespace="queen-supervisor"):
        [result] = self.apply({"op": "getPrefix", "ns": namespace, "prefix": prefix, "limit": 1000})
        return [row["key"] for row in result["rows"]]

    def _answer(self, request):
        try:
            if self.refusal:
                raise Refusal(self.refusal, "refused")
            results = self.apply(*json.loads(request.body)["operations"])
            answer = Answer(200, json.dumps({"results": results}).encode())
        except Refusal as refusal:
            answer = Answer(refusal.status, b"{}")
        try:
            return request.parse(answer)
        except Unanswered as cause:
            raise BrokerError({0: cause}) from None
