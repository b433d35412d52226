import { draw } from "./chart.js";
import { byId } from "./dom.js";

// What both A4 and Letter hold within the margins of print.css, in CSS pixels.
const SHEET = { width: 710, height: 960 };
const MAIN_PANEL_HEIGHT = 190;
const SHRINK = 0.95;
const SMALLEST_ZOOM = 0.3;

byId("print").addEventListener("click", () => print());

// The print layout is put on the screen for a moment, since only there can it be measured.
addEventListener("beforeprint", () => {
  byId("print-style").media = "all";
  for (let zoom = 1; zoom >= SMALLEST_ZOOM; zoom *= SHRINK) {
    Object.assign(document.body.style, { zoom, width: `${SHEET.width / zoom}px` });
    draw(MAIN_PANEL_HEIGHT);
    if (document.body.offsetHeight * zoom <= SHEET.height) break;
  }
});

addEventListener("afterprint", () => {
  byId("print-style").media = "print";
  Object.assign(document.body.style, { zoom: "", width: "" });
  draw();
});
