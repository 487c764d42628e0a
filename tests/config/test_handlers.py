"""Pools whose workers are `queen:consume` handlers."""

from queen.supervisor.config.document import to_document
from tests.config.case import LARAVEL_POOL, ConfigCase, example

HANDLERS = {"orders": "App\\Handlers\\Orders", "mail": "Mail"}


def exported(top=None, **changes):
    return example("minimal", {"queues": list(HANDLERS), "handlers": HANDLERS, **changes}, **top or {})


class Handlers(ConfigCase):
    def test_they_are_read_and_printed(self):
        config = self.json(exported())
        self.assertEqual(config.pools["default"].handlers, HANDLERS)
        self.assertEqual(self.json(to_document(config, redact=False)), config)

    def test_what_laravel_guarantees_is_checked(self):
        for document, fault in [
            (exported(queues=["orders"]), 'check ["mail"]'),
            (exported(handlers={}), "a class for each"),
            (exported(handlers=HANDLERS | {"mail": "--env=x"}), "must be a PHP class"),
            (exported(handlers=HANDLERS | {"mail": "\\Mail"}), "no leading backslash"),
            (exported(queues=["-q"], handlers={"-q": "A"}), "begins with a dash"),
            (exported(balance="off"), "serves one queue"),
            (exported({"connections": {"b": {"url": "http://b"}}}, connection="b"), 'must be "queen"'),
            (exported(timeout=65), "raise it to at least 76"),
        ]:
            self.assertFault(fault, self.json, document)

    def test_in_toml_the_queues_and_the_grace_follow(self):
        text = LARAVEL_POOL + "handlers = {b = 'App\\B', a = 'A'}\n"
        config = self.toml(text)
        self.assertEqual((config.pools["jobs"].queues, config.shutdown_grace), (("b", "a"), 85))
        self.assertEqual(self.toml("shutdown_grace = 30\n" + text).pools["jobs"].timeout, 19)
        self.assertFault("keep one", self.toml, text + "command = ['work']")

    def test_an_overlay_may_drop_a_queue_but_add_none_without_a_class(self):
        text = "[laravel]\n[supervisors.default]\nqueues = "
        self.assertEqual(self.toml(text + "'mail'", exported()).pools["default"].handlers, {"mail": "Mail"})
        self.assertFault('check ["new"]', self.toml, text + "'mail,new'", exported())
