"""The base of tests that touch files or processes."""

import shutil
import tempfile
from pathlib import Path

from twisted.trial.unittest import SynchronousTestCase


class Case(SynchronousTestCase):
    def folder(self):
        """A new private directory whose ancestors pass the trust rules, removed after the test."""
        path = Path(tempfile.mkdtemp(prefix="queen-", dir="/tmp")).resolve()
        self.addCleanup(shutil.rmtree, path, ignore_errors=True)
        return path
