// Numbers and times, as people read them.

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** One of the server's sentences. A file, a key or a name at its start keeps its case. */
export const sentence = (text) => (/^[a-z]+ /.test(text) ? capital(text) : text);

export const figure = (number) => number.toLocaleString("en", { maximumSignificantDigits: 6 });

/** A JSON value, as it would be typed. */
export const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const crons = (cron) => [cron].flat().join(", ");

/** A node's id without its file. A partition key in brackets may itself hold a colon. */
export const shortName = (id) => id.replace(/^[^[]*?\.py:/, "");

/** The server writes UTC as "2026-03-01 12:00:00", as RFC 3339, or as seconds since 1970. */
export function parseTime(text) {
  if (typeof text === "number") return new Date(text * 1000);
  return new Date(/(Z|[+-]\d\d:\d\d)$/.test(text) ? text : `${text.replace(" ", "T")}Z`);
}

export function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 0.001) return seconds ? "<1 ms" : "0 ms";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

export function relative(date) {
  const seconds = (date - Date.now()) / 1000;
  const span = Math.abs(seconds);
  if (seconds <= 0 && span < 5) return "just now";
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [length, unit] = units.find(([length]) => span >= length) ?? [1, "s"];
  const amount = `${Math.max(1, Math.round(span / length))} ${unit}`;
  return seconds > 0 ? `in ${amount}` : `${amount} ago`;
}

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  return power ? `${(bytes / 1000 ** power).toFixed(1)} ${" kMGT"[power]}B` : `${bytes} B`;
}
