// Requests to the master. The token lives in this tab's storage, and travels only in a header.
"use strict";

const ANSWER_MILLISECONDS = 4000;

// The master answered, and said no.
class Refusal extends Error {
  constructor(status, words) {
    super(words);
    this.status = status;
  }
}

// A browser may be set to forbid storage. The token then lasts until the page is reloaded.
function stored(storage, key, value) {
  try {
    if (value !== undefined) window[storage].setItem(key, value);
    return window[storage].getItem(key);
  } catch {
    return value ?? null;
  }
}

let token = stored("sessionStorage", "token");

function keepToken(given) {
  token = stored("sessionStorage", "token", given.trim());
}

// Addresses are relative, so that the page works under any prefix of a proxy.
async function ask(path, options = {}) {
  // A header holds bytes, one to a character.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token ?? ""));
  const headers = token ? { Authorization: `Bearer ${bytes}` } : {};
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response.json();
}

const read = (path, milliseconds = ANSWER_MILLISECONDS) =>
  ask(path, { signal: AbortSignal.timeout(milliseconds) });

const command = (name, target) => ask(name, { method: "POST", body: JSON.stringify(target) });
