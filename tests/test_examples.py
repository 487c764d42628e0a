"""A property test gets the same examples in every process."""

import subprocess
import sys

from twisted.trial.unittest import SynchronousTestCase

from tests.support.programs import ROOT, environment

DRAW = """
import importlib, sys
import tests
from hypothesis import given, strategies as st

for name in sys.argv[1:]:
    importlib.import_module(name)

@given(st.integers(), st.floats(), st.text(), st.binary())
def draw(number, real, text, data):
    print(ascii((number, real, text, data)))

draw()
"""


def examples(hash_seed, *modules):
    variables = environment(PYTHONHASHSEED=hash_seed)
    command = [sys.executable, "-c", DRAW, *modules]
    return subprocess.check_output(command, cwd=ROOT, env=variables, text=True).splitlines()


class ExamplesTests(SynchronousTestCase):
    def test_they_do_not_depend_on_the_modules_that_are_loaded(self):
        alone = examples("1")
        self.assertGreater(len(set(alone)), 50)
        self.assertEqual(examples("2", "queen.supervisor.release.main"), alone)
