"""Who shares the process, so that a job which may kill it can have it alone."""

from threading import get_ident


class Company:
    """Each call speaks for the calling thread.

    There is no lock: a thread adds itself before it looks for a claim, and claims before it counts.
    """

    def __init__(self) -> None:
        # The threads that have a job, or are asking for one.
        self.members: set[int] = set()
        self._claim: dict[None, int] = {}

    def join(self) -> bool:
        """False while another thread claims the process."""
        me = get_ident()
        self.members.add(me)
        if self._claim.get(None, me) != me:
            self.members.discard(me)
        return me in self.members

    def leave(self) -> None:
        self.members.discard(get_ident())

    def claim(self) -> bool:
        """Let nobody else join, unless another was first. It outlasts `leave`."""
        return self._claim.setdefault(None, get_ident()) == get_ident()

    def give_up_claim(self) -> None:
        if self._claim and self._claim.get(None) == get_ident():
            self._claim.clear()

    @property
    def is_alone(self) -> bool:
        return len(self.members) == 1
