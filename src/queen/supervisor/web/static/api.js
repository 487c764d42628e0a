// Requests to the master. The token lives in this tab's storage, and travels only in a header.
"use strict";

const ANSWER_MILLISECONDS = 4000;
// The master takes a request of 16 KiB.
const LONGEST_TOKEN_BYTES = 15000;

// The master, or a proxy before it, answered and said no.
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
// A new token is stored only once the master has taken it, so a reload always gets rid of a bad one.
let tokenIsNew = false;

function forgetToken() {
  token = stored("sessionStorage", "token", "");
}

// People also paste the whole link, or the whole header.
function offerToken(given) {
  const [, fragment] = given.trim().match(/^\S*\/#(\S*)$/) ?? [];
  token = new URLSearchParams(fragment).get("token") ?? given.trim().replace(/^(authorization: *)?bearer +/i, "");
  tokenIsNew = true;
}

// Addresses are relative, so that the page works under any prefix of a proxy.
async function ask(path, options = {}) {
  const sent = token;
  const bytes = new TextEncoder().encode(sent ?? "");
  // Sending such a token would fail as a lost connection does.
  if (bytes.length > LONGEST_TOKEN_BYTES || bytes.some((byte) => byte <= 32)) throw new Refusal(401, "not a token");
  // A header holds bytes, one to a character.
  const headers = sent ? { Authorization: `Bearer ${String.fromCharCode(...bytes)}` } : {};
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  if (tokenIsNew && token === sent) {
    stored("sessionStorage", "token", token);
    tokenIsNew = false;
  }
  return response.json();
}

const read = (path, milliseconds = ANSWER_MILLISECONDS) =>
  ask(path, { signal: AbortSignal.timeout(milliseconds) });

const command = (name, target) => ask(name, { method: "POST", body: JSON.stringify(target) });
