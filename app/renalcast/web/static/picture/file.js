// What `renalcast forecast --plot` runs. dukpy passes the arguments in, and reads `markup` out.

import { drawPicture } from "./picture.js";
import { buildScene } from "./scene.js";
import { box, toMarkup } from "./shapes.js";
import { titled } from "./wording.js";
import { systemOf } from "./units.js";

const PADDING = 20;

const { request, answer, glossary, offsetMinutes, width } = globalThis.dukpy;
const system = systemOf(answer, glossary);
const view = { glossary, system, offsetAt: () => offsetMinutes };
const scene = buildScene(request, titled(request, answer, glossary), view);
const [tag, attributes, ...children] = drawPicture(scene, width - 2 * PADDING).drawing;
const height = attributes.height + 2 * PADDING;

globalThis.markup = toMarkup([
  tag,
  { ...attributes, width, height, viewBox: `0 0 ${width} ${height}` },
  box(0, 0, width, height, { fill: "#fff" }),
  ["g", { transform: `translate(${PADDING} ${PADDING})` }, ...children],
]);
