import { HOUR_MS } from "../picture/format.js";
import { readRows } from "../rows/read.js";
import { Unreadable } from "../rows/table.js";
import { withOffset } from "./clock.js";
import { byId } from "./dom.js";
import { recordEdited } from "./record-form.js";
import { openBlank } from "./sources.js";
import { emit, glossary, on, state } from "./state.js";

const MAX_NAMED = 12;

on("patient", () => {
  byId("paste").reset();
  report("", "");
});

byId("paste").addEventListener("submit", (event) => {
  event.preventDefault();
  addRows();
});

function report(error, done) {
  byId("rows-error").textContent = error;
  byId("rows-done").textContent = done;
  byId("rows").ariaInvalid = Boolean(error);
}

export async function addRows() {
  try {
    const found = readRows(byId("rows").value, {
      glossary: glossary(),
      order: byId("date-order").value,
      defaultUnit: byId("default-unit").value,
      defaultTime: byId("default-time").value,
    });
    // Real rows never join a made-up history.
    const isNew = state.patient.origin === "synthetic";
    if (isNew) await openBlank();
    addTo(state.patient, found);
    byId("rows").value = "";
    report("", summary(found, isNew));
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    report(error.message, "");
    byId("record").open = true;
    byId("rows").focus();
  }
}

function addTo(patient, { measurements, treatments, patientId }) {
  const { request } = patient;
  const { history } = request;
  if (patientId && (request.patient.id ?? patientId) !== patientId) {
    throw new Unreadable(0, "These rows are of another patient. Choose “New patient” first.");
  }
  request.patient.id ??= patientId;
  const byTime = (a, b) => Date.parse(a.time) - Date.parse(b.time);
  history.measurements = history.measurements.concat(measurements).sort(byTime);
  if (treatments.length) history.treatments = (history.treatments ?? []).concat(treatments);
  if (measurements.length) request.as_of = patient.latestAsOf = startingTime(patient);
  emit("record");
  recordEdited();
}

/** "Now" stays where it is, unless results lie after it or all too long before it. */
function startingTime({ request, latestAsOf = request.as_of }) {
  const lastMs = Date.parse(request.history.measurements.at(-1).time);
  const ageH = (Date.parse(latestAsOf) - lastMs) / HOUR_MS;
  const willDo = Number.isNaN(lastMs) || (ageH >= 0 && ageH <= glossary().max_result_age_hours);
  return willDo ? latestAsOf : withOffset(lastMs);
}

function summary({ measurements, treatments, leftOut }, isNew) {
  const added = treatments.length
    ? `Dialysis runs added: ${treatments.length}`
    : `Results added: ${measurements.length}`;
  const unique = [...new Set(leftOut)];
  const more = unique.length > MAX_NAMED ? ` and ${unique.length - MAX_NAMED} more` : "";
  const left = unique.length ? ` Left out: ${unique.slice(0, MAX_NAMED).join("; ")}${more}.` : "";
  return `${added}${isNew ? ", to a new patient" : ""}.${left}`;
}
