"""A TOML file, over the defaults or over Laravel's export, as a Config."""

import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from attrs import asdict, evolve, frozen

from queen.supervisor.config import keys, kinds, model
from queen.supervisor.config.derive import derive_pools, derive_top
from queen.supervisor.config.faults import ConfigError, KeyPath, choices, dotted, shown
from queen.supervisor.config.files import TOKEN_BYTES, read_token, read_trusted
from queen.supervisor.config.locate import toml_state_directory
from queen.supervisor.config.model import DEFAULT_CONNECTION, PACE, Config, Connection, Pool
from queen.supervisor.config.paths import program, written_path
from queen.supervisor.config.reader import Reader
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import Values


@frozen
class TomlFile:
    # What the reader accepted.
    top: Values
    reader: Reader
    source: Source
    environ: Mapping[str, str]
    # What `[laravel]` brought.
    export: Config | None = None
    # The pools that the export says must not be forked, which a default does not override.
    unforked: Collection[str] = ()

    def config(self) -> Config:
        """Defaults stand in for what is refused, so that the remaining rules can still be checked."""
        pools = self._pools()
        connections = self._connections(pools)
        config = Config(
            **self._settings(),
            connections=connections,
            pools=pools,
            event_driven=self._event_driven(connections),
            coordination=self._store("coordination", model.Coordination, connections),
            remote_status=self._store("remote_status", model.RemoteStatus, connections),
            http=self._http(),
            notify=self._notify(),
            secret_parts=frozenset(self.reader.secrets),
        )
        if config.remote_status and not config.remote_status.key:
            mend = 'name this deployment, as in key = "shop-production"'
            self.reader.missing(("remote_status", "key"), mend)
        return derive_top(config, self.top, self.export)

    def _path(self, written: str) -> str:
        return written_path(written, self.source.directory)

    def _settings(self) -> Values:
        settings = {name: self.top[name] for name in keys.SETTINGS if name in self.top}
        settings |= {name: self._path(settings[name]) for name in ("cwd", "artisan") if name in settings}
        if "php_binary" in settings:
            settings["php_binary"] = program(settings["php_binary"], self.source.directory)
        if self.export is None or "state_directory" in settings:
            settings["state_directory"] = toml_state_directory(self.top, self.source, self.environ)
            self.reader.checked(settings["state_directory"], kinds.STATE_DIRECTORY, ("state_directory",))
        if self.export:
            return {name: getattr(self.export, name) for name in keys.SETTINGS} | settings
        return {"cwd": self.source.directory, "artisan": self._artisan()} | settings

    def _pools(self) -> dict[str, Pool]:
        exported = self.export.pools if self.export else {}
        written = self.top.get("supervisors", {})
        pools = {
            name: self._pool(name, written.get(name, {}), exported.get(name))
            for name in sorted({*exported, *written})
        }
        derived = derive_pools(pools, self.top, exported)
        self.reader.faults.warnings += [
            f"{dotted(('supervisors', name, 'timeout'))} is not set, and was cut from {pools[name].timeout} "
            f"to {pool.timeout} to stay below retry_after and shutdown_grace; set it yourself"
            for name, pool in derived.items()
            if pool.timeout < pools[name].timeout
        ]
        return derived

    def _pool(self, name: str, written: Values, exported: Pool | None) -> Pool:
        values: Values = asdict(exported, recurse=False) if exported else {"name": name}
        if exported is None and "consumer_group" not in written:
            self._ask_for_group(name)
        if "processes" in written and written.get("balance", values.get("balance")) != "simple":
            self._warn(name, "processes", 'has no effect without balance = "simple"')
        if not (self.export or "command" in written or os.path.exists(self._artisan())):
            self._warn(
                name, "command", "is not set, so this is a Laravel pool, but there is no artisan to run"
            )
        if "command" in written:
            values |= {"strategy": "wait", "memory": None, "prefork": False}
        if written.get("handlers"):
            values["queues"] = tuple(written["handlers"])
        elif "queues" in written and (handlers := values.get("handlers")):
            values["handlers"] = {queue: handlers[queue] for queue in written["queues"] if queue in handlers}
        if "prefork" in self.top:
            values["prefork"] = self.top["prefork"] and name not in self.unforked
        values |= written
        if values.get("strategy") == "wait":
            values |= {key: None for key in PACE if key not in written}
        if "command" in written:
            values["command"] = (os.path.expanduser(written["command"][0]), *written["command"][1:])
        for variable, value in written.get("env", {}).items():
            if re.search(r"(^|:)~/", value):
                self._warn(name, "env", f"has a ~ in {variable}, which is taken as written; write ${{HOME}}")
        if "backoff" in written:
            values |= {"backoffs": written["backoff"], "backoff": math.ceil(written["backoff"][0])}
        if "cwd" in written:
            values["cwd"] = self._path(written["cwd"])
        if "limits" in written:
            values["limits"] = {queue: model.QueueLimits(**each) for queue, each in written["limits"].items()}
        return Pool(**values)

    def _artisan(self) -> str:
        cwd = self._path(self.top.get("cwd", "."))
        return self._path(self.top["artisan"]) if "artisan" in self.top else written_path("artisan", cwd)

    def _warn(self, pool: str, key: str, words: str) -> None:
        self.reader.faults.warnings.append(f"{dotted(('supervisors', pool, key))} {words}")

    def _ask_for_group(self, pool: str) -> None:
        mend = "name the group that these workers consume as; a wrong guess would run old jobs again"
        if self.export:
            mend += f". If this was meant to be one of Laravel's pools, {choices(pool, self.export.pools)}"
        self.reader.missing(("supervisors", pool, "consumer_group"), mend)

    def _connections(self, pools: Mapping[str, Pool]) -> dict[str, Connection]:
        default = DEFAULT_CONNECTION
        written: dict[str, tuple[KeyPath, Values]] = {
            name: (("connections", name), table) for name, table in self.top.get("connections", {}).items()
        }
        if "queen" in self.top:
            written.setdefault(default, (("queen",), self.top["queen"]))
        connections = dict(self.export.connections) if self.export else {}
        for name, (path, table) in written.items():
            connections[name] = self._connection(table, path, connections.get(name))

        used = {pool.connection for pool in pools.values()}
        for name in ("coordination", "remote_status"):
            if (section := self.top.get(name)) is not None:
                inherited = self.export and getattr(self.export, name)
                used.add(section.get("connection", "" if inherited else default))
        if default in used and default not in connections:
            connections[default] = self._connection({}, ("connections", default), None)
        self.reader.faults.warnings += [
            f"{dotted(path)} is not used; to use it, set connection = {shown(name)} in a pool"
            for name, (path, _) in written.items()
            if name not in used
        ]
        return connections

    def _connection(self, written: Values, path: KeyPath, exported: Connection | None) -> Connection:
        headers = written.get("headers", {})
        overridden = {name.lower() for name in headers}
        if exported:
            headers = {k: v for k, v in exported.headers.items() if k.lower() not in overridden} | headers
        connection = Connection(urls=self._urls(written, path, exported), headers=headers)

        if "bearer_token_file" in written:
            if "bearer_token" in written:
                self.reader.faults.add(
                    f"{dotted(path)}: has both bearer_token and bearer_token_file; keep one"
                )
            file = self._path(written["bearer_token_file"])
            token = self._secret_in(file, (*path, "bearer_token_file"))
            return evolve(connection, bearer_token=token, bearer_token_file=file)
        # A token would take the place of the Authorization header that the file asks for.
        if "bearer_token" in written or "authorization" in overridden:
            return evolve(connection, bearer_token=written.get("bearer_token"))
        if exported:
            return evolve(connection, bearer_token=exported.bearer_token)
        return evolve(connection, bearer_token=self._variable("QUEEN_BEARER_TOKEN", kinds.TOKEN))

    def _urls(self, written: Values, path: KeyPath, exported: Connection | None) -> tuple[str, ...]:
        urls: tuple[str, ...] | None = written.get("urls")
        if not urls and "url" in written:
            urls = self.reader.checked([written["url"]], kinds.Endpoints(), (*path, "url"))
        elif urls == ():
            self.reader.faults.add(f"{dotted((*path, 'urls'))} = []: name an endpoint, or remove the key")
        return (
            urls
            or (exported.urls if exported else None)
            or self._variable("QUEEN_URLS", kinds.Endpoints())
            or self._variable("QUEEN_URL", kinds.Endpoints())
            or (keys.DEFAULT_URL,)
        )

    def _variable(self, name: str, kind: kinds.Kind) -> Any:
        """An environment variable that stands in for a key; None if it is unset, blank or refused."""
        value = self.environ.get(name, "").strip()
        if not value or self.reader.faults.doubts((name,)):
            return None
        return self.reader.checked(value, kind, (name,))

    def _secret_in(self, file: str, path: KeyPath, read: Callable[[str], str] = read_token) -> str | None:
        try:
            return read(file)
        except ConfigError as error:
            for fault in error.faults:
                self.reader.faults.add(f"{dotted(path)} = {shown(file)}: {fault}")
            return None

    def _check_defined(self, name: str, path: KeyPath, connections: Mapping[str, Connection]) -> None:
        if name not in connections and not self.reader.faults.doubts(("connections", name)):
            self.reader.faults.add(
                f"{dotted(path)}: {shown(name)} is not defined in connections; {choices(name, connections)}"
            )

    def _event_driven(self, connections: Mapping[str, Connection]) -> Mapping[str, model.Stripes] | None:
        exported = self.export.event_driven if self.export else None
        if (section := self.top.get("event_driven")) is None:
            return None if "event_driven" in self.top else exported
        stripes = dict(exported or {})
        for name, written in section.get("stripes", {name: {} for name in connections}).items():
            self._check_defined(name, ("event_driven", "stripes"), connections)
            stripes[name] = evolve(stripes.get(name, model.Stripes()), **written)
        return stripes

    def _store(self, name: str, section: type, connections: Mapping[str, Connection]) -> Any:
        """None if it is off."""
        exported = getattr(self.export, name, None)
        if (written := self.top.get(name, {} if exported else None)) is None:
            return None
        if "connection" in written or not exported:
            used = written.get("connection", DEFAULT_CONNECTION)
            self._check_defined(used, (name, "connection"), connections)
            written = written | {"connection": connections.get(used, Connection(urls=()))}
        return evolve(exported, **written) if exported else section(**written)

    def _http(self) -> model.Http | None:
        if (section := self.top.get("http")) is None:
            return None
        files = {key: self._path(section[key]) for key in ("token_file", "read_token_file") if key in section}
        tokens = [token for key, file in files.items() if (token := self._secret_in(file, ("http", key)))]
        if len(set(tokens)) < len(tokens):
            self.reader.faults.add(
                "http.read_token_file holds the same token as token_file, so it would allow everything; "
                "give it a token of its own"
            )
        if "listen" not in section:
            self.reader.missing(("http", "listen"), 'give an address, as in listen = "127.0.0.1:9100"')
            return None
        host, port = section["listen"]
        return model.Http(host=host, port=port, **files)

    def _notify(self) -> model.Notify | None:
        if (section := self.top.get("notify")) is None:
            return None
        if "url_file" not in section:
            if "url" not in section and not self.reader.faults.doubts(("notify", "url_file")):
                self.reader.missing(("notify", "url"), "give the webhook as url, or a url_file that holds it")
            return model.Notify(url=section.get("url", ""))
        if "url" in section:
            self.reader.faults.add("notify: has both url and url_file; keep one")
        file = self._path(section["url_file"])
        url = self._secret_in(file, ("notify", "url_file"), _read_webhook)
        return model.Notify(url=url or "", url_file=file)


def _read_webhook(file: str) -> str:
    text = read_trusted(file, TOKEN_BYTES).decode("utf-8-sig", "surrogateescape")
    try:
        return kinds.WEBHOOK.read(text.strip(), toml=True)
    except ValueError:
        raise ConfigError(file, [f"the file must hold {kinds.WEBHOOK.wants}, and nothing else"]) from None
