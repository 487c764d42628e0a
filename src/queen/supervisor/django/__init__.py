"""A backend for `django.tasks`. An application imports only these names; `worker` is for queen-worker."""

from queen.supervisor.django.backend import Backend, in_partition
from queen.supervisor.django.producer import EnqueueError

__all__ = ["Backend", "EnqueueError", "in_partition"]
