// What the reader has chosen, and the loop that keeps the page fresh.
"use strict";

const POLL_MILLISECONDS = 1000;
const HIDDEN_POLL_MILLISECONDS = 10000;
const FLEET_MILLISECONDS = 5000;
const FLEET_ANSWER_MILLISECONDS = 60000;
const HOUR = 3600;
const SHORTEST_WINDOW = 30;
const LONGEST_WINDOW = 14 * 86400;
const DARK = matchMedia("(prefers-color-scheme: dark)");

// `until` is the end of the window of time, in Unix seconds, or null for now.
const view = { overview: null, heardAt: null, reachable: true, pool: null, queue: null, seconds: HOUR, until: null };
let round = 0;
let nextPoll;
let fleetDue = 0;

// The fragment holds the chosen queue and window and, for a moment, the token.
function readFragment() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (fragment.has("token")) offerToken(fragment.get("token"));
  const whole = (name, most) => {
    const value = Number(fragment.get(name));
    return Number.isInteger(value) && value > 0 && value <= most ? value : null;
  };
  const [seconds, until] = [whole("seconds", LONGEST_WINDOW) ?? HOUR, whole("until", 1e10)];
  change({ pool: fragment.get("pool"), queue: fragment.get("queue"), seconds, until }, "replaceState");
}

// Each choice is a step that the browser's Back undoes.
function change(choices, how = "pushState") {
  Object.assign(view, choices);
  const fragment = new URLSearchParams(view.pool == null ? {} : { pool: view.pool, queue: view.queue });
  if (view.seconds !== HOUR) fragment.set("seconds", view.seconds);
  if (view.until) fragment.set("until", view.until);
  const address = `${fragment}` ? `#${fragment}` : "";
  if (address !== location.hash) history[how](null, "", address || location.pathname);
  poll();
}

function zoom(from, to) {
  const until = Math.ceil(Math.min(to, past.live.now));
  change({ until, seconds: Math.min(LONGEST_WINDOW, Math.max(SHORTEST_WINDOW, Math.ceil(until - from))) });
}

function chosenLane({ queues }) {
  if (queues.length === 1) return queues[0];
  return queues.find((lane) => lane.supervisor === view.pool && lane.queue === view.queue);
}

function choose(lane) {
  const again = lane.supervisor === view.pool && lane.queue === view.queue;
  change(again ? { pool: null, queue: null } : { pool: lane.supervisor, queue: lane.queue });
  if (!again) byId("detail").querySelector("figure").scrollIntoView({ block: "nearest" });
}

async function poll() {
  clearTimeout(nextPoll);
  const mine = ++round;
  try {
    const overview = await read("overview");
    const lane = chosenLane(overview);
    const names = lane && { pool: lane.supervisor, queue: lane.queue };
    const detail = await read(`detail?${new URLSearchParams(names)}`);
    if (mine !== round) return;
    Object.assign(view, { overview, heardAt: Date.now(), reachable: true });
    showAll(overview, lane, detail);
    const { seconds, until } = view;
    followPast(`${new URLSearchParams({ seconds, until: until ?? 0, ...names })}`, { seconds, until }, detail, zoom);
    if (overview.fleet && performance.now() >= fleetDue) pollFleet();
  } catch (error) {
    if (mine !== round) return;
    // A proxy has statuses of its own for a token that it finds too long.
    if (error.status === 401 || (tokenIsNew && error.status < 500)) {
      return showSignIn(token ? "The master does not accept that token." : "");
    }
    if (tokenIsNew) showSignIn("The master does not answer. This page keeps trying.");
    // A 404 is a queue that a reload removed between the two requests.
    else if (error.status !== 404 || !view.overview) showUnreachable(error);
  }
  nextPoll = setTimeout(poll, document.hidden ? HIDDEN_POLL_MILLISECONDS : POLL_MILLISECONDS);
}

// Apart from the rest, because it waits for the broker.
async function pollFleet() {
  fleetDue = Infinity;
  try {
    showFleet((await read("fleet", FLEET_ANSWER_MILLISECONDS)).instances, view.overview.master.instance_id);
  } catch (error) {
    showFleetFault(error instanceof Refusal ? error.message : "The master did not list the fleet.");
  }
  fleetDue = performance.now() + FLEET_MILLISECONDS;
}

function showAll(overview, lane, detail) {
  showMain();
  showMaster(overview.master, overview.may_act);
  showVerdict(overview.verdict);
  showTotals(overview.totals, overview.queues.length, overview.master.state);
  showTable();
  showEndpoints(overview.endpoints);
  byId("fleet-card").hidden = !overview.fleet;

  setText(byId("detail-title"), lane ? `${lane.supervisor} / ${lane.queue}` : "All queues");
  byId("show-all").hidden = !lane || overview.queues.length === 1;
  for (const button of byId("spans").children) {
    button.ariaPressed = !view.until && Number(button.dataset.seconds) === view.seconds;
  }
  showFacts(detail.facts);
  showWorkers(detail);
  showEvents(detail.events);
}

function showMain() {
  const { overview, reachable } = view;
  byId("sign-in").hidden = true;
  byId("main").hidden = false;
  byId("main").classList.toggle("stale", !reachable);
  byId("main").classList.toggle("unheard", !overview);
  byId("master-actions").hidden = byId("share").hidden = !overview?.may_act;
  byId("session").hidden = !token;
  if (!overview) return;
  const { state } = overview.master;
  const possible = reachable && ["running", "paused"].includes(state);
  const lane = chosenLane(overview);
  const paused = state === "paused";
  const idle = paused || overview.queues.every((each) => each.pool_paused);
  const rollback = Boolean(overview.previous_release) && !idle;
  showActions(byId("master-actions"), { pause: !paused, continue: paused, restart: !idle, rollback }, possible);
  const works = !paused && !lane?.pool_paused;
  const held = lane?.pool_paused || (works && lane?.braked);
  showActions(byId("pool-actions"), { pause: works, continue: held, restart: works }, possible);
  byId("pool-actions").hidden = !lane || !overview.may_act;
}

function showTable() {
  const lane = chosenLane(view.overview);
  showQueues(view.overview.queues, lane && keyOf(lane), choose);
}

function showUnreachable(error) {
  view.reachable = false;
  showMain();
  const cause =
    error instanceof Refusal
      ? `The server, or a proxy before it, answered HTTP ${error.status}`
      : error.name === "TimeoutError"
        ? `No answer within ${duration(ANSWER_MILLISECONDS / 1000)}: the master may be frozen`
        : "No connection: the master may have stopped";
  const shown = view.heardAt ? `This page shows how things stood at ${clock(view.heardAt)}, and` : "This page";
  showVerdict({ level: "bad", title: "Master unreachable", reasons: [cause, `${shown} keeps trying`] });
}

function showSignIn(fault) {
  const wasShown = !byId("sign-in").hidden;
  byId("main").hidden = byId("master-actions").hidden = byId("session").hidden = true;
  byId("sign-in").hidden = false;
  document.title = "Sign in · Queen supervisor";
  setText(byId("master"), "");
  setText(byId("sign-in-fault"), fault);
  if (!wasShown) byId("token").focus();
}

function applyTheme(theme) {
  document.documentElement.dataset.theme = theme ?? (DARK.matches ? "dark" : "light");
  for (const chart of CHARTS) chart.recolor();
}

function onButton(id, handle) {
  for (const button of byId(id).children) button.addEventListener("click", () => handle(button.dataset));
}

function act(action, pool) {
  confirmAction(action, { pool, instance: view.overview.master.instance_id }, poll);
}

onButton("master-actions", ({ action }) => act(action, null));
onButton("pool-actions", ({ action }) => act(action, chosenLane(view.overview).supervisor));
onButton("spans", ({ seconds }) => change({ seconds: Number(seconds), until: null }));
byId("zoom-out").addEventListener("click", () => zoom(view.until - 2.5 * view.seconds, view.until + 1.5 * view.seconds));
byId("sign-out").addEventListener("click", () => {
  forgetToken();
  location.reload();
});
byId("show-all").addEventListener("click", () => change({ pool: null, queue: null }));
byId("filter").addEventListener("input", showTable);
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  offerToken(byId("token").value);
  byId("token").value = "";
  poll();
});
byId("theme").addEventListener("click", () => {
  const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  applyTheme(stored("localStorage", "theme", other));
});
DARK.addEventListener("change", () => applyTheme(stored("localStorage", "theme")));
document.addEventListener("visibilitychange", () => document.hidden || poll());
window.addEventListener("popstate", readFragment);

applyTheme(stored("localStorage", "theme"));
readFragment();
