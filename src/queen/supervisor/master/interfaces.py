"""The seam at the `Engine`, for the services that may look and change nothing."""

from zope.interface import Attribute, Interface

from queen.supervisor.config.model import Config


class IView(Interface):
    config: Config = Attribute("The configuration in force")
    state: str = Attribute("running, paused or terminating")
    stalled_seconds: float = Attribute("While ticks fail, the age of the last that did not; otherwise 0")
