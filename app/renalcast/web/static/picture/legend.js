import { percent } from "./format.js";
import { CHARACTER_PX, DIALYSIS, INK, MUTED, box, fit, planStroke, text } from "./shapes.js";

const ROW_HEIGHT = 19;
const KEY_WIDTH = 28;

const dot = (look) => ["circle", { cx: 14, cy: 0, r: 3.6, ...look }];

/** Keys for whatever the scene holds, wrapped to `width`. Returns the drawing and its height. */
export function drawLegend(scene, width) {
  let [left, top] = [0, 9];
  const items = entries(scene).map(([key, name, look]) => {
    const words = fit(name, width - KEY_WIDTH);
    const itemWidth = KEY_WIDTH + words.length * CHARACTER_PX * (look ? 1.14 : 1.03);
    if (left > 0 && left + itemWidth > width) [left, top] = [0, top + ROW_HEIGHT];
    const transform = `translate(${Math.round(left)} ${top})`;
    left += itemWidth + 14;
    return ["g", { transform }, key, text(KEY_WIDTH, 4, words, look)];
  });
  return { drawing: ["g", {}, ...items], height: top + ROW_HEIGHT / 2 };
}

function entries({ plans, panels, given }) {
  const holds = (test) => panels.some((panel) => panel.results.some(test));
  const bands = panels.find((panel) => panel.curves.length)?.curves[0].points[0].bands ?? [];
  const levels = bands.map(({ level }) => percent(level)).reverse();
  return [
    ...plans.map(({ name, style }) => [
      ["path", { d: "M0 0h22", ...planStroke(style) }],
      name,
      { fill: INK, "font-weight": 700 },
    ]),
    levels.length && [
      ["g", { fill: MUTED, "fill-opacity": 0.2 }, box(4, -6, 22, 6), box(4, -3, 22, 3)],
      `${levels.join(", ")} ${levels.length > 1 ? "bands" : "band"}`,
    ],
    [dot({ fill: INK }), "Result"],
    holds(({ hour }) => hour > 0) && [dot({ fill: "#fff", stroke: INK }), "Later result, unseen"],
    holds(({ ignored }) => ignored) && [
      ["path", { d: "M10 -4l8 8m0 -8l-8 8", stroke: MUTED, "stroke-width": 1.5 }],
      "Left out",
    ],
    given.length && [box(6, -6, 22, 6, { fill: DIALYSIS }), "Dialysis"],
  ].filter(Boolean);
}
