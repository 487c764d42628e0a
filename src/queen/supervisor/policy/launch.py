"""How a pool's worker is started. Two equal launches are interchangeable, so a reload keeps their workers."""

import json
from collections.abc import Mapping, Sequence
from typing import Literal

from attrs import evolve, field, frozen

from queen.supervisor.config.model import Config, Pool

CONSUME_POLL_MILLISECONDS = 10_000


@frozen(kw_only=True)
class Launch:
    argv: tuple[str, ...]
    cwd: str
    release: str | None
    # Changes to the master's environment; None removes a variable.
    env: Mapping[str, str | None] = field(repr=False)
    laravel: bool
    # Artisan's command, if it is Laravel's.
    artisan_command: str | None
    nice: int | None
    telemetry: bool
    tagged: bool
    fork_server: "ForkServerLaunch | None"

    @property
    def fork_arguments(self) -> tuple[str, ...]:
        """What a fork server is sent in place of the whole command line."""
        return self.argv[3:] if self.laravel else self.argv[1:]

    def with_limit(self, key: Literal["max_jobs", "max_time", "rest"], value: int) -> "Launch":
        """For one worker."""
        if not self.laravel:
            return evolve(self, env={**self.env, f"QUEEN_WORKER_{key.upper()}": str(value)})
        flag = f"--{key.replace('_', '-')}="
        return evolve(
            self, argv=tuple(f"{flag}{value}" if word.startswith(flag) else word for word in self.argv)
        )


@frozen(kw_only=True)
class ForkServerLaunch:
    """Pools with an equal value share one fork server."""

    argv: tuple[str, ...]
    cwd: str
    env: tuple[tuple[str, str], ...] = field(repr=False)
    laravel: bool
    # Forked workers write to their server's output, so a tagged pool needs a server of its own.
    tagged_pool: str | None


def launch_of(config: Config, pool: Pool, queues: Sequence[str]) -> Launch:
    served = ",".join(queues)
    if pool.command is None:
        argv, env = (
            (_consume_argv if pool.handlers else _laravel_argv)(config, pool, served),
            _laravel_env(pool),
        )
        server_argv: tuple[str, ...] = (config.php_binary, config.artisan, "queen:fork-server")
    else:
        argv, env = _substituted(pool.command, served), _command_env(config, pool, served)
        server_argv = _substituted(pool.command, pool.queues[0])
    cwd, tagged = pool.cwd or config.cwd, pool.output == "tagged"
    server = ForkServerLaunch(
        argv=server_argv,
        cwd=cwd,
        env=tuple(sorted(pool.env.items())),
        laravel=pool.command is None,
        tagged_pool=pool.name if tagged else None,
    )
    return Launch(
        argv=argv,
        cwd=cwd,
        release=pool.release,
        env={**env, **pool.env},
        laravel=pool.command is None,
        artisan_command=argv[2] if pool.command is None else None,
        nice=pool.nice,
        telemetry=uses_telemetry(pool),
        tagged=tagged,
        fork_server=server if pool.prefork else None,
    )


def uses_telemetry(pool: Pool) -> bool:
    """For runtimes, as upstream does; and in any Laravel pool for failures, should it lack the provider."""
    return (pool.command is None and not pool.handlers) or (
        pool.strategy != "size" and pool.balance != "simple"
    )


def _substituted(command: tuple[str, ...], queue: str) -> tuple[str, ...]:
    return tuple(word.replace("{queue}", queue) for word in command)


def _laravel_argv(config: Config, pool: Pool, queue: str) -> tuple[str, ...]:
    return (
        config.php_binary,
        config.artisan,
        "queue:work",
        pool.connection,
        f"--queue={queue}",
        f"--sleep={pool.sleep}",
        f"--timeout={pool.timeout}",
        f"--tries={pool.tries}",
        f"--memory={pool.memory}",
        f"--backoff={pool.backoff}",
        f"--max-jobs={pool.max_jobs}",
        f"--max-time={pool.max_time}",
        f"--rest={pool.rest}",
        *(["--force"] if pool.force else []),
        *(["--quiet"] if pool.quiet else []),
    )


def _consume_argv(config: Config, pool: Pool, queue: str) -> tuple[str, ...]:
    assert pool.handlers is not None
    return (
        *(config.php_binary, config.artisan, "queen:consume", queue, pool.handlers.get(queue, "")),
        *(f"--group={pool.consumer_group}", "--auto-ack", "--subscription-mode=all"),
        *(f"--lease={pool.retry_after}", f"--timeout={CONSUME_POLL_MILLISECONDS}"),
        *(["--quiet"] if pool.quiet else []),
    )


def _laravel_env(pool: Pool) -> dict[str, str | None]:
    return {
        "QUEEN_LARAVEL_CONNECTION": pool.connection,
        "QUEEN_LARAVEL_CONSUMER_GROUP": pool.consumer_group,
        "QUEEN_LARAVEL_SUPERVISOR": pool.name,
        "QUEEN_LARAVEL_RETRY_AFTER": str(pool.retry_after),
        # A worker that serves several queues must not block on the first.
        "QUEEN_LARAVEL_BLOCK_FOR": "0" if pool.balance == "off" else None,
    }


def _command_env(config: Config, pool: Pool, queue: str) -> dict[str, str | None]:
    connection = config.connections[pool.connection]
    limits = ("timeout", "retry_after", "tries", "backoff", "rest", "max_jobs", "max_time", "concurrency")
    return {
        "PWD": pool.cwd or config.cwd,
        "QUEEN_QUEUE": queue,
        "QUEEN_CONSUMER_GROUP": pool.consumer_group,
        "QUEEN_POOL": pool.name,
        "QUEEN_CONNECTION": pool.connection,
        "QUEEN_URLS": ",".join(connection.urls),
        "QUEEN_HEADERS": json.dumps(dict(connection.headers), sort_keys=True),
        "QUEEN_BEARER_TOKEN": None if connection.bearer_token_file else connection.bearer_token,
        "QUEEN_BEARER_TOKEN_FILE": connection.bearer_token_file,
        "QUEEN_WORKER_BACKOFFS": None
        if pool.backoffs is None
        else ",".join(f"{each:g}" for each in pool.backoffs),
        "QUEEN_WORKER_MEMORY": None if pool.memory is None else str(pool.memory),
        **{f"QUEEN_WORKER_{key.upper()}": str(getattr(pool, key)) for key in limits},
    }
