// Grips laid over the picture, for moving and resizing treatments and for dragging "now".

import { HOUR_MS } from "../picture/format.js";
import { laneTop } from "../picture/lanes.js";
import { clamp } from "../picture/shapes.js";
import { chart, rewindTo } from "./chart.js";
import { byId, el, fill, place } from "./dom.js";
import { durationOf, firstKind, newSession } from "./plans.js";
import { edited, emit, glossary, on, state } from "./state.js";

const KEY_STEPS = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -6,
  PageUp: 6,
};
const MIN_GRIP_PX = 10;

// Elements are kept from one drawing to the next, so that a drag or the focus survives it.
let elements = new Map();

on("drawn edit", () => {
  const grips = chart.layout && state.patient?.request.plans ? allGrips() : [];
  const next = new Map(grips.map((grip) => [grip.key, elements.get(grip.key) ?? create(grip)]));
  for (const grip of grips) update(next.get(grip.key), grip);
  if ([...next.keys()].join() !== [...elements.keys()].join())
    fill(byId("handles"), [...next.values()]);
  elements = next;
});

function allGrips() {
  const { x, top } = chart.layout;
  const { request, presentMs } = state.patient;
  const now = {
    key: "now",
    look: "handle now",
    box: { left: x(0) - 22, top: top - 23 },
    value: (Date.parse(request.as_of) - presentMs) / HOUR_MS,
    set: rewindTo,
  };
  return [now, ...request.plans.slice(0, chart.scene.plans.length).flatMap(planGrips)];
}

function planGrips(plan, index) {
  if (plan.usual_care) return [];
  const { x, lanesTop } = chart.layout;
  const top = laneTop(lanesTop, index);
  const lane = {
    key: `lane ${index}`,
    look: "lane",
    box: { left: x(0), top, width: x(chart.scene.horizonH) - x(0) },
    add(hour) {
      if (!firstKind(glossary(), false)) return;
      plan.treatments.push(newSession(glossary(), Math.floor(hour)));
      changed();
    },
  };
  const name = chart.scene.plans[index].name;
  return [
    lane,
    ...plan.treatments.flatMap((run, at) => runGrips(run, `${index} ${at}`, name, top)),
  ];
}

function runGrips(run, key, planName, top) {
  const { x } = chart.layout;
  const { horizonH } = chart.scene;
  const kind = glossary().treatments[run.kind];
  const startH = run.start_hours ?? 0;
  const durationH = durationOf(run, glossary()) ?? horizonH - startH;
  if (!kind || ![startH, durationH].every(Number.isFinite) || startH >= horizonH) return [];
  const right = x(Math.min(startH + durationH, horizonH));
  const left = Math.min(x(startH), right - MIN_GRIP_PX);
  const move = {
    key: `move ${key}`,
    look: "handle",
    label: `${planName}: start of ${kind.short}, in hours`,
    box: { left, top, width: right - left },
    value: startH,
    range: [0, Math.ceil(horizonH) - 1],
    set: (hours) => changed((run.start_hours = hours)),
  };
  const resize = {
    key: `resize ${key}`,
    look: "handle edge",
    label: `${planName}: length of ${kind.short}, in hours`,
    box: { left: right, top },
    value: durationH,
    range: [1, kind.max_hours ?? Math.ceil(horizonH - startH)],
    set(hours) {
      run.duration_hours = kind.continuous && startH + hours >= horizonH ? null : hours;
      changed();
    },
  };
  return durationH > 0 ? [move, resize] : [move];
}

function changed() {
  emit("plans");
  edited();
}

function update(element, grip) {
  element.grip = grip;
  place(element, grip.box);
  if (!grip.label) return;
  const [ariaValueMin, ariaValueMax] = grip.range;
  Object.assign(element, {
    ariaLabel: grip.label,
    ariaValueNow: grip.value,
    ariaValueMin,
    ariaValueMax,
  });
}

function create({ look, label, add }) {
  const element = el("div", { class: look, ...(label && { role: "slider", tabindex: 0 }) });
  if (add) {
    element.ondblclick = ({ offsetX }) => element.grip.add(offsetX / chart.layout.x.slope);
    return element;
  }
  const setTo = (hours) => {
    const { value, range = [-Infinity, 0], set } = element.grip;
    const snapped = clamp(Math.round(hours), ...range);
    if (snapped !== value) set(snapped);
  };
  element.onkeydown = (event) => {
    if (!(event.key in KEY_STEPS)) return;
    event.preventDefault();
    setTo(element.grip.value + KEY_STEPS[event.key]);
  };
  element.onpointerdown = (down) => {
    const [fromH, pxPerHour] = [element.grip.value, chart.layout.x.slope];
    element.setPointerCapture(down.pointerId);
    element.classList.add("dragging");
    element.onpointermove = ({ clientX }) => {
      if (clientX !== down.clientX) setTo(fromH + (clientX - down.clientX) / pxPerHour);
    };
  };
  element.onlostpointercapture = () => {
    element.onpointermove = null;
    element.classList.remove("dragging");
  };
  return element;
}
