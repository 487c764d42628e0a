// The verdict, the totals, and the lists of workers, events, endpoints and masters.
"use strict";

const EVENT_LEVELS = { warn: "warn", error: "bad" };

const cell = (className, ...children) => element("td", className, ...children);
const stateCell = (level, words) => cell("", element("span", "state", mark(level), words));

function showVerdict({ level, title, reasons }) {
  byId("summary").dataset.level = level;
  setText(byId("verdict"), title);
  setChildren(byId("reasons"), reasons, (reason) => element("li", "", reason));

  // A tab in the background shows the verdict too.
  document.title = `${title} · Queen supervisor`;
  const crown = `<path fill="${cssColor(level)}" d="${byId("crown").getAttribute("d")}"/>`;
  const icon = `data:image/svg+xml,${encodeURIComponent(`<svg xmlns="${SVG}" viewBox="0 0 24 24">${crown}</svg>`)}`;
  if (byId("icon").href !== icon) byId("icon").href = icon;
}

function showMaster({ hostname, pid, uptime_seconds, engine_version }) {
  setText(byId("master"), `${hostname} · pid ${pid} · up ${duration(uptime_seconds)} · v${engine_version}`);
}

function showTotals(totals, queues) {
  const across = (unknown) =>
    unknown === queues
      ? "unknown"
      : `in ${unknown ? `${queues - unknown} of ` : ""}${counted(queues, "queue")}`;
  const draining = totals.draining ? `, ${amount(totals.draining)} draining` : "";
  const tiles = [
    ["Pending jobs", amount(totals.depth), across(totals.without_depth)],
    ["Workers", amount(totals.running), `${amount(totals.busy)} busy${draining}`],
    ["Jobs per second", amount(totals.rate), totals.rate == null ? "not reported" : across(totals.without_rate)],
    ["Longest wait", duration(totals.longest_wait), totals.longest_wait == null ? "unknown" : "estimated"],
  ];
  setChildren(byId("totals"), tiles, ([name, value, remark]) =>
    element("div", "", element("dt", "", name), element("dd", "", element("b", "", value), remark)),
  );
}

function showFacts(facts) {
  byId("facts").hidden = !facts;
  if (!facts) return;
  const { scaling } = facts;
  const exits = Object.entries(facts.exits).map(([cause, number]) => `${amount(number)} ${cause}`);
  const entries = [
    ["Observed", scaling?.observed],
    ["Demand", scaling?.demand && `${scaling.demand} (strategy ${facts.strategy})`],
    ["Limit", scaling && (scaling.limit || "none")],
    ["Workers so far", `${amount(facts.starts)} started${exits.length ? `; exits: ${exits.join(", ")}` : ""}`],
    ["Mean runtime", facts.runtime_seconds && duration(facts.runtime_seconds)],
    ["Last incident", facts.last_incident],
  ];
  setChildren(byId("facts"), entries.filter(([, words]) => words), ([name, words]) =>
    element("div", "", element("dt", "", name), element("dd", "", words)),
  );
}

function showWorkers({ workers, worker_count }) {
  const rows = workers.map((worker) => [
    `${worker.pid}`,
    `${worker.supervisor} / ${worker.queue}`,
    worker.state,
    duration(worker.age_seconds),
    memory(worker.resident_bytes),
    amount(worker.jobs),
  ]);
  setChildren(byId("workers"), rows, ([pid, queue, state, age, resident, jobs]) =>
    element(
      "tr",
      "",
      cell("muted", pid),
      cell("cut", queue),
      cell("", element("span", "state", element("i", `swatch ${state}`), state)),
      cell("number", age),
      cell("number", resident),
      cell("number optional", jobs),
    ),
  );
  const shown = workers.length < worker_count ? `first ${workers.length} of ` : "";
  setText(byId("worker-count"), shown + amount(worker_count));
  byId("no-workers").hidden = worker_count > 0;
}

function showEvents(events) {
  setChildren(byId("events"), events, (event) => {
    const names = [event.pool, event.queue].filter(Boolean).join(" / ") || event.connection;
    const subject = names ? [element("b", "", names + (event.pid ? ` [${event.pid}]` : "")), " "] : [];
    const time = element("time", "muted", clock(Date.parse(event.time)));
    time.dateTime = time.title = event.time;
    const level = mark(EVENT_LEVELS[event.level] ?? "none");
    Object.assign(level, { role: "img", ariaLabel: event.level });
    return element("li", "", time, level, element("p", "", ...subject, event.message));
  });
}

function showEndpoints(endpoints) {
  setChildren(byId("endpoints"), endpoints, ({ connection, number, healthy, error, latency_seconds }) =>
    element(
      "tr",
      "",
      cell("", `${connection} #${number}`),
      healthy == null ? stateCell("off", "not asked yet") : stateCell(healthy ? "good" : "bad", error ?? "answered"),
      cell("number", duration(healthy ? latency_seconds : null)),
    ),
  );
}

function showFleet(instances, ownId) {
  byId("fleet-fault").hidden = instances.length > 0;
  setText(byId("fleet-fault"), "No master has published its status yet.");
  setText(byId("fleet-count"), `${instances.filter((each) => each.live).length} live`);
  setChildren(byId("fleet"), instances, (each) => {
    const which = each.instance_id === ownId ? "this one" : each.instance_id.slice(0, 8);
    const silent = !each.live && ["running", "paused"].includes(each.state);
    const level = silent ? "bad" : !each.live ? "off" : each.state === "running" ? "good" : "warn";
    return element(
      "tr",
      "",
      cell("cut", `${each.hostname ?? UNKNOWN} `, element("span", "muted", which)),
      stateCell(level, silent ? "stale" : (each.state ?? UNKNOWN)),
      cell("optional", [each.engine, each.engine_version].filter(Boolean).join(" ")),
      cell("number", `${each.running} / ${each.desired}`),
      cell("number", each.heartbeat_age_seconds == null ? UNKNOWN : `${duration(each.heartbeat_age_seconds)} ago`),
    );
  });
}

function showFleetFault(words) {
  showFleet([], null);
  setText(byId("fleet-count"), "");
  setText(byId("fleet-fault"), words);
}
