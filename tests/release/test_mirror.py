"""--base-url, against a local HTTPS server with its own CA."""

import io
import socket

from queen.supervisor.release import mirror
from queen.supervisor.release.progress import with_progress
from tests.release.case import InstallerCase
from tests.release.https import HttpsServer


class Mirror(InstallerCase):
    def setUp(self):
        super().setUp()
        self.served = self.release()
        self.server = HttpsServer(self, self.served.folder)

    def download(self, url):
        return self.installer("--path", self.path, "--base-url", url, SSL_CERT_FILE=str(self.server.ca_file))

    def assertDownloadRefused(self, cause, url=None, *arguments):
        arguments = ["--base-url", url or self.server.url, *arguments]
        result = self.assertRefused(arguments, cause, SSL_CERT_FILE=str(self.server.ca_file))
        self.assertNotIn("secret", result.stderr)
        self.assertFalse(self.served.ran.exists())

    def listener(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(listener.close)
        listener.setblocking(False)
        return listener, f"127.0.0.1:{listener.getsockname()[1]}"

    def test_it_installs_and_shows_progress(self):
        result = self.download(self.server.url + "/")
        self.assertEqual(self.launched(), "new")
        self.assertEqual(self.server.requests, ["/manifest.json", "/release.tar.gz"])
        self.assertIn("downloading release.tar.gz: 100%", result.stderr)

    def test_https_redirects_are_followed(self):
        self.server.redirects["/v1/manifest.json"] = "/manifest.json"
        self.server.redirects["/v1/release.tar.gz"] = self.server.url + "/release.tar.gz?signature=1"
        self.download(self.server.url + "/v1")
        self.assertEqual(self.launched(), "new")

    def test_other_urls_are_never_opened(self):
        listener, address = self.listener()
        for url in (f"http://{address}", address, self.served.folder.as_uri(), f"https://{address}x"):
            self.assertDownloadRefused("https:// URL", url)
        self.assertDownloadRefused("password", f"https://user:secret@{address}")
        self.assertDownloadRefused("query", f"https://{address}/?token=secret")
        self.assertRaises(BlockingIOError, listener.accept)

    def test_other_redirects_are_never_followed(self):
        listener, address = self.listener()
        for path in ("/manifest.json", "/release.tar.gz"):
            for url in (f"http://{address}/?secret", f"ftp://{address}/", self.served.archive.as_uri()):
                self.server.redirects = {path: url}
                self.assertDownloadRefused("redirect")
        self.assertRaises(BlockingIOError, listener.accept)

    def test_a_redirect_loop(self):
        self.server.redirects["/manifest.json"] = "/manifest.json"
        self.assertDownloadRefused("loops")

    def test_a_certificate_from_another_ca(self):
        self.assertDownloadRefused("certificate is not trusted", HttpsServer(self, self.served.folder).url)

    def test_a_certificate_for_another_name(self):
        self.server = HttpsServer(self, self.served.folder, certified_name="mirror.test")
        self.assertDownloadRefused("mismatch")

    def test_a_wrong_pin_stops_before_the_archive(self):
        self.assertDownloadRefused("--manifest-sha256", self.server.url, "--manifest-sha256", "0" * 64)
        self.assertEqual(self.server.requests, ["/manifest.json"])

    def test_a_tampered_archive(self):
        content = self.served.archive.read_bytes()
        for changed, cause in [(content[::-1], "SHA-256"), (content[:99], "size"), (content * 999, "size")]:
            self.served.archive.write_bytes(changed)
            self.assertDownloadRefused(f"archive's {cause}")

    def test_a_missing_file(self):
        self.assertDownloadRefused("HTTP 404", self.server.url + "/secret")

    def test_broken_answers(self):
        for answer in (b"secret\r\n", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nff\r\ncut"):
            self.server.raw["/release.tar.gz"] = answer
            self.assertDownloadRefused("not valid HTTP")

    def test_a_silent_server(self):
        self.patch(mirror, "SILENCE_SECONDS", 0.1)
        self.assertDownloadRefused("no answer", f"https://{self.listener()[1]}")


class Progress(InstallerCase):
    def shown(self, terminal):
        output = io.StringIO()
        output.isatty = lambda: terminal
        self.assertEqual(len(list(with_progress([b"x"] * 1000, "a", 1000, output))), 1000)
        return output.getvalue().count("\r"), output.getvalue().count("\n")

    def test_a_terminal_gets_one_line_and_a_log_gets_five(self):
        self.assertEqual((self.shown(terminal=True), self.shown(terminal=False)), ((101, 1), (0, 5)))
