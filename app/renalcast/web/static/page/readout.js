// The values under the pointer, or under a cursor that the arrow keys move.

import { HOUR_MS, amount, chance, hoursFromNow } from "../picture/format.js";
import { clamp } from "../picture/shapes.js";
import { chart } from "./chart.js";
import { local } from "./clock.js";
import { byId, el, fill, place, swatch } from "./dom.js";
import { on, state } from "./state.js";

const REACH_PX = 14;

let cursorH = null;

export const nearest = (points, hour) =>
  points.reduce((best, point) =>
    Math.abs(point.hour - hour) < Math.abs(best.hour - hour) ? point : best,
  );

/** "1.9–3.2", for a point's widest band. */
export function bandText({ bands: [band] }, unit, format = amount, between = "–") {
  return band ? format(band.lower, unit) + between + format(band.upper, unit) : "";
}

/** Every hour at which there is something to read. */
function stops() {
  const points = chart.scene.panels.flatMap(({ results, curves }) => [
    ...results,
    ...(curves[0]?.points ?? []),
  ]);
  return points.sort((a, b) => a.hour - b.hour);
}

function showAt(hour, signal) {
  cursorH = chart.scene && !state.problem ? hour : null;
  byId("cursor").hidden = cursorH === null;
  if (cursorH === null) return fill(byId("readout"));
  const { x, top, bottom } = chart.layout;
  const panels = chart.scene.panels.filter(
    (panel, index) => hour < 0 || index === 0 || signal === undefined || panel.name === signal,
  );
  const when = local(chart.scene.nowMs + hour * HOUR_MS);
  const heading = el(
    "p",
    {},
    el("strong", {}, `${when.day}, ${when.time}`),
    el("span", {}, hoursFromNow(Number(hour.toFixed(1)))),
  );
  const readout = byId("readout");
  fill(
    readout,
    el(
      "div",
      {},
      heading,
      panels.map((panel) => readPanel(panel, hour)),
      readChances(hour),
    ),
  );
  const [width, room] = [readout.offsetWidth, byId("stage").clientWidth];
  const left = x(hour) - width - 12 >= 0 ? x(hour) - width - 12 : x(hour) + 12;
  place(readout, { left: clamp(left, 0, room - width), top: top + 6 });
  place(byId("cursor"), { left: x(hour), top, height: bottom - top });
}

const entry = (name, ...value) => el("p", {}, el("span", {}, name), el("span", {}, value));

const isNear = (point, hour) => Math.abs(point.hour - hour) * chart.layout.x.slope <= REACH_PX;

function readPanel({ label, unit, results, curves }, hour) {
  const figure = ({ value }) => el("strong", {}, amount(value, unit));
  const result = results.length && nearest(results, hour);
  const note = result?.ignored ? " (left out)" : "";
  const lines = curves.map(({ name, points }, index) => {
    const point = nearest(points, hour);
    const band = bandText(point, unit);
    return (
      hour >= 0 &&
      isNear(point, hour) &&
      entry([swatch(index), name], figure(point), band && ` (${band})`)
    );
  });
  const isMeasured = result && isNear(result, hour) && (hour <= 0 || result.hour > 0);
  if (!lines.some(Boolean)) return isMeasured && entry(label + note, figure(result), ` ${unit}`);
  return [
    el("p", { class: "signal" }, `${label}, ${unit}`),
    isMeasured && entry("Result", figure(result)),
    lines,
  ];
}

function readChances(hour) {
  return chart.scene.plans.map(
    ({ name, chances }) =>
      hour >= 0 &&
      chances &&
      entry(`${name}: dialysed by then`, chance(nearest(chances, hour).value)),
  );
}

const area = byId("chart");

function followPointer({ clientX, clientY }) {
  if (!chart.scene) return;
  const corner = area.getBoundingClientRect();
  const { x, frames } = chart.layout;
  const under = frames.findIndex(
    ({ top, bottom }) => clientY - corner.top >= top && clientY - corner.top <= bottom,
  );
  if (under < 0) return showAt(null);
  const panel = chart.scene.panels[under];
  const points = [...panel.results, ...(panel.curves[0]?.points ?? [])];
  showAt(nearest(points, x.invert(clientX - corner.left)).hour, panel.name);
}

area.addEventListener("pointermove", followPointer);
area.addEventListener("pointerdown", followPointer);
area.addEventListener("pointerleave", ({ pointerType }) => pointerType !== "touch" && showAt(null));
area.addEventListener("blur", () => showAt(null));
area.addEventListener("keydown", (event) => {
  if (!chart.scene) return;
  const from = cursorH ?? 0;
  const pick = {
    ArrowRight: (all) => all.find(({ hour }) => hour > from),
    ArrowLeft: (all) => all.findLast(({ hour }) => hour < from),
    Home: (all) => all[0],
    End: (all) => all.at(-1),
    Escape: () => ({ hour: null }),
  }[event.key];
  if (!pick) return;
  event.preventDefault();
  showAt((pick(stops()) ?? { hour: from }).hour);
});

on("drawn", () => showAt(null));
