"""Ends an idle Laravel worker's sleep, through the pipe that its provider waits on."""

from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import Wake
from queen.supervisor.state.worker_files import WorkerFiles


class Wakes(Part):
    actions = (Wake,)

    def __init__(self, files: WorkerFiles) -> None:
        self._files = files

    def on_action(self, wake: Wake) -> None:
        self._files.wake(wake.worker)
