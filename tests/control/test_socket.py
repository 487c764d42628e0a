"""The control socket and the file beside it, on a real master."""

import contextlib
import json
import os
import socket
import time

from hypothesis import given
from hypothesis import strategies as st

from queen.supervisor.control.client import decode_box, encode_box
from queen.supervisor.control.server import MOST_CONNECTIONS
from queen.supervisor.state import control_file
from queen.supervisor.state.directory import StateDirectory
from tests.support.master import MasterCase, fixed, pool
from tests.support.programs import require_linux, require_root


class SocketTests(MasterCase):
    def connect(self, master):
        client = socket.socket(socket.AF_UNIX)
        self.addCleanup(client.close)
        client.settimeout(30)
        client.connect(str(master.state / "control.sock"))
        return client

    def reply(self, client, content):
        with contextlib.suppress(ConnectionError):
            client.sendall(content)
            return client.recv(4096)
        return b""

    def test_garbage_oversized_and_half_sent_requests_are_dropped(self):
        master = self.start({"jobs": fixed()})
        pause = encode_box({"_ask": "1", "_command": "Pause"})
        half_sent = self.connect(master)
        half_sent.sendall(pause[:-3])
        oversized = encode_box({f"key{number}": "x" * 4000 for number in range(5)})[:-2] + pause
        for content in (b"GET / HTTP/1.1\r\n\r\n", oversized, encode_box({"_answer": "1"})):
            self.assertEqual(self.reply(self.connect(master), content), b"")
        for fields in ({"_command": "Scale", "pool": "jobs", "minimum": "many"}, {"_command": "Unknown"}):
            self.assertIn(
                b"_error", decode_box(self.reply(self.connect(master), encode_box({"_ask": "1", **fields})))
            )
        self.assertEqual(half_sent.recv(1), b"")
        master.until_logged("dropped a control request", 5)
        self.assertEqual(master.status()["state"], "running")

    def test_idle_clients_cannot_lock_the_operator_out(self):
        master = self.start({"jobs": fixed()})
        for _ in range(MOST_CONNECTIONS + 20):
            master.until(lambda: self.connects(master), "a connection")
        master.do("pause")

    def connects(self, master):
        with contextlib.suppress(BlockingIOError):
            return self.connect(master)

    def test_another_user_is_refused_even_if_it_reaches_the_socket(self):
        require_linux("a peer's credentials")
        require_root("acting as another user")
        master = self.start({"jobs": fixed()})
        door = self.folder()
        door.chmod(0o755)
        os.link(master.state / "control.sock", door / "socket")
        self.assertEqual((door / "socket").stat().st_mode & 0o777, 0o600)
        (door / "socket").chmod(0o666)
        with socket.socket(socket.AF_UNIX) as client:
            os.seteuid(12345)
            try:
                client.connect(str(door / "socket"))
            finally:
                os.seteuid(0)
            self.assertEqual(self.reply(client, encode_box({"_ask": "1", "_command": "Pause"})), b"")
        master.until_logged("it comes from another user")
        self.assertEqual(master.status()["state"], "running")

    def test_a_long_path_and_an_answer_past_amp_s_limit(self):
        require_linux("a socket path of over 100 bytes")
        queues = [f"queue-{number}" for number in range(256)]
        self.configure({"jobs": pool(queues=queues, min_processes=0)}, state_directory="s" * 150)
        master = self.launch(state=self.here / ("s" * 150)).until_started()
        self.assertEqual([each["queue"] for each in json.loads(master.do("explain", "--json"))], queues)

    def test_commands_are_fenced_to_an_instance(self):
        master = self.start({"jobs": fixed()})
        refused = master.ctl("terminate", "--instance", "other")
        self.assertEqual((refused.returncode, master.status()["state"]), (1, "running"))
        master.do("pause", "--instance", master.status()["instance_id"])
        self.assertEqual(master.status()["state"], "paused")

    def test_the_file_route_works_beside_the_socket_and_drops_what_is_malformed(self):
        master = self.start({"jobs": fixed()})
        directory = StateDirectory(str(master.state))
        self.addCleanup(os.close, directory.fd)
        directory.write("control.json", b'{"command": "termin')
        master.until_logged("dropped a control request: it is not a JSON object")
        for command, state in (("pause", "paused"), ("continue", "running"), ("terminate", "stopped")):
            control_file.send(directory, command, None, time.time())
            master.until(lambda state=state: master.status()["state"] == state, state)
        self.assertEqual(master.exit_status(), 0)

    @given(st.dictionaries(st.text(min_size=1), st.text()), st.data())
    def test_a_box_is_whole_only_at_its_last_byte(self, fields, data):
        box = encode_box(fields)
        self.assertEqual(decode_box(box), {key.encode(): value.encode() for key, value in fields.items()})
        self.assertIsNone(decode_box(box[: data.draw(st.integers(0, len(box) - 1))]))
