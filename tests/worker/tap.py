"""An HTTP proxy in front of the broker, which records requests and lets a test answer or delay them."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Tap:
    def __init__(self, case, broker):
        self.verdicts = []
        self.refuse = lambda path, headers: None  # or (status, body)
        self.refuse_body = lambda body: False
        self.before_answer = lambda answer: None
        self.rewrite = lambda body: body
        self.requests = []
        self.most_waiting, waiting = 0, []
        tap = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                tap.requests.append((self.path, self.headers))
                refusal = (507, {}) if tap.refuse_body(body) else tap.refuse(self.path, self.headers)
                waiting.append(waits := "wait=true" in self.path)
                tap.most_waiting = max(tap.most_waiting, sum(waiting))
                status, answer = refusal or broker.request(self.command, self.path, body)
                waiting.remove(waits)
                if self.path == "/api/v1/ack" and not refusal:
                    tap.verdicts.append((body["status"], body["error"]))
                tap.before_answer(answer)
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Type", "application/json")
                    self.end_headers()
                    self.wfile.write(b"" if answer is None else tap.rewrite(json.dumps(answer).encode()))

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *request: None  # A poll may outlive the broker.
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        case.addCleanup(server.server_close)
        case.addCleanup(server.shutdown)

    def count(self, route):
        return sum(route in path for path, _ in self.requests)
