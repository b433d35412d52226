// One signal: its results, and each plan's forecast with bands.

import { amount, plain } from "./format.js";
import { GRID, INK, MUTED, line, planStroke, text, through, valueScale } from "./shapes.js";

const FEW_POINTS = 6;
const LABEL_GAP = 14;
const LEAST_SPAN = 0.3;

/** `frame` has the time scale `x`, `top`, `bottom` and `large`. */
export function drawPanel(panel, frame) {
  const { x, top, bottom, large } = frame;
  const y = valueScale(...extent(panel), large ? 8 : 4, [bottom, top]);
  return [
    "g",
    { "data-signal": panel.name },
    ...valueAxis(x, y),
    ...panel.curves.flatMap((curve) => drawBands(curve, x, y, large)),
    ...panel.levels
      .filter(({ value }) => value >= y.from && value <= y.to)
      .map(({ value }) => drawLevel(value, panel.unit, x, y, large)),
    large && joinResults(panel.results, x, y),
    ...drawResults(panel.results, x, y, large),
    ...panel.curves.map((curve) => drawMedian(curve, x, y, large)),
    ...(large ? endLabels(panel, x, y) : []),
  ];
}

export function valueAxis(x, y) {
  const [left, right] = [x(x.from), x(x.to)];
  return y.ticks.flatMap((tick) => [
    line(left, y(tick), right, y(tick), GRID),
    text(left - 7, y(tick) + 4, plain(tick), { "text-anchor": "end", "font-size": 11 }),
  ]);
}

function extent(panel) {
  let [low, high] = [panel.fromZero ? 0 : Infinity, -Infinity];
  const include = (value) => ([low, high] = [Math.min(low, value), Math.max(high, value)]);
  for (const result of panel.results) if (!result.ignored) include(result.value);
  for (const level of panel.levels) if (level.asked) include(level.value);
  for (const { value, bands } of panel.curves.flatMap((curve) => curve.points)) {
    include(value);
    for (const band of bands) [band.lower, band.upper].forEach(include);
  }
  if (high === -Infinity) panel.results.forEach((result) => include(result.value));
  // Without a least span, one result or a flat run of them would fill the axis with noise.
  const padding = Math.max(0, high * LEAST_SPAN - (high - low)) / 2;
  return [low - padding, high + padding];
}

export function drawBands({ points, style }, x, y, large) {
  const count = points[0].bands.length;
  return points[0].bands.slice(0, large ? count : 1).map((_, rank) => {
    const edge = (side) => points.map((point) => [x(point.hour), y(point.bands[rank][side])]);
    const [upper, lower] = [edge("upper"), edge("lower")];
    // A line between a few asked hours would invent what dialysis does between them.
    if (points.length <= FEW_POINTS) {
      const d = upper.map((top, at) => through([top, lower[at]])).join("");
      return ["path", { d, stroke: style.colour, "stroke-width": 8, opacity: 0.22 }];
    }
    const d = `${through([...upper, ...lower.reverse()])}Z`;
    return ["path", { d, fill: style.colour, opacity: 0.13 }];
  });
}

export function drawMedian({ name, points, style }, x, y, large) {
  const places = points.map((point) => [x(point.hour), y(point.value)]);
  const marks = { ...planStroke(style), "stroke-width": large ? 2.4 : 1.6, "data-plan": name };
  if (points.length > FEW_POINTS) return ["path", { d: through(places), ...marks }];
  const d = places.map(([left, top]) => `M${left - 6} ${top}h12`).join("");
  return ["path", { d, ...marks, "stroke-dasharray": "none" }];
}

function drawLevel(value, unit, x, y, large) {
  const left = x(x.from);
  return [
    "g",
    { "data-threshold": "" },
    line(left, y(value), x(x.to), y(value), MUTED, { "stroke-dasharray": "2 3" }),
    large && text(left + 5, y(value) - 5, `${amount(value, unit)} ${unit}`, { "font-size": 11 }),
  ];
}

function joinResults(results, x, y) {
  const points = results
    .filter(({ ignored }) => !ignored)
    .map(({ hour, value }) => [x(hour), y(value)]);
  return (
    points.length && ["path", { d: through(points), fill: "none", stroke: INK, opacity: 0.25 }]
  );
}

/** One path for each kind of mark, since a record may hold thousands of results. */
function drawResults(results, x, y, large) {
  const radius = large ? 3.6 : 2.4;
  const mark = ({ hour, startH, value }) =>
    startH === null
      ? `M${x(hour) - radius} ${y(value)}a${radius} ${radius} 0 1 0 0 -.01Z`
      : `M${x(startH)} ${y(value) - 1}H${x(hour)}v2H${x(startH)}Z`;
  const cross = ({ hour, value }) => `M${x(hour) - 4} ${y(value) - 4}l8 8m0 -8l-8 8`;
  const kinds = [
    ["used", ({ hour, ignored }) => hour <= 0 && !ignored, mark, { fill: INK }],
    ["later", ({ hour }) => hour > 0, mark, { fill: "#fff", stroke: INK, "stroke-width": 1.2 }],
    ["ignored", ({ ignored }) => ignored, cross, { stroke: MUTED, "stroke-width": 1.5 }],
  ];
  return kinds.map(([kind, belongs, shape, look]) => {
    const d = results.filter(belongs).map(shape).join("");
    return d && ["path", { d, ...look, "data-results": kind }];
  });
}

/** Each plan's last median, moved apart where they would overlap. */
function endLabels({ curves, unit }, x, y) {
  const ends = curves.map(({ points, style }) => ({ ...points.at(-1), colour: style.colour }));
  let free = y(y.from);
  return ends
    .sort((a, b) => a.value - b.value)
    .map(({ hour, value, colour }) => {
      const top = Math.min(y(value) + 4, free);
      free = top - LABEL_GAP;
      return text(x(hour) + 6, top, amount(value, unit), { fill: colour, "font-weight": 700 });
    });
}
