// Pause, continue, restart and roll back: ask first, then show what the master said.
"use strict";

const ACTIONS = {
  pause: {
    verb: "Pause",
    doing: "Pausing",
    consequence: "Workers finish the jobs in hand and stop. None starts until you continue.",
  },
  continue: { verb: "Continue", doing: "Continuing", consequence: "Workers take jobs again, also those that the brake holds." },
  restart: {
    verb: "Restart",
    doing: "Restarting",
    consequence: "Each worker is replaced by one on the current code. An old one drains once its successor has booted.",
  },
  rollback: {
    verb: "Roll back",
    doing: "Rolling back",
    consequence: "Workers return to the release before the last deploy. Your web servers, the link and the database do not.",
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

// `offered` names the actions that would do something now.
function showActions(group, offered, possible) {
  const focused = group.contains(document.activeElement) && document.activeElement;
  for (const button of group.children) {
    button.hidden = !offered[button.dataset.action];
    button.disabled = !possible;
  }
  if (focused?.hidden) [...group.children].find((button) => !button.hidden)?.focus();
}

// The link is shown, since a page that is served over plain HTTP may not write to the clipboard.
async function shareLink() {
  const showOutcome = addOutcome();
  try {
    const fragment = new URLSearchParams(location.hash.slice(1));
    fragment.set("token", (await command("share", {})).token);
    showOutcome("off", `Whoever has this link can look, and not act: ${location.origin}${location.pathname}#${fragment}`);
  } catch {
    showOutcome("bad", "The master gave no link.");
  }
}

byId("share").addEventListener("click", shareLink);
byId("cancel").addEventListener("click", () => byId("confirm").close());
