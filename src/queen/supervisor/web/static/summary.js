// The top of the page: the master, its verdict and the totals.
"use strict";

function showVerdict({ level, title, reasons, more = [], notices = [] }) {
  byId("summary").dataset.level = level;
  setText(byId("verdict"), title);
  setChildren(byId("reasons"), reasons, (reason) => element("li", "", reason));
  byId("more").hidden = !more.length;
  setText(byId("more-count"), `and ${more.length} more`);
  setChildren(byId("more-reasons"), more, (reason) => element("li", "", reason));
  setChildren(byId("notices"), notices, (notice) => element("li", "", notice));

  // A tab in the background shows the verdict too.
  document.title = `${title} · Queen supervisor`;
  const crown = `<path fill="${cssColor(level)}" d="${byId("crown").getAttribute("d")}"/>`;
  const icon = `data:image/svg+xml,${encodeURIComponent(`<svg xmlns="${SVG}" viewBox="0 0 24 24">${crown}</svg>`)}`;
  if (byId("icon").href !== icon) byId("icon").href = icon;
}

function showMaster({ hostname, pid, uptime_seconds, engine_version, releases }, mayAct) {
  const facts = [hostname, `pid ${pid}`, `up ${duration(uptime_seconds)}`, `v${engine_version}`];
  if (releases.length) facts.push(`release ${releases.join(", ")}`);
  setText(byId("master"), [...facts, ...(mayAct ? [] : ["read-only"])].join(" · "));
}

function showTotals(totals, queues, state) {
  const { depth, without_depth, running, busy, draining, succeeded, failed, without_outcomes, wait, wait_of } = totals;
  const letters = totals.dead_letters;
  const across = (some) => `${some < queues ? `${some} of ` : ""}${counted(queues, "queue")}`;
  const unreported = without_outcomes ? `; unknown in ${counted(without_outcomes, "queue")}` : "";
  const outcomes = succeeded == null ? "not reported" : `a second${unreported}`;
  const unread = state === "paused" ? "not read while paused" : `unknown in ${across(without_depth)}`;
  const doing = [busy != null && `${amount(busy)} busy`, draining && `${amount(draining)} draining`];
  const tiles = [
    ["Pending jobs", amount(depth), depth == null ? unread : `in ${across(queues)}`],
    ["Workers", amount(running), doing.filter(Boolean).join(", ") || "running"],
    ["Succeeded", amount(succeeded), outcomes],
    ["Failed", amount(failed), outcomes, failed ? "fault" : ""],
    ["Longest wait", duration(wait), wait == null ? "unknown" : wait ? `in ${wait_of}` : "no job is waiting"],
    ["Dead letters", amount(letters), letters == null ? "unknown" : letters ? "wait for a retry" : "none", letters ? "fault" : ""],
  ];
  setChildren(byId("totals"), tiles, ([name, value, remark, className]) =>
    element("div", "", element("dt", "", name), element("dd", "", element("b", className, value), remark)),
  );
}
