// The chosen window of time: its charts, its kinds of job and what happened in it. It comes from the disk.
"use strict";

const PAST_ANSWER_MILLISECONDS = 30000;
const KIND_LEVELS = { incident: "bad", deploy: "busy", notice: "none" };
const TROUBLES = { failing: "failing", hanging: "hanging", put_back: "only put back" };

// The query that the page shows or waits for, its answer or why there is none, and when to ask again.
let past = {};

// `live` is the master's last five minutes. `zoom` chooses another window.
async function followPast(query, shown, live, zoom) {
  if (past.query !== query) past = { query, due: 0, fault: "Loading…" };
  const mine = Object.assign(past, { live });
  if (performance.now() >= mine.due) {
    mine.due = Infinity;
    showWindow(shown, zoom);
    try {
      mine.answer = await read(`past?${query}`, PAST_ANSWER_MILLISECONDS);
    } catch (error) {
      mine.answer = null;
      mine.fault = error.status === 503 ? error.message : "The history did not arrive.";
    }
    // A longer window costs the master more to read, and changes less.
    mine.due = performance.now() + (mine.answer && shown.seconds > 3600 ? 15000 : 2000);
  }
  if (mine === past) showWindow(shown, zoom);
}

function showWindow({ seconds, until }, zoom) {
  const { answer, live, fault } = past;
  const end = until ?? live.now;
  const words = until ? `${dateAndSeconds((end - seconds) * 1000)} to ${dateAndSeconds(end * 1000)}` : "";
  setText(byId("window-words"), [words, !answer && fault !== "Loading…" && fault].filter(Boolean).join(". "));
  byId("zoom-out").hidden = !until;
  byId("window").hidden = !byId("window-words").textContent;
  byId("past").hidden = !answer?.events.length;
  byId("kinds-part").hidden = !answer?.kinds.length;

  const { times, history } = joined(answer, until ? null : live);
  if (!answer && (until || seconds > 3600)) for (const chart of CHARTS) chart.showNotice(fault);
  else if (until && !times.length) for (const chart of CHARTS) chart.showNotice("Nothing was recorded in this time.");
  else {
    // A short record fills a short window.
    const start = until || seconds > 3600 ? end - seconds : Math.max(end - seconds, Math.min(times[0] ?? end, end - 60));
    for (const chart of CHARTS) chart.show({ times, history, range: [start, end], marks: answer?.marks, until, zoom });
  }
  if (!answer) return;
  showKinds(answer);
  showHappenings(answer, zoom);
}

// The stored points, and then the live ones, so that each legend ends on the present value and not on a peak.
function joined(stored, live) {
  const timesOf = (part) => part?.history.age.map((age) => part.now - age) ?? [];
  const liveTimes = timesOf(live);
  // A stored point stands for the time up to the next.
  const storedTimes = timesOf(stored).filter((time, at, all) => (all[at + 1] ?? time) < (liveTimes[0] ?? Infinity));
  const column = (name) => [...(stored?.history[name].slice(0, storedTimes.length) ?? []), ...(live?.history[name] ?? [])];
  const names = Object.keys((live ?? stored)?.history ?? {});
  return { times: [...storedTimes, ...liveTimes], history: Object.fromEntries(names.map((name) => [name, column(name)])) };
}

function showKinds({ kinds, kind_count, totals }) {
  setText(byId("kind-count"), (kinds.length < kind_count ? `first ${kinds.length} of ` : "") + amount(kind_count));
  const tries = `${amount(totals.succeeded)} done, ${amount(totals.failed)} failed, ${amount(totals.put_back)} put back`;
  setText(byId("kind-totals"), `In this time: ${tries}, ${amount(totals.dead)} dead`);
  const rows = kinds.map((kind) => {
    const key = JSON.stringify([kind.supervisor, kind.queue, kind.name]);
    return [key, (kindRows.get(key) ?? new KindRow(kind)).show(kind)];
  });
  kindRows = new Map(rows);
  arrange(byId("kinds"), rows.map(([, row]) => row.node));
}

// Updated in place, so that an error can be selected and copied while the figures change.
class KindRow {
  constructor({ name }) {
    [this.mark, this.state, this.error, this.when] = [mark("none"), aside(), element("p"), aside()];
    const names = element("span", "names", name || "(no name)", this.state);
    this.cells = Array.from({ length: 6 }, () => cell("number"));
    const head = Object.assign(element("th", "name", element("span", "state", this.mark, names)), { scope: "row" });
    this.node = element("tr", "", head, ...this.cells, cell("note", this.error, this.when));
  }

  show(kind) {
    const { trouble, held, running } = kind;
    const state = [
      `${kind.supervisor} / ${kind.queue}`,
      trouble && `${TROUBLES[trouble.code]} since ${clock(trouble.since * 1000)}`,
      held && "held by the brake",
      running && `${amount(running)} running`,
    ];
    this.mark.dataset.level = trouble ? "bad" : kind.dead ? "warn" : "none";
    setText(this.state, state.filter(Boolean).join(" · "));
    const counts = [kind.succeeded, kind.failed, kind.put_back, kind.dead].map(brief);
    [...counts, duration(kind.runtime_seconds), duration(kind.wait_seconds)].forEach((text, at) => setText(this.cells[at], text));
    this.cells[1].classList.toggle("fault", kind.failed > 0);
    this.cells[3].classList.toggle("fault", kind.dead > 0);
    setText(this.error, kind.error ?? "");
    setText(this.when, kind.error ? dateAndSeconds(kind.error_at * 1000) : "");
    return this;
  }
}

let kindRows = new Map();

function showHappenings({ events, event_count }, zoom) {
  setText(byId("past-count"), (events.length < event_count ? `${events.length} of ` : "") + amount(event_count));
  setChildren(byId("past-events"), events, (event) => {
    const length = event.ended - event.began;
    const lasted = event.ended == null ? "still going on" : length >= 1 && `for ${duration(length)}`;
    const remarks = [subjectOf(event), lasted, event.times > 1 && `${event.times} times`].filter(Boolean);
    const when = element("button", "quiet link", dateAndSeconds(event.began * 1000));
    when.title = "Zoom to it";
    when.addEventListener("click", () => {
      const ended = event.ended ?? past.live.now;
      const margin = Math.max(60, (ended - event.began) / 4);
      zoom(event.began - margin, ended + margin);
      byId("detail").scrollIntoView();
    });
    const lines = [
      element("p", "", element("b", "", event.title), element("span", "muted", ["", ...remarks].join(" · "))),
      ...[event.message, ...event.costs].filter(Boolean).map((line) => element("p", "", line)),
      ...event.commands.map(([why, line]) => element("p", "muted", `${why}: `, element("code", "", line))),
    ];
    const level = event.kind === "incident" && event.routine ? "warn" : KIND_LEVELS[event.kind];
    return element("li", "", when, namedMark(level, event.kind), element("div", "", ...lines));
  });
}
