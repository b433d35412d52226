// Strings only ever become text nodes here, and the page's policy forbids parsing any as HTML.

import { planStroke, planStyle } from "../picture/shapes.js";

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

/** An HTML element. Attributes named `on…` are listeners; false and undefined ones are left off. */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  fill(element, children);
  return element;
}

/** The DOM nodes of a drawing. */
export function svg(node) {
  if (typeof node === "string") return node;
  const [tag, attributes = {}, ...children] = node;
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name !== "xmlns") element.setAttribute(name, value);
  }
  fill(element, children.filter(Boolean).map(svg));
  return element;
}

export function place(element, pixels) {
  for (const [side, value] of Object.entries(pixels)) element.style[side] = `${value}px`;
}

export const swatch = (planIndex) =>
  svg([
    "svg",
    { class: "swatch", width: 22, height: 8, viewBox: "0 0 22 8", "aria-hidden": "true" },
    ["path", { d: "M0 4h22", ...planStroke(planStyle(planIndex)), "stroke-width": 3 }],
  ]);

export const button = (label, onclick, attributes) =>
  el("button", { type: "button", class: "quiet", onclick, ...attributes }, label);

export const removeButton = (what, onclick) =>
  button("×", onclick, { class: "quiet remove", "aria-label": `Remove ${what}` });

/** Rebuilds a form, and leaves the keyboard's focus at the same place in it. */
export function refill(parent, ...children) {
  const controls = () => [...parent.querySelectorAll("input, select, button")];
  const focused = controls().indexOf(document.activeElement);
  fill(parent, children);
  if (focused >= 0) (controls()[focused] ?? controls().at(-1))?.focus();
}
