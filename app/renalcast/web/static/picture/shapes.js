// A drawing is a tree of [tag, attributes, ...children], with strings as text. The page turns it
// into DOM nodes and `--plot` into markup, so nothing in this folder may use a browser's objects.

export const INK = "#17262f";
export const MUTED = "#526570";
export const GRID = "#e4eaee";
export const DIALYSIS = "#dbe4ea";

// Hues that stay apart in colour blindness. Dashes and labels tell plans apart without them.
const COLOURS = ["#b8500f", "#0b62a4", "#00745a", "#93457f", "#7d6500", "#44545e"];
const DASHES = ["none", "7 4", "2 4", "10 4 2 4", "4 3", "14 5", "1 3"];

export function planStyle(index) {
  return { colour: COLOURS[index % COLOURS.length], dash: DASHES[index % DASHES.length] };
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Maps a domain onto pixels, and holds whatever lies outside it at the edge. */
export function scale([from, to], [start, end]) {
  const slope = (end - start) / (to - from);
  const place = (value) => Math.round((start + (clamp(value, from, to) - from) * slope) * 10) / 10;
  return Object.assign(place, { from, to, slope, invert: (px) => from + (px - start) / slope });
}

/** A scale with a little room around `low` and `high`, and up to `count` round ticks on it. */
export function valueScale(low, high, count, pixels) {
  const room = (high - low || 1) * 0.06;
  const domain = [low === 0 ? 0 : low - room, high === 0 && low < 0 ? 0 : high + room];
  const rough = (domain[1] - domain[0]) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((multiple) => multiple * power >= rough);
  return Object.assign(scale(domain, pixels), { ticks: multiples(step, ...domain) });
}

export function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, at) => (first + at) * step);
}

export const text = (x, y, words, attributes) => ["text", { x, y, ...attributes }, words];

export const line = (x1, y1, x2, y2, stroke, attributes) => [
  "line",
  { x1, y1, x2, y2, stroke, ...attributes },
];

export const box = (left, top, right, bottom, attributes) => [
  "rect",
  { x: left, y: top, width: Math.max(right - left, 1.5), height: bottom - top, ...attributes },
];

export const through = (points) => `M${points.map((point) => point.join(" ")).join("L")}`;

export const planStroke = ({ colour, dash }) => ({
  fill: "none",
  stroke: colour,
  "stroke-width": 2.2,
  "stroke-dasharray": dash,
  "stroke-linejoin": "round",
});

// There is no font to measure with, so text is fitted by a typical character's width at 12 px.
export const CHARACTER_PX = 6.4;

export function fit(words, widthPx) {
  const letters = [...words];
  const room = Math.max(2, Math.floor(widthPx / CHARACTER_PX));
  return letters.length <= room ? words : `${letters.slice(0, room - 1).join("")}…`;
}

const escaped = (value) =>
  String(value)
    .replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, " ")
    .replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);

export function toMarkup(node) {
  if (typeof node === "string") return escaped(node);
  const [tag, attributes, ...children] = node;
  const pairs = Object.entries(attributes).map(([name, value]) => ` ${name}="${escaped(value)}"`);
  return `<${tag}${pairs.join("")}>${children.filter(Boolean).map(toMarkup).join("")}</${tag}>`;
}
