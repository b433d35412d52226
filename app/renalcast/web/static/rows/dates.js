// Dates and times as people write them. Whatever could mean two instants is refused.

import { instantsOf, withOffset } from "../page/clock.js";
import { MONTHS } from "../picture/format.js";
import { Unreadable } from "./table.js";

const LONGEST = 60;
const WEEKDAY = /^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /;
const CLOCK = String.raw`(\d{1,2})(?:[:.h]?(\d\d))?(?::?(\d\d)(?:[.,]\d+)?)? ?(?:([ap])\.?m\.?)?`;
const ZONE = String.raw` ?(z|(?:utc|gmt)?(?:[+-]\d\d(?::?\d\d)?)?)`;
const TIME = new RegExp(`^${CLOCK}${ZONE}$`);
const DATES = [
  /^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)/,
  /^(?<year>\d{4})(?<month>[01]\d)(?<day>[0-3]\d)/,
  /^(?<first>\d\d?)(?<mark>[-/.]) ?(?<second>\d\d?)[-/.] ?(?<year>\d{4}|\d\d)\b/,
  /^(?<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?<name>[a-z]{3})[a-z]*\.?,?[- /]?(?<year>\d{4}|\d\d)\b(?!:)/,
  /^(?<name>[a-z]{3})[a-z]*\.?[- ](?<day>\d\d?)(?:st|nd|rd|th)?,?[- ](?<year>\d{4})/,
];
// A spreadsheet's own count of days, which shows when a cell has lost its format.
const SERIAL = /^[3-7]\d{4}([.,]\d+)?(?= |$)/;
const SERIAL_ORIGIN_MS = Date.UTC(1899, 11, 30);

/** The parts of a date, with any time of day left as `clock`. Null if it is no date. */
export function dateParts(cell) {
  if (cell.length > LONGEST) return null;
  const words = cell.toLowerCase().replace(WEEKDAY, "");
  for (const pattern of DATES) {
    const match = words.match(pattern);
    if (match)
      return { ...match.groups, clock: words.slice(match[0].length).replace(/^(t|,? (at )?)/, "") };
  }
  return null;
}

export const isClock = (cell) => /^\d\d?:\d\d/.test(cell) && TIME.test(cell.toLowerCase());

/** "day" or "month": which comes first, going by any date that can be read only one way. */
export function dateOrder(cells) {
  const dates = cells.map(dateParts).filter((parts) => parts?.first);
  const isDayFirst = dates.some(({ first }) => first > 12);
  const isMonthFirst = dates.some(({ second }) => second > 12);
  if (isDayFirst && isMonthFirst) {
    throw new Unreadable(
      0,
      "Some dates put the day first and others the month. Write them all one way.",
    );
  }
  if (isMonthFirst) return "month";
  return isDayFirst || (dates.length && dates.every(({ mark }) => mark === ".")) ? "day" : "";
}

/** The time in `cell`, in ISO 8601 with an offset. `defaultTime` is for a date that has none. */
export function readTime(cell, line, { order, defaultTime }) {
  const refuse = (problem) => {
    throw new Unreadable(line, `“${cell.slice(0, LONGEST)}” ${problem}`);
  };
  const parts = dateParts(cell.replace(SERIAL, fromSerial));
  if (!parts) refuse("is not a date. Write it like 2026-03-04 06:00.");
  if (parts.first && !order && Number(parts.first) !== Number(parts.second)) {
    refuse("could have the day or the month first. Choose the date order below.");
  }
  if (!parts.clock && !defaultTime)
    refuse("has no time of day. Add one, or give one for all rows below.");
  const clock = (parts.clock || defaultTime).match(TIME);
  if (!clock)
    refuse("has a time or a zone that is not understood. Write it like 06:00 or 06:00+01:00.");
  const wall = wallTime(calendarDay(parts, order), clock) ?? refuse("is not a real date and time.");
  const zone = clock[5];
  if (zone) return wall + isoZone(zone);
  const instants = instantsOf(wall);
  if (instants.length !== 1)
    refuse("falls in a change of the clocks. Add its offset, like +01:00.");
  return withOffset(instants[0]);
}

function fromSerial(cell) {
  const days = Number(cell.replace(",", "."));
  const iso = new Date(SERIAL_ORIGIN_MS + Math.round(days * 1440) * 60_000).toISOString();
  return iso.slice(0, Number.isInteger(days) ? 10 : 16);
}

function calendarDay({ year, month, day, first, second, name }, order) {
  if (first) [day, month] = order === "month" ? [second, first] : [first, second];
  if (name) month = MONTHS.findIndex((each) => each.toLowerCase() === name) + 1;
  const padded = (number) => String(number).padStart(2, "0");
  return `${year.length === 2 ? `20${year}` : year}-${padded(month)}-${padded(day)}`;
}

function wallTime(day, [, hours, minutes, seconds = "00", half]) {
  if (half ? hours > 12 : minutes === undefined) return null;
  const hour = half ? (hours % 12) + (half === "p" ? 12 : 0) : hours;
  const ms = Date.parse(`${day}T${String(hour).padStart(2, "0")}:${minutes ?? "00"}:${seconds}Z`);
  // Date.parse rolls 30 February over into March.
  const isReal = !Number.isNaN(ms) && new Date(`${day}T00:00Z`).toISOString().startsWith(day);
  return isReal ? new Date(ms).toISOString().slice(0, 19) : null;
}

function isoZone(zone) {
  const [, hours, minutes = "00"] = zone.match(/([+-]\d\d):?(\d\d)?$/) ?? [];
  return hours ? `${hours}:${minutes}` : "Z";
}
