"""The HTTP server's address."""

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.config.listen import format_listen, parse_listen


class Listen(SynchronousTestCase):
    def test_addresses(self):
        for text, address in [
            ("127.0.0.1:0", ("127.0.0.1", 0)),
            ("localhost:65535", ("localhost", 65535)),
            ("[::]:80", ("::", 80)),
        ]:
            self.assertEqual((parse_listen(text), format_listen(*address)), (address, text))

    def test_refusals(self):
        for text, words in [
            ("9100", "HOST:PORT"),
            (":9100", "HOST:PORT"),
            ("[::1]", "HOST:PORT"),
            ("a:65536", "0 to 65535"),
            ("a:-1", "0 to 65535"),
            ("::1:80", "IPv6 in brackets"),
            ("http://a:80", "no scheme"),
            ("[a]:80", "IPv6 address"),
        ]:
            self.assertIn(words, str(self.assertRaises(ValueError, parse_listen, text)))
