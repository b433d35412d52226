// Draws the picture into the page, and runs the controls above it.

import { HOUR_MS } from "../picture/format.js";
import { drawPicture } from "../picture/picture.js";
import { buildScene } from "../picture/scene.js";
import { local, offsetAt, withOffset } from "./clock.js";
import { byId, fill, svg } from "./dom.js";
import { emit, model, moveNow, on, state, useSystem } from "./state.js";

const MAX_REWIND_H = 14 * 24;
const MIN_WIDTH = 260;
// In a side panel, a whole week of history would leave the forecasts no room.
const NARROW = { width: 480, pastH: 96 };

/** The scene on show and where its parts lie; both null while there is none. */
export const chart = { scene: null, layout: null };

on("shown", () => {
  byId("units").querySelector(`[value="${state.system}"]`).checked = true;
  byId("units").hidden = !model().glossary.signals.creatinine;
  draw();
});

export function draw(mainHeight) {
  const { shown, patient, system } = state;
  const width = Math.max(MIN_WIDTH, byId("stage").clientWidth);
  chart.scene =
    shown &&
    buildScene(shown.request, shown.answer, {
      glossary: model(shown.answer.model.name).glossary,
      system,
      offsetAt,
      presentMs: patient.presentMs,
      pastH: width < NARROW.width ? NARROW.pastH : undefined,
    });
  chart.layout = chart.scene && drawPicture(chart.scene, width, mainHeight);
  fill(byId("chart"), chart.layout && svg(chart.layout.drawing));
  byId("chart").dataset.forecast = state.shown?.answer.id ?? "";
  emit("drawn");
}

new ResizeObserver(() => {
  const drawnWidth = chart.layout?.drawing[1].width;
  if (drawnWidth && drawnWidth !== byId("stage").clientWidth) requestAnimationFrame(() => draw());
}).observe(byId("stage"));

byId("units").addEventListener("change", ({ target }) => useSystem(target.value));

/** Sets "now" to whole hours from the end of the record, no earlier than its first result. */
export function rewindTo(hours) {
  const slider = byId("now");
  slider.value = hours;
  const { patient } = state;
  const ms = patient.presentMs + slider.valueAsNumber * HOUR_MS;
  if (Math.abs(ms - Date.parse(patient.request.as_of)) < 1000) return;
  patient.latestAsOf ??= patient.request.as_of;
  moveNow(withOffset(ms));
  emit("now");
}

byId("now").addEventListener("input", ({ target }) => rewindTo(target.valueAsNumber));
byId("latest").addEventListener("click", () => {
  byId("now").focus();
  rewindTo(0);
});

on("patient edit", () => {
  const slider = byId("now");
  const nowMs = Date.parse(state.patient?.request.as_of);
  slider.disabled = Number.isNaN(nowMs);
  byId("latest").disabled = true;
  if (slider.disabled) return;
  const { request, presentMs } = state.patient;
  const hoursTo = (ms) => (ms - presentMs) / HOUR_MS;
  const firstMs = request.history.measurements
    .filter((result) => result.signal === model().glossary.main_signal)
    .reduce((first, result) => Math.min(first, Date.parse(result.time) || first), nowMs);
  const earliestH = Math.max(hoursTo(firstMs), Math.min(hoursTo(nowMs), -MAX_REWIND_H));
  slider.min = Math.ceil(earliestH);
  slider.value = Math.round(hoursTo(nowMs));
  slider.setAttribute("aria-valuetext", local(nowMs).full);
  byId("latest").disabled = slider.valueAsNumber === 0;
});
