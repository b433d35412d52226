// The patient's details, results and past dialysis.

import { recordEndMs } from "../picture/scene.js";
import { findUnit, shownUnit } from "../picture/units.js";
import { zoneName } from "./clock.js";
import { button, byId, el, refill, removeButton } from "./dom.js";
import { bind, checkbox, clearIntensity, intensityField, row } from "./fields.js";
import { kindChoices, signalChoices, unitChoices } from "./fields.js";
import { withGivenPlan } from "./plans.js";
import { edited, emit, glossary, moveNow, on, state } from "./state.js";

const FIRST_ROWS = 8;
const MORE_ROWS = 100;

// Long lists show their last rows, and any row that an error points at.
let rowCount = FIRST_ROWS;
let revealedPath = "";

on("patient", () => {
  [rowCount, revealedPath] = [FIRST_ROWS, ""];
  byId("record").hidden = byId("edit-data").disabled = !state.patient;
  if (state.patient?.origin === "synthetic") byId("record").open = false;
  render();
});
on("record", render);
on("now", () => refill(byId("details-form"), details(state.patient.request)));

byId("edit-data").addEventListener("click", () => {
  byId("record").open = true;
  byId("record").scrollIntoView();
  byId("record").querySelector("summary").focus();
});

/** Makes sure that the row at `path` is in the form. */
export function reveal(path) {
  const rowPath = path.match(/^history\.\w+\[\d+\]/)?.[0];
  if (!rowPath || document.querySelector(`[data-path="${rowPath}"]`)) return;
  revealedPath = rowPath;
  render();
}

function render() {
  const request = state.patient?.request;
  refill(byId("details-form"), request && details(request));
  refill(byId("results-form"), request && results(request));
  refill(byId("dialysis-form"), request && dialysis(request));
  if (!request) return;
  const { measurements, treatments } = request.history;
  const given = treatments ? `dialysis runs: ${treatments.length}` : "dialysis not stated";
  byId("record-counts").textContent = `Results: ${measurements.length}, ${given}`;
}

/** Call after a change to the history. */
export function recordEdited() {
  const { patient } = state;
  patient.presentMs = recordEndMs({
    ...patient.request,
    as_of: patient.latestAsOf ?? patient.request.as_of,
  });
  withGivenPlan(patient);
  emit("plans");
  edited();
}

const after = recordEdited;

const change = (edit) => (value) => {
  edit(value);
  render();
  recordEdited();
};

const section = (title, path, ...content) =>
  el(
    "div",
    { class: "form-section", role: "group", "aria-label": title, "data-path": path },
    el("h3", {}, title),
    content,
  );

function details(request) {
  const patient = (request.patient ??= {});
  const fields = bind(patient, "patient");
  const unknown = [undefined, "Unknown"];
  const size = "medium";
  return section(
    "Details",
    "patient",
    row(
      {},
      fields.text("Identifier", "id", { size }),
      fields.number("Age", "age_years"),
      fields.choice("Sex", "sex", [unknown, ["female", "Female"], ["male", "Male"]], { size }),
      fields.number("Weight (kg)", "weight_kg"),
      fields.choice("ESRD", "esrd", [unknown, [false, "No"], [true, "Yes"]], { size }),
    ),
    row(
      {},
      bind(request, "").time("Forecast from", "as_of", { after: () => setNow(request) }),
      fields.time("Admitted", "admitted_at"),
      baselineField(patient),
    ),
    el("small", {}, `Times are on this computer's clock (${zoneName()}).`),
  );
}

function setNow(request) {
  state.patient.latestAsOf = request.as_of;
  state.patient.presentMs = recordEndMs(request);
  moveNow(request.as_of);
}

function baselineField(patient) {
  const { creatinine } = glossary().signals;
  if (!creatinine) return null;
  const baseline = patient.baseline_creatinine ?? {
    unit: shownUnit(creatinine, state.system).name,
  };
  const keep = () => {
    patient.baseline_creatinine = baseline.value === undefined ? undefined : baseline;
    edited();
  };
  const fields = bind(baseline, "patient.baseline_creatinine");
  return fields.number(`Baseline (${baseline.unit})`, "value", { after: keep, size: "medium" });
}

function entries(list, path, what, drawFields) {
  const shown = list.flatMap((item, index) => {
    const rowPath = `${path}[${index}]`;
    if (index < list.length - rowCount && rowPath !== revealedPath) return [];
    const remove = removeButton(
      what,
      change(() => removeEntry(list, index)),
    );
    const attributes = { class: "fields entry", "data-path": rowPath };
    return [row(attributes, drawFields(item, bind(item, rowPath), remove))];
  });
  const showMore = () => {
    rowCount += MORE_ROWS;
    render();
  };
  const more = list.length - shown.length;
  return [more > 0 && button(`Show earlier rows (${more})`, showMore), shown];
}

/** Taking away the last run leaves dialysis unknown, until the user says that there was none. */
function removeEntry(list, index) {
  const { history } = state.patient.request;
  list.splice(index, 1);
  if (list === history.treatments && !list.length) delete history.treatments;
}

function results(request) {
  const { history } = request;
  const { main_signal, signals } = glossary();
  const unitFor = (name) => signals[name] && shownUnit(signals[name], state.system).name;
  const add = change(() => {
    history.measurements.push({
      time: request.as_of,
      signal: main_signal,
      unit: unitFor(main_signal),
    });
  });
  return section(
    "Results",
    "history.measurements",
    entries(history.measurements, "history.measurements", "result", (result, fields, remove) => {
      const signal = signals[result.signal];
      const onSignal = change(() =>
        Object.assign(result, { unit: unitFor(result.signal), start: undefined }),
      );
      const isVolume = signal && findUnit(signal, result.unit)?.volume;
      return [
        fields.time("Time", "time", { after }),
        fields.choice("Test", "signal", signalChoices(glossary()), {
          after: onSignal,
          size: "medium",
        }),
        fields.number("Value", "value"),
        fields.choice("Unit", "unit", unitChoices(signal), { after: change(() => {}) }),
        remove,
        isVolume && fields.time("Collected since", "start", { size: "since" }),
      ];
    }),
    button("+ Result", add),
  );
}

function dialysis({ history }) {
  const runs = history.treatments ?? [];
  const add = change(() => (history.treatments ??= []).push({}));
  const { patient } = state;
  const confirm = change((isComplete) => {
    patient.isSilentOnDialysis = !isComplete;
    if (!runs.length) history.treatments = isComplete ? [] : undefined;
  });
  const isConfirmed = Boolean(history.treatments) && !patient.isSilentOnDialysis;
  const since = history.treatments_known_since ? " since the time below" : "";
  const claim = runs.length ? "These are all the runs" : `No dialysis was given${since}`;
  return section(
    "Dialysis so far",
    "history.treatments",
    (!runs.length || !isConfirmed) && checkbox(claim, isConfirmed, confirm),
    entries(runs, "history.treatments", "dialysis run", (run, fields, remove) => [
      fields.choice("Kind", "kind", kindChoices(glossary()), {
        after: change(() => clearIntensity(run)),
      }),
      fields.time("Start", "start", { after }),
      run.end !== null && fields.time("End", "end", { after }),
      checkbox(
        "Running",
        run.end === null,
        change((isOn) => (run.end = isOn ? null : undefined)),
      ),
      intensityField(fields, glossary().treatments[run.kind], "usual"),
      remove,
    ]),
    button("+ Dialysis run", add),
    row(
      {},
      bind(history, "history").time(
        "Dialysed at unknown times before (if so)",
        "treatments_known_since",
      ),
    ),
  );
}
