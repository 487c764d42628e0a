"""The manual's examples, for the tests that run them as they are written."""

import re
import shlex
import subprocess

from tests.support.programs import ROOT, environment

BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")


def example(page, language, words):
    """The page's one block in that language that has those words."""
    blocks = BLOCK.findall((ROOT / page).read_text())
    [found] = [text for kind, text in blocks if kind == language and words in text]
    return found


def commands(page, words):
    """The arguments of each line of a shell example."""
    return [shlex.split(line, comments=True) for line in example(page, "sh", words).splitlines()]


def output_of(command, folder, **variables):
    """Run a command that must succeed."""
    done = subprocess.run(
        command, cwd=folder, env=environment(**variables), capture_output=True, text=True, timeout=60
    )
    if done.returncode:
        raise AssertionError(f"{command} exited with {done.returncode}: {done.stdout}{done.stderr}")
    return done.stdout
