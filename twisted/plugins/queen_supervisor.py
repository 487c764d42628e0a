"""Every run of twistd imports this file, so it only names the real module."""

from twisted.application.service import ServiceMaker

queen = ServiceMaker(
    "Queen supervisor", "queen.supervisor.master.plugin", "Run the workers of a Queen broker.", "queen"
)
