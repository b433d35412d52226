import { svg } from "../page/dom.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [500, 190, 44, 10, 166];

/** One measure in each period, as a dot with its interval. `aim` is where it should lie. */
export function periodChart(periods, { title, measure, baseline, say, aim, top }) {
  const reach = ({ figures }) => [
    figures[measure].upper,
    figures[measure].value,
    figures[baseline]?.value,
  ];
  const highest = top ?? Math.max(...periods.flatMap(reach).filter(Boolean), 0.01) * 1.05;
  const x = (position) => LEFT + ((position + 0.5) * (WIDTH - LEFT)) / periods.length;
  const y = (value) => BOTTOM - (value / highest) * (BOTTOM - TOP);
  const level = (value, style) => ["path", { class: style, d: `M${LEFT} ${y(value)}H${WIDTH}` }];
  const label = (text, left, height, anchor) => [
    "text",
    { x: left, y: height, "text-anchor": anchor },
    text,
  ];
  const dot = (position, value, style) => [
    "circle",
    { class: style, cx: x(position), cy: y(value), r: 3 },
  ];
  const marks = periods.flatMap(({ figures }, position) => {
    const { value, lower, upper } = figures[measure];
    return [
      lower !== null && ["path", { class: "model", d: `M${x(position)} ${y(lower)}V${y(upper)}` }],
      baseline && dot(position, figures[baseline].value, "baseline"),
      dot(position, value, "model"),
    ];
  });
  return svg([
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
    ...[0, highest / 2, highest].flatMap((value) => [
      level(value, "rule"),
      label(say(value), LEFT - 6, y(value) + 4, "end"),
    ]),
    aim && level(aim, "aim"),
    ...marks,
    label(periods[0].name, LEFT, HEIGHT - 6, "start"),
    periods.length > 1 && label(periods.at(-1).name, WIDTH, HEIGHT - 6, "end"),
  ]);
}
