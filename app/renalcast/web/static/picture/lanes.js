// The rows under the main panel: the dialysis that was given, and each plan's.

import { chance } from "./format.js";
import { CHARACTER_PX, INK, MUTED, box, fit, text, through } from "./shapes.js";

export const LANE_HEIGHT = 26;
const BAR_HEIGHT = 20;

const TRACK = { fill: "#f1f4f6", rx: 4 };
const SMALL = { "font-size": 11 };

/** The top of a plan's bars. The dialysis that was given is row -1. */
export const laneTop = (lanesTop, planIndex) => lanesTop + (planIndex + 1) * LANE_HEIGHT;

export function drawLanes(scene, x, top) {
  return [
    givenLane(scene, x, top),
    ...scene.plans.map((plan, index) => planLane(plan, scene.horizonH, x, laneTop(top, index))),
  ];
}

function givenLane({ given, unknownUntilH, presentH }, x, top) {
  const left = x(x.from);
  const isUnknown = unknownUntilH !== null && unknownUntilH > x.from;
  const unknown = { start: x.from, end: unknownUntilH, label: "Times unknown" };
  const outline = { fill: "#fff", stroke: MUTED, "stroke-dasharray": "3 2" };
  return [
    "g",
    { "data-lane": "given" },
    box(left, top, x(presentH), top + BAR_HEIGHT, TRACK),
    !given.length &&
      !isUnknown &&
      text(left + 7, top + 14, x(0) - left > 120 ? "None in this period" : "None", SMALL),
    isUnknown && bar(unknown, x, top, outline, INK),
    ...given.map((run) => bar(run, x, top, { fill: "#5f7380" }, "#fff")),
  ];
}

function planLane({ name, style, runs, chances }, horizonH, x, top) {
  const label = { "text-anchor": "end", fill: style.colour, "font-weight": 700 };
  return [
    "g",
    { "data-lane": "plan" },
    text(x(0) - 9, top + 14, fit(name, x(0) - 14), label),
    box(x(0), top, x(horizonH), top + BAR_HEIGHT, TRACK),
    !runs.length && !chances && text(x(0) + 8, top + 14, "No dialysis", SMALL),
    ...(chances ? chanceOfDialysis(chances, style, x, top) : []),
    ...runs.map((run) => bar(run, x, top, { fill: style.colour }, "#fff")),
  ];
}

/** For a rule: the lane fills as the chance of having been dialysed grows. */
function chanceOfDialysis(chances, style, x, top) {
  const floor = top + BAR_HEIGHT;
  const last = chances.at(-1);
  const edge = chances.map(({ hour, value }) => [x(hour), floor - value * BAR_HEIGHT]);
  const d = `${through([[edge[0][0], floor], ...edge, [x(last.hour), floor]])}Z`;
  const words = fit(`${chance(last.value)} dialysed by the end`, x(last.hour) - x(0));
  return [
    ["path", { d, fill: style.colour, opacity: 0.28 }],
    text(x(0) + 8, top + 14, words, { ...SMALL, fill: INK }),
  ];
}

function bar({ start, end, label }, x, top, look, ink) {
  const hasRoom = x(end) - x(start) > label.length * CHARACTER_PX + 16;
  return [
    "g",
    {},
    box(x(start), top, x(end), top + BAR_HEIGHT, { ...look, rx: 3 }),
    hasRoom && text(x(start) + 8, top + 14, label, { ...SMALL, fill: ink }),
  ];
}
