// The charts of a day or a week, and what happened in it. They come from the disk, so they are asked for seldom.
"use strict";

const PAST_MILLISECONDS = 30000;
const KIND_LEVELS = { incident: "bad", deploy: "busy", notice: "none" };

// The query that the charts show or wait for, and when to ask again.
let past = {};

async function followPast(query) {
  if (past.query === query && performance.now() < past.due) return;
  if (past.query !== query) showPastFault("Loading…");
  const mine = (past = { query, due: Infinity });
  try {
    const answer = await read(`past?${query}`, PAST_MILLISECONDS);
    if (mine === past) showPast(answer, Number(new URLSearchParams(query).get("seconds")));
    mine.due = performance.now() + PAST_MILLISECONDS;
  } catch (error) {
    if (mine === past) showPastFault(error.status === 503 ? error.message : "The history did not arrive.");
    mine.due = performance.now() + ANSWER_MILLISECONDS;
  }
}

function showPresent(detail) {
  past = {};
  byId("past").hidden = true;
  showCharts(detail);
}

function showPastFault(words) {
  byId("past").hidden = true;
  for (const chart of CHARTS) chart.showNotice(words);
}

function showPast(answer, seconds) {
  const { events, event_count } = answer;
  if (!answer.history.age.length) return showPastFault("Nothing has been recorded in this time.");
  showCharts(answer, seconds);
  byId("past").hidden = false;
  const shown = events.length < event_count ? `last ${events.length} of ` : "";
  setText(byId("past-count"), shown + amount(event_count));
  setChildren(byId("past-events"), events, (event) => {
    const length = event.ended - event.began;
    const lasted = event.ended == null ? "still going on" : length >= 1 && duration(length);
    const remarks = [lasted, event.times > 1 && `${event.times} times`];
    return eventItem(event, dateAndClock(event.began * 1000), KIND_LEVELS[event.kind], event.kind, remarks);
  });
}
