"""The policy's actions as the services get them: plain values that name workers and queues."""

from attrs import frozen

from queen.supervisor.policy.launch import Launch


@frozen
class QueueId:
    pool: str
    queue: str


@frozen
class Start:
    worker: int
    launch: Launch
    queue: QueueId


@frozen
class Drain:
    worker: int


@frozen
class Kill:
    worker: int


@frozen
class ReadDepth:
    queue: QueueId
    connection: str
    consumer_group: str
