// The table of queues. Rows are updated in place, so the focus stays and 256 of them stay quick.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
const LEVEL_WORDS = { good: "healthy", busy: "scaling up", warn: "degraded", bad: "failing", off: "not taking jobs" };
const FILTER_FROM_QUEUES = 7;
// A longer reason would make a tall, narrow column.
const LONGEST_INLINE_NOTE = 110;
const FIGURES = ["depth", "workers", "succeeded", "failed", "wait", "dead"];

const keyOf = (lane) => JSON.stringify([lane.supervisor, lane.queue]);

class QueueRow {
  constructor(lane, choose) {
    this.mark = mark(lane.level);
    this.mark.role = "img";
    const names = element("span", "names", element("span", "muted", `${lane.supervisor} / `), lane.queue);
    this.button = element("button", "", this.mark, names);
    const name = element("th", "name", this.button);
    name.scope = "row";

    const trend = document.createElementNS(SVG, "svg");
    trend.setAttribute("viewBox", "0 -2 100 24");
    trend.setAttribute("preserveAspectRatio", "none");
    this.shade = trend.appendChild(document.createElementNS(SVG, "polygon"));
    this.trend = trend.appendChild(document.createElementNS(SVG, "polyline"));
    this.parts = ["busy", "idle", "draining"].map((part) => element("i", part));
    this.bar = element("span", "bar", ...this.parts);
    this.bar.role = "img";
    for (const cell of FIGURES) this[cell] = element("td", `number ${cell}`);
    this.note = element("p");
    this.node = element("tr", "", name, this.depth, element("td", "trend", trend), this.workers);
    this.node.append(element("td", "load", this.bar), this.succeeded, this.failed);
    this.node.append(this.wait, this.dead, element("td", "note", this.note));
    this.node.addEventListener("click", () => choose(lane));
  }

  show(lane, chosen) {
    const shown = JSON.stringify([lane, chosen]);
    if (shown === this.shown) return;
    this.shown = shown;
    this.node.dataset.level = this.mark.dataset.level = lane.level;
    this.mark.ariaLabel = LEVEL_WORDS[lane.level];
    this.node.classList.toggle("chosen", chosen);
    this.button.ariaPressed = chosen;
    setText(this.depth, brief(lane.depth));
    setText(this.workers, `${lane.running} / ${lane.desired}${lane.draining ? `\n${lane.draining} draining` : ""}`);
    setText(this.succeeded, brief(lane.succeeded));
    setText(this.failed, brief(lane.failed));
    this.failed.classList.toggle("fault", lane.failed > 0);
    this.succeeded.title = this.failed.title = lane.failed == null ? "No worker has reported how its jobs ended" : "";
    setText(this.wait, duration(lane.oldest_wait_seconds));
    setText(this.dead, brief(lane.dead_letters));
    this.dead.classList.toggle("fault", lane.dead_letters > 0);
    setText(this.note, lane.note);
    this.node.classList.toggle("wordy", lane.note.length > LONGEST_INLINE_NOTE);
    const points = trendPoints(lane.trend);
    this.trend.setAttribute("points", points);
    this.shade.setAttribute("points", points && `0,20 ${points} 100,20`);

    const counts = [lane.busy ?? 0, lane.running - (lane.busy ?? lane.running), lane.draining];
    const whole = Math.max(1, Math.max(lane.running, lane.desired) + lane.draining);
    this.parts.forEach((part, index) => (part.style.width = `${(100 * counts[index]) / whole}%`));
    const running = lane.busy == null ? `${lane.running} running` : `${counts[0]} busy, ${counts[1]} idle`;
    this.bar.title = `${running}, ${lane.draining} draining`;
  }
}

// The depths since the last unknown one.
function trendPoints(trend) {
  const depths = trend.slice(trend.lastIndexOf(null) + 1);
  if (depths.length < 2) return "";
  // With a lower floor, one job coming and going would look like a storm.
  const peak = Math.max(20, ...depths);
  const point = (depth, index) => [(100 * index) / (depths.length - 1), 20 - (20 * depth) / peak];
  return depths.map((depth, index) => point(depth, index).map((each) => each.toFixed(1))).join(" ");
}

let queueRows = new Map();

function showQueues(lanes, chosenKey, choose) {
  queueRows = new Map(lanes.map((lane) => [keyOf(lane), queueRows.get(keyOf(lane)) ?? new QueueRow(lane, choose)]));
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const matching = lanes.filter((lane) =>
    words.every((word) => `${lane.supervisor}/${lane.queue}`.toLowerCase().includes(word)),
  );
  const rows = matching.map((lane) => queueRows.get(keyOf(lane)));
  rows.forEach((row, index) => row.show(matching[index], keyOf(matching[index]) === chosenKey));

  const focused = rows.find((row) => row.button === document.activeElement);
  arrange(byId("queues"), rows.map((row) => row.node));
  focused?.button.focus({ preventScroll: true });
  // The table is one stop for Tab; the arrow keys move within it.
  const stop = focused ?? rows.find((row) => row === queueRows.get(chosenKey)) ?? rows[0];
  for (const row of rows) row.button.tabIndex = row === stop ? 0 : -1;

  const filtered = matching.length < lanes.length;
  setText(byId("queue-count"), filtered ? `${matching.length} of ${lanes.length}` : `${lanes.length}`);
  byId("filter").hidden = lanes.length < FILTER_FROM_QUEUES && !byId("filter").value;
  byId("no-queues").hidden = matching.length > 0;
}

byId("queues").addEventListener("keydown", (event) => {
  const row = event.target.closest("tr");
  const next = {
    ArrowDown: row.nextElementSibling,
    ArrowUp: row.previousElementSibling,
    Home: row.parentElement.firstElementChild,
    End: row.parentElement.lastElementChild,
  }[event.key];
  if (!next) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  next.querySelector("button").tabIndex = 0;
  next.querySelector("button").focus();
});
