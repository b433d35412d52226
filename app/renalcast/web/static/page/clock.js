// Times are shown and typed on the browser's clock, and travel with their offset.

import { offsetText, wallClock } from "../picture/format.js";

export const offsetAt = (ms) => -Math.round(new Date(ms).getTimezoneOffset());

export const local = (ms) => wallClock(ms, offsetAt(ms));

export const withOffset = (ms) => local(ms).iso.slice(0, 19) + offsetText(offsetAt(ms));

export const zoneName = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

/** The instants at which the local clock reads `wall`: none or two when the clocks change. */
export function instantsOf(wall) {
  const asUtc = Date.parse(`${wall}Z`);
  const offsets = new Set([-1, 1].map((days) => offsetAt(asUtc + days * 86_400_000)));
  return [...offsets]
    .map((offset) => asUtc - offset * 60_000)
    .filter((ms) => ms + offsetAt(ms) * 60_000 === asUtc);
}
