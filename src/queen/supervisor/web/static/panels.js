// A queue's facts, and the lists of workers, events, endpoints and masters.
"use strict";

const EVENT_LEVELS = { warn: "warn", error: "bad" };

const cell = (className, ...children) => element("td", className, ...children);
const stateCell = (level, words) => cell("", element("span", "state", mark(level), words));
const aside = (...words) => element("small", "muted", words.filter(Boolean).join(" · "));

function showFacts(facts) {
  byId("facts").hidden = !facts;
  if (!facts) return;
  const { scaling, brake, bottleneck } = facts;
  const tries = facts.failed != null && `${amount(facts.succeeded)} succeeded, ${amount(facts.failed)} failed`;
  const putBack = facts.put_back ? `, ${amount(facts.put_back)} put back` : "";
  const inHand = `${amount(facts.jobs_in_hand)}, up to ${facts.concurrency} in each worker`;
  const exits = Object.entries(facts.exits).map(([cause, number]) => `${amount(number)} ${cause}`);
  const entries = [
    ["Observed", scaling?.observed],
    ["Demand", scaling?.demand && `${scaling.demand} (strategy ${facts.strategy})`],
    ["Limit", scaling && (scaling.limit || "none")],
    ["Brake", brake && `on for ${duration(brake.seconds)}, at about ${amount(brake.tries_per_second)} tries a second`],
    ["Bottleneck", bottleneck && `at ${counted(bottleneck.workers, "worker")}: ${bottleneck.text}`],
    ["Tries so far", tries && tries + putBack + (facts.dead == null ? "" : `; ${counted(facts.dead, "job")} failed for good`)],
    ["Jobs in hand", facts.concurrency > 1 && inHand],
    ["Workers so far", `${amount(facts.starts)} started${exits.length ? `; exits: ${exits.join(", ")}` : ""}`],
    ["Mean runtime", facts.runtime_seconds && duration(facts.runtime_seconds)],
    ["A job pushed now", facts.estimated_wait_seconds && `would start in about ${duration(facts.estimated_wait_seconds)}`],
    ["Release", facts.release],
    ["Last incident", facts.last_incident],
  ];
  setChildren(byId("facts"), entries.filter(([, words]) => words), ([name, words]) =>
    element("div", "", element("dt", "", name), element("dd", "", words)),
  );
}

function doing({ state, job, in_hand, busy_seconds }) {
  const others = in_hand > 1 && `${in_hand} jobs in hand`;
  const time = busy_seconds != null && `for ${duration(busy_seconds)}`;
  const words = !job?.name ? state : state === "busy" ? job.name : `${state}: ${job.name}`;
  return [
    element("span", "state", element("i", `swatch ${state}`), words),
    aside(time, job?.try > 1 && `try ${job.try}`, others, job?.id),
  ];
}

function showWorkers({ workers, worker_count }) {
  setChildren(byId("workers"), workers, (worker) =>
    element(
      "tr",
      "",
      cell("long", `${worker.pid}`, aside(`${worker.supervisor} / ${worker.queue}`, worker.release)),
      cell("long", ...doing(worker)),
      cell("number", duration(worker.age_seconds)),
      cell("number", memory(worker.resident_bytes)),
      cell("number", amount(worker.jobs)),
    ),
  );
  const shown = workers.length < worker_count ? `first ${workers.length} of ` : "";
  setText(byId("worker-count"), shown + amount(worker_count));
  byId("no-workers").hidden = worker_count > 0;
}

function subjectOf(event) {
  const names = [event.pool, event.queue].filter(Boolean).join(" / ") || event.connection;
  return event.queues > 1 ? `${event.queues} queues` : names && names + (event.pid ? ` [${event.pid}]` : "");
}

const namedMark = (level, name) => Object.assign(mark(level), { role: "img", ariaLabel: name });

function showEvents(events) {
  setChildren(byId("events"), events, (event) => {
    const when = element("time", "muted", clock(Date.parse(event.time)));
    when.dateTime = when.title = event.time;
    const subject = element("b", "", subjectOf(event) ? `${subjectOf(event)} ` : "");
    const times = element("span", "muted", event.times > event.queues ? ` (${event.times} times)` : "");
    const words = element("p", "", subject, event.message, times);
    return element("li", "", when, namedMark(EVENT_LEVELS[event.level] ?? "none", event.level), words);
  });
}

function showEndpoints(endpoints) {
  setChildren(byId("endpoints"), endpoints, ({ name, level, words, latency_seconds }) =>
    element("tr", "", cell("", name), stateCell(level, words), cell("number", duration(latency_seconds))),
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
      cell("long", each.hostname ?? UNKNOWN, aside(which, [each.engine, each.engine_version].join(" ").trim())),
      stateCell(level, silent ? "stale" : (each.state ?? UNKNOWN)),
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
