"""`queen-dev broker` as a process, with the real SDK as its client."""

import asyncio
import contextlib
import http.client
import io
import re
import signal
import subprocess
import sys

from queen import Queen

from tests.support.broker import DevBroker, request
from tests.support.case import Case
from tests.support.gateway import Gateway
from tests.support.programs import BIN, environment
from tests.support.waiting import wait_until


class SdkTests(Case):
    def setUp(self):
        self.broker = DevBroker.start(self)
        for number in signal.SIGINT, signal.SIGTERM:  # the SDK takes them over
            self.addCleanup(signal.signal, number, signal.getsignal(number))

    def drive(self, scenario):
        async def run():
            async with Queen(self.broker.url) as client, asyncio.timeout(30):
                await scenario(client)

        with contextlib.redirect_stdout(io.StringIO()):
            asyncio.run(run())

    def jobs(self, client):
        return client.queue("jobs").group("g").subscription_mode("all")

    async def parked(self, count):
        await asyncio.to_thread(
            wait_until, lambda: self.broker.stats()["parked"]["pop"] == count, "parked pops"
        )

    def test_a_queue_from_creation_to_deletion(self):
        async def scenario(client):
            await client.queue("jobs").config({"retry_limit": 0}).create()
            items = [{"data": {"n": n}, "transactionId": f"t{n}"} for n in (1, 2, 3, 1)]
            pushed = await client.queue("jobs").push(items)
            self.assertEqual([item["status"] for item in pushed], ["queued"] * 3 + ["duplicate"])

            batch = await self.jobs(client).batch(2).pop()
            self.assertEqual([message["data"] for message in batch], [{"n": 1}, {"n": 2}])
            self.assertTrue((await client.renew(batch[0]))["success"])
            depth = await client.admin.get_queue_depth("jobs", "g")
            self.assertEqual([depth[key] for key in ("pending", "processing", "ready")], [3, 2, 1])
            self.assertTrue((await client.ack(batch, True, {"group": "g"}))["success"])
            self.assertFalse((await client.renew(batch[0]))["success"])

            [last] = await self.jobs(client).pop()
            self.assertTrue((await client.ack(last, False, {"group": "g"}))["dlq"])
            self.assertEqual(await self.jobs(client).wait(False).pop(), [])
            self.assertEqual(await client.queue("jobs").group("new").conflation().wait(False).pop(), [])
            read = await client.queue("jobs").fetch("Default")
            self.assertEqual([record["payload"]["n"] for record in read["Default"]["records"]], [1, 2, 3])
            await client.queue("jobs").delete()

        self.drive(scenario)
        self.assertEqual(self.broker.stats()["dead_letters"], 1)
        self.assertEqual(self.broker.request("GET", "/api/v1/resources/queues/jobs/depth")[0], 404)

    def test_concurrent_consumers_get_every_job_once_and_each_partition_in_order(self):
        seen = []

        async def scenario(client):
            async def handle(message):
                seen.append(message["data"])

            consumers = [self.jobs(client).limit(10).each().consume(handle) for _ in range(4)]
            consuming = asyncio.gather(*consumers)
            await self.parked(4)
            self.broker.push("jobs", range(40), partitions=3)
            await consuming

        self.drive(scenario)
        self.assertEqual(sorted(seen, key=lambda n: n % 3), sorted(range(40), key=lambda n: n % 3))
        self.assertEqual(self.broker.depth("jobs", "g")["pending"], 0)

    def test_a_lease_that_runs_out_wakes_a_pop_but_not_an_abandoned_one(self):
        async def scenario(client):
            abandoned = asyncio.create_task(self.jobs(client).pop())
            await self.parked(1)
            abandoned.cancel()
            await self.parked(0)
            self.broker.push("jobs", ["job"])
            self.broker.request("GET", "/api/v1/pop/queue/jobs?consumerGroup=g&leaseSeconds=0.2")
            [message] = await self.jobs(client).pop()
            self.assertEqual((message["data"], message["deliveryAttempt"]), ("job", 2))

        self.drive(scenario)

    def test_a_transaction_sets_a_timer_whose_job_fails_and_is_listed(self):
        async def scenario(client):
            self.broker.push("jobs", ["first"])
            [message] = await self.jobs(client).pop()
            step = client.transaction().ack(message, "completed", {"consumer_group": "g"})
            await step.timer("jobs").key("again").payload("second").after_ms(50).schedule().commit()
            [message] = await self.jobs(client).pop()
            await client.ack(message, "dlq", {"group": "g", "error": "no"})
            [row] = (await client.queue("jobs").dlq("g").get())["messages"]
            self.assertEqual((row["data"], row["errorMessage"]), ("second", "no"))

        self.drive(scenario)

    def test_keys_and_values(self):
        async def scenario(client):
            for key in "p/c", "p/a", "p/b", "other":
                await client.kv.put("ns", key, {"of": key}, ttl_seconds=60)
            self.assertEqual(
                [(await client.kv.delete("ns", "p/b"))["applied"] for _ in range(2)], [True, False]
            )
            rows = await client.kv.list_all("ns", "p/", limit=1)
            self.assertEqual([row["value"] for row in rows], [{"of": "p/a"}, {"of": "p/c"}])
            self.assertNotIn("value", (await client.kv.get_prefix("ns", "p/", keys_only=True))["rows"][0])

        self.drive(scenario)


class CommandTests(Case):
    def start(self, port, *flags):
        process = subprocess.Popen(
            [BIN / "queen-dev", "broker", "--port", port, *flags],
            env=environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(process.__exit__, None, None, None)  # closes the pipes and reaps it
        self.addCleanup(process.kill)
        return process

    def test_it_announces_itself_keeps_its_port_and_ends_cleanly_on_interrupt(self):
        broker = self.start("0")
        url, port = re.search(r"http://127\.0\.0\.1:(\d+)", broker.stdout.readline()).group(0, 1)
        self.assertIn("Not for production", broker.stdout.readline())
        self.assertEqual(request(url, "GET", "/health")[1]["status"], "healthy")

        rival = self.start(port)
        output, errors = rival.communicate(timeout=30)
        self.assertEqual((rival.returncode, output), (1, ""))
        self.assertRegex(errors, rf"\Aqueen-dev: .*:{port}: Address already in use.*\n\Z")

        broker.send_signal(signal.SIGINT)
        self.assertEqual((broker.wait(30), broker.stderr.read()), (0, ""))

    def test_without_its_parser_it_says_in_one_line_what_to_install(self):
        program = (
            "import sys; sys.modules['httptools'] = None; import queen.supervisor.dev.main as m; m.main()"
        )
        for command in "broker", "demo":
            ran = subprocess.run([sys.executable, "-c", program, command], capture_output=True, text=True)
            self.assertEqual(ran.returncode, 1)
            self.assertRegex(ran.stderr, r"\Aqueen-dev: .*pip install httptools\n\Z")

    def test_a_bad_port_is_wrong_usage(self):
        broker = self.start("70000")
        self.assertIn("not a port", broker.communicate(timeout=30)[1])
        self.assertEqual(broker.returncode, 2)

    def test_conditions_come_from_flags_and_can_be_ended(self):
        broker = DevBroker.start(self, memory_percent=95)
        self.assertRaisesRegex(AssertionError, "memory_pressure", broker.push, "q", [1])
        broker.set_conditions(memory_percent=0)
        self.assertEqual(broker.push("q", [1])[0]["status"], "queued")
        refused = self.start("0", "--commit-seconds=-1")
        self.assertRegex(refused.communicate(timeout=30)[1], "--commit-seconds: .* >= 0")
        self.assertEqual(refused.returncode, 2)


class GatewayTests(Case):
    def test_it_refuses_hangs_and_is_restored_on_one_port(self):
        broker = DevBroker.start(self)
        gateway = Gateway.start(self, broker.url)
        connection = http.client.HTTPConnection(gateway.url.removeprefix("http://"), timeout=30)
        self.addCleanup(connection.close)
        connection.request("GET", "/api/v1/pop/queue/q?wait=true")
        wait_until(lambda: broker.stats()["parked"]["pop"], "the pop to park")

        gateway.refuse()
        self.assertRaises(ConnectionError, connection.getresponse)
        self.assertRaises(ConnectionRefusedError, request, gateway.url, "GET", "/health")
        wait_until(lambda: not broker.stats()["parked"]["pop"], "the broker to see the close")

        gateway.hang()
        connection.request("GET", "/health")
        connection.sock.settimeout(0.1)
        self.assertRaises(TimeoutError, connection.getresponse)

        gateway.restore()
        self.assertEqual(request(gateway.url, "GET", "/health")[0], 200)
        self.assertEqual((broker.stats()["requests"]["health"], broker.stop()), (1, 0))
