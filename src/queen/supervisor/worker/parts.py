"""What the threads of one worker share."""

from queen.supervisor.worker.broker.client import Broker
from queen.supervisor.worker.reporting.files import LeasesFile
from queen.supervisor.worker.reporting.report import Report
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.keeper import Keeper
from queen.supervisor.worker.settling.ledger import Ledger
from queen.supervisor.worker.stop import Stop
from queen.supervisor.worker.taking.company import Company
from queen.supervisor.worker.taking.pace import Pace


class Parts:
    def __init__(self, settings: Settings, stop: Stop) -> None:
        self.settings, self.stop = settings, stop
        self.broker = Broker(settings)
        self.company = Company()
        self.keeper = Keeper(LeasesFile(settings))
        self.ledger = Ledger(settings, self.broker)
        self.pace = Pace(settings.pace_file)
        self.report = Report(settings, self.keeper)
