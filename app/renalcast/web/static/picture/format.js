export const HOUR_MS = 3_600_000;
export const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const minus = (digits) =>
  Number(digits) === 0 ? digits.replace("-", "") : digits.replace("-", "−");

/** A value with about the digits that a laboratory reports in that unit. */
export function amount(value, unit) {
  const size = Math.abs(value);
  if (unit === "µmol/L" || unit === "mL/h" || size >= 15) return minus(value.toFixed(0));
  return minus(value.toFixed(size < 1 && unit !== "mL/min" ? 2 : 1));
}

export const signed = (value, unit) => (value > 0 ? "+" : "") + amount(value, unit);

export const plain = (value) => minus(String(Number(value.toPrecision(4))));

export const percent = (level) => `${Number((level * 100).toFixed(1))}%`;

export function chance(probability) {
  if (probability < 0.01) return "<1%";
  return probability > 0.99 ? ">99%" : `${Math.round(probability * 100)}%`;
}

export const hoursFromNow = (hours) => (hours ? `${hours > 0 ? "+" : ""}${plain(hours)} h` : "Now");

/** An instant on the wall clock of a place that is `offsetMinutes` ahead of UTC. */
export function wallClock(ms, offsetMinutes) {
  const shifted = new Date(ms + offsetMinutes * 60_000);
  const iso = shifted.toISOString();
  const day = `${shifted.getUTCDate()} ${MONTHS[shifted.getUTCMonth()]}`;
  const time = iso.slice(11, 16);
  return { iso, day, time, full: `${day} ${shifted.getUTCFullYear()}, ${time}` };
}

export function offsetText(minutes) {
  const clock = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
  return (minutes < 0 ? "-" : "+") + clock;
}
