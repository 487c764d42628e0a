// Pause, continue and restart: ask first, then show what the master said.
"use strict";

const ACTIONS = {
  pause: {
    verb: "Pause",
    doing: "Pausing",
    consequence: "Workers finish the jobs in hand and stop. None starts until you continue.",
  },
  continue: { verb: "Continue", doing: "Continuing", consequence: "Workers start again and take jobs." },
  restart: {
    verb: "Restart",
    doing: "Restarting",
    consequence: "Each worker is replaced by one on the current code. An old one drains once its successor has booted.",
  },
};
const SUCCESS_MILLISECONDS = 10000;

// `target` names the master's instance too, so that a click cannot reach a master that has replaced it.
function confirmAction(name, target, whenDone) {
  const { verb, doing, consequence } = ACTIONS[name];
  const subject = target.pool == null ? "all pools" : `pool ${target.pool}`;
  setText(byId("question"), `${verb} ${subject}?`);
  setText(byId("consequence"), consequence);
  setText(byId("proceed"), verb);
  byId("proceed").onclick = async () => {
    byId("confirm").close();
    const showOutcome = addOutcome();
    showOutcome("busy", `${doing} ${subject}…`);
    try {
      showOutcome("good", (await command(name, target)).message);
    } catch (error) {
      // A proxy that gives up on a long restart answers with a 5xx, and the restart goes on.
      const lost = `${verb} ${subject}: the master did not answer, so the outcome is unknown.`;
      showOutcome("bad", error.status < 500 ? `${verb} failed: ${error.message}` : lost);
    }
    whenDone();
  };
  byId("confirm").showModal();
}

// Each action has a line of its own, since several may be under way. A failure stays until it is dismissed.
function addOutcome() {
  const [sign, text, dismiss] = [mark("busy"), element("p"), element("button", "quiet link", "Dismiss")];
  const line = byId("outcome").appendChild(element("div", "outcome", sign, text, dismiss));
  dismiss.addEventListener("click", () => line.remove());
  return (level, words) => {
    line.dataset.level = sign.dataset.level = level;
    setText(text, words);
    if (!line.isConnected) byId("outcome").append(line);
    if (level === "good") setTimeout(() => line.remove(), SUCCESS_MILLISECONDS);
  };
}

function showActions(group, { paused, possible }) {
  const focused = group.contains(document.activeElement) && document.activeElement;
  const [pause, resume] = group.children;
  [pause.hidden, resume.hidden] = [paused, !paused];
  for (const button of group.children) button.disabled = !possible;
  if (focused?.hidden) (paused ? resume : pause).focus();
}

byId("cancel").addEventListener("click", () => byId("confirm").close());
