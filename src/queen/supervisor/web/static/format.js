// Numbers and times in words. What is unknown shows as a dash, never as 0.
"use strict";

const UNKNOWN = "–";
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

function amount(value) {
  if (value == null) return UNKNOWN;
  return (value >= 1e6 ? COMPACT : value >= 100 ? WHOLE : TENTHS).format(value);
}

// For a narrow column.
const brief = (value) => (value >= 1e5 ? COMPACT.format(value) : amount(value));

function duration(seconds) {
  if (seconds == null) return UNKNOWN;
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * length) return `${amount(Math.floor(seconds / length))} ${unit}`;
  }
  if (seconds > 0 && seconds < 0.9995) return `${(seconds < 0.01 ? TENTHS : WHOLE).format(seconds * 1000)} ms`;
  return `${(seconds < 10 ? TENTHS : WHOLE).format(seconds)} s`;
}

const memory = (bytes) => (bytes == null ? UNKNOWN : `${WHOLE.format(bytes / 2 ** 20)} MiB`);
const clock = (milliseconds) => CLOCK.format(milliseconds);
const dateAndClock = (milliseconds) => `${DATE.format(milliseconds)} ${clock(milliseconds).slice(0, 5)}`;
const dateAndSeconds = (milliseconds) => `${DATE.format(milliseconds)} ${clock(milliseconds)}`;
const counted = (number, noun) => `${amount(number)} ${noun}${number === 1 ? "" : "s"}`;
