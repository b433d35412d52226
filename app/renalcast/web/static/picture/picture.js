// The whole picture: a large panel, the dialysis lanes and small panels, on one time axis.

import { HOUR_MS, hoursFromNow, offsetText, wallClock } from "./format.js";
import { LANE_HEIGHT, drawLanes } from "./lanes.js";
import { drawLegend } from "./legend.js";
import { drawBands, drawMedian, drawPanel, valueAxis } from "./panel.js";
import { DIALYSIS, GRID, INK, MUTED } from "./shapes.js";
import { box, clamp, fit, line, multiples, scale, text, valueScale } from "./shapes.js";

const MARGIN = { left: 40, right: 36 };
const TITLE_HEIGHT = 31;
const SMALL_HEIGHT = 52;
const MIN_TICK_GAP = 54;
const CENTRED = { "text-anchor": "middle", "font-size": 11 };

/** Returns the drawing, and where things lie in it for whoever lays controls over it. */
export function drawPicture(scene, width, mainHeight = clamp(width * 0.42, 210, 360)) {
  const x = scale(scene.span, [MARGIN.left, width - MARGIN.right]);
  const legend = drawLegend(scene, width);
  const top = Math.round(legend.height) + 54;
  const frames = [{ x, top, bottom: Math.round(top + mainHeight), large: true }];
  const lanesTop = frames[0].bottom + TITLE_HEIGHT;
  const lanesBottom = lanesTop + (scene.plans.length + 1) * LANE_HEIGHT - 6;
  let bottom = lanesBottom;
  while (frames.length < scene.panels.length) {
    frames.push({ x, top: bottom + TITLE_HEIGHT, bottom: bottom + TITLE_HEIGHT + SMALL_HEIGHT });
    bottom = frames.at(-1).bottom;
  }
  const ticks = timeTicks(x);
  const notes = footnotes(scene, width);
  const height = bottom + 44 + notes.length * 15;
  const drawing = canvas(width, height, describe(scene), [
    legend.drawing,
    ...frames.flatMap((frame) => backdrop(scene, ticks, frame)),
    ...scene.panels.map((panel, index) => drawPanel(panel, frames[index])),
    ...drawLanes(scene, x, lanesTop),
    ...[...frames, { top: lanesTop, bottom: lanesBottom }].map((part) =>
      line(x(0), part.top - 3, x(0), part.bottom + 3, INK, { "stroke-width": 1.3 }),
    ),
    ...scene.panels.map(({ label, unit }, index) =>
      index ? title(label, unit, frames[index].top - 8, 12) : title(label, unit, top - 29, 16),
    ),
    title("Dialysis", "given and planned", lanesTop - 7, 12),
    ...ticks.flatMap((hour) => tickLabels(hour, scene, x, top, bottom)),
    nowFlag(x(0), top),
    ...notes.map((note, row) => text(0, bottom + 54 + row * 15, note, { "font-size": 11 })),
  ]);
  return { drawing, x, top, bottom, lanesTop, frames };
}

/** A contrast's band over time, around a line at "no difference". */
export function drawDifference(curve, width, description) {
  const { points } = curve;
  const edges = points.flatMap(({ value, bands }) => [
    value,
    ...bands.flatMap(({ lower, upper }) => [lower, upper]),
  ]);
  const x = scale([0, points.at(-1).hour || 1], [MARGIN.left, width - 20]);
  const y = valueScale(Math.min(0, ...edges), Math.max(0, ...edges), 4, [76, 8]);
  return canvas(width, 96, description, [
    ...valueAxis(x, y),
    line(x(0), y(0), x(x.to), y(0), MUTED),
    ...drawBands(curve, x, y, true),
    drawMedian(curve, x, y, false),
    ...timeTicks(x).map((hour) => text(x(hour), 92, hoursFromNow(hour), CENTRED)),
  ]);
}

const canvas = (width, height, description, children) => [
  "svg",
  {
    xmlns: "http://www.w3.org/2000/svg",
    viewBox: `0 0 ${width} ${height}`,
    width,
    height,
    role: "img",
    "aria-label": description,
    "font-family": "Segoe UI, Roboto, Helvetica, Arial, sans-serif",
    "font-size": 12,
    fill: MUTED,
  },
  ...children,
];

const describe = ({ panels, plans }) =>
  `${panels[0].label}: results so far, and forecasts under ${plans.map(({ name }) => name).join("; ")}`;

const title = (label, unit, baseline, size) => [
  "text",
  { x: 0, y: baseline, "font-size": size, "font-weight": 700, fill: INK },
  label,
  ["tspan", { dx: 6, "font-size": 12, "font-weight": 400, fill: MUTED }, unit],
];

function timeTicks(x) {
  const step = [1, 3, 6, 12, 24, 48, 72].find((hours) => hours * x.slope >= MIN_TICK_GAP) ?? 168;
  return multiples(step, x.from, x.to);
}

function backdrop({ given }, ticks, { x, top, bottom }) {
  return [
    ...given.map(({ start, end }) =>
      box(x(start), top, x(end), bottom, { fill: DIALYSIS, opacity: 0.65 }),
    ),
    ...ticks.map((hour) => line(x(hour), top, x(hour), bottom, GRID)),
  ];
}

function tickLabels(hour, { nowMs, offsetAt }, x, top, bottom) {
  const ms = nowMs + hour * HOUR_MS;
  const { day, time } = wallClock(ms, offsetAt(ms));
  return [
    hour !== 0 && text(x(hour), top - 8, hoursFromNow(hour), CENTRED),
    text(x(hour), bottom + 17, day, { ...CENTRED, fill: INK }),
    text(x(hour), bottom + 30, time, CENTRED),
  ];
}

const nowFlag = (left, top) => [
  "g",
  {},
  box(left - 21, top - 22, left + 21, top - 3, { fill: INK, rx: 9.5 }),
  text(left, top - 8.5, "Now", { ...CENTRED, fill: "#fff", "font-weight": 700 }),
];

function footnotes({ nowMs, offsetAt, model }, width) {
  const offset = offsetAt(nowMs);
  const notes = [
    "Research use only; not validated for patient care.",
    `As of ${wallClock(nowMs, offset).full} (UTC${offsetText(offset)}).`,
    `Model ${model.name} ${model.version}.`,
  ];
  const joined = notes.join(" ");
  return fit(joined, width * 1.15) === joined ? [joined] : notes;
}
