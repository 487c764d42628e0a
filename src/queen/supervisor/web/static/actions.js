// Pause, continue and restart: ask first, then show what the master said.
"use strict";

const ACTIONS = {
  pause: {
    verb: "Pause",
    doing: "Pausing",
    consequence: "Workers are told to stop, and have shutdown_grace to finish their jobs. None starts until you continue.",
  },
  continue: { verb: "Continue", doing: "Continuing", consequence: "Workers start again and take jobs." },
  restart: {
    verb: "Restart",
    doing: "Restarting",
    consequence: "Each worker is replaced by one on the current code. An old one drains once its successor has booted.",
  },
};
const SUCCESS_MILLISECONDS = 10000;

let outcomeTimer;

// `target` names the master's instance too, so that a click cannot reach a master that has replaced it.
function confirmAction(name, target, whenDone) {
  const { verb, doing, consequence } = ACTIONS[name];
  const subject = target.pool == null ? "all pools" : `pool ${target.pool}`;
  setText(byId("question"), `${verb} ${subject}?`);
  setText(byId("consequence"), consequence);
  setText(byId("proceed"), verb);
  byId("proceed").onclick = async () => {
    byId("confirm").close();
    showOutcome("busy", `${doing} ${subject}…`);
    try {
      showOutcome("good", (await command(name, target)).message);
    } catch (error) {
      const lost = "The master did not answer, so the outcome is unknown.";
      showOutcome("bad", error instanceof Refusal ? `${verb} failed: ${error.message}` : lost);
    }
    whenDone();
  };
  byId("confirm").showModal();
}

// A failure stays until it is dismissed.
function showOutcome(level, words) {
  clearTimeout(outcomeTimer);
  byId("outcome").dataset.level = level;
  byId("outcome").hidden = false;
  setText(byId("outcome-text"), words);
  if (level === "good") outcomeTimer = setTimeout(() => (byId("outcome").hidden = true), SUCCESS_MILLISECONDS);
}

function showActions(group, { paused, possible }) {
  const focused = group.contains(document.activeElement) && document.activeElement;
  const [pause, resume] = group.children;
  [pause.hidden, resume.hidden] = [paused, !paused];
  for (const button of group.children) button.disabled = !possible;
  if (focused?.hidden) (paused ? resume : pause).focus();
}

byId("cancel").addEventListener("click", () => byId("confirm").close());
byId("dismiss").addEventListener("click", () => (byId("outcome").hidden = true));
