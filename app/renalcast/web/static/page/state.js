// The patient being worked on, the answer on show, and the one place where replies are ordered.

import { HOUR_MS } from "../picture/format.js";
import { recordEndMs } from "../picture/scene.js";
import { titled } from "../picture/wording.js";
import { factorTo, shownUnit, systemOf } from "../picture/units.js";
import { Problem, call, hasKey } from "./api.js";
import { honestName, plansFrom, remember, withGivenPlan } from "./plans.js";

// A drag or a held key asks at once, and then no more often than this.
const MIN_GAP_MS = 60;

export const state = {
  /** `{needs_key, default_model, models, examples, rewordings}` */
  setup: null,
  /**
   * `request`, which the forms edit in place, and what is known about it: `title`, `origin`,
   * `presentMs` (the end of the record) and, for a bundle, what web/uploads.py found.
   */
  patient: null,
  /** `{request, answer}`: always a pair, so that a curve is drawn over the history it came from. */
  shown: null,
  problem: null,
  /** The units on show. They follow the patient's results until the user chooses. */
  system: "conventional",
  choseSystem: false,
};

const events = new EventTarget();

/** Events: "patient" (another one), "plans" and "record" (rebuild that form), "edit", "shown". */
export const on = (names, listener) =>
  names.split(" ").forEach((name) => events.addEventListener(name, () => listener()));

export const emit = (...names) => names.forEach((name) => events.dispatchEvent(new Event(name)));

export function model(name = state.patient?.request.model) {
  const { models, default_model } = state.setup;
  const named = (wanted) => models.find((each) => each.name === String(wanted).split("@")[0]);
  return named(name ?? default_model) ?? named(default_model);
}

export const glossary = () => model().glossary;

const canForecast = () => !state.setup.needs_key || hasKey();

// Each piece of work takes a turn. One that ends after a later one has ended is dropped.
let lastTurn = 0;
let settledTurn = 0;
let pause = null;
let isWaiting = false;

export const isAwaitingReply = () => isWaiting || settledTurn < lastTurn;

/** What to do again once the user has given a key, or asks to retry. */
export let retry = () => {};

async function takeTurn(work, apply) {
  const turn = ++lastTurn;
  let result,
    problem = null;
  try {
    result = await work();
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    problem = error;
  }
  const isOutdated = turn <= settledTurn || (problem && (turn < lastTurn || isWaiting));
  if (isOutdated) return;
  settledTurn = turn;
  state.problem = problem;
  if (!problem) apply(result);
  emit("shown");
}

function show(request, answer) {
  const { glossary } = model(answer.model.name);
  state.shown = { request, answer: titled(request, answer, glossary) };
  if (!state.choseSystem) state.system = systemOf(answer, glossary);
}

/** Clears the page at once, then shows the patient that `load` finds. */
export function openPatient(load) {
  settledTurn = lastTurn;
  isWaiting = false;
  retry = () => openPatient(load);
  Object.assign(state, { patient: null, shown: null, problem: null });
  emit("patient", "shown");
  return takeTurn(load, (loaded) => {
    const { request, answer, ...about } = structuredClone(loaded);
    about.undoEdits = () => openPatient(() => loaded);
    if (answer) {
      show(structuredClone(request), answer);
      request.as_of ??= answer.as_of;
      request.plans ??= plansFrom(state.shown.answer, model(request.model).glossary);
    }
    state.patient = { leftOut: [], ...about, request, presentMs: recordEndMs(request) };
    emit("patient");
    request.plans?.forEach(remember);
    if (!answer) edited();
    else if (state.system !== systemOf(answer, glossary())) useSystem(state.system);
  });
}

/** Call after each change to `state.patient.request`. */
export function edited() {
  state.patient.isEdited ||= state.shown !== null;
  askSoon();
  emit("edit");
}

function askSoon() {
  isWaiting = pause !== null;
  if (isWaiting) return;
  pause = setTimeout(() => {
    pause = null;
    if (isWaiting) askSoon();
  }, MIN_GAP_MS);
  retry = askSoon;
  const request = outgoing(state.patient.request);
  takeTurn(
    () => forecast(request),
    (answer) => {
      show(request, answer);
      if (state.patient.request.plans) return;
      state.patient.request.plans = plansFrom(state.shown.answer, glossary());
      emit("plans");
      state.patient.request.plans.forEach(remember);
    },
  );
}

function forecast(request) {
  if (!request.history.measurements.length) {
    throw new Problem("Add a result, or paste rows.", { field: "history.measurements" });
  }
  if (!request.history.treatments) {
    const message = "List the dialysis that was given, or say that there was none.";
    throw new Problem(message, { field: "history.treatments" });
  }
  if (state.patient.isSilentOnDialysis) {
    const message = "The chart shows no recent dialysis. Add what there was, or confirm the list.";
    throw new Problem(message, { field: "history.treatments" });
  }
  if (Date.parse(request.as_of) < (state.patient.earliestMs ?? -Infinity)) {
    const message =
      "The chart has dialysis at unknown times shortly before this. Choose a later time.";
    throw new Problem(message, { field: "as_of" });
  }
  return call("v1/forecasts", { body: JSON.stringify(request) });
}

/** The request as it is sent: marked as a what-if, and asking for every signal with results. */
function outgoing(draft) {
  const { at_hours, ...request } = structuredClone(draft);
  const { main_signal, signals, window_hours } = glossary();
  const nowMs = Date.parse(request.as_of);
  const isRecent = (ms) => ms <= nowMs && ms >= nowMs - window_hours * HOUR_MS;
  const recent = request.history.measurements.filter(({ time }) => isRecent(Date.parse(time)));
  const wanted = new Set([main_signal, ...recent.map((result) => result.signal)]);
  request.plans?.forEach((plan, index) => (plan.name = honestName(draft.plans[index])));
  for (const [name, signal] of Object.entries(signals)) {
    if (!signal.collected) restate(request.history.measurements, name, signal);
  }
  return {
    ...request,
    signals: Object.keys(signals).filter((name) => wanted.has(name)),
    what_if: true,
  };
}

/** The answer's sentences use the unit of the results, so these go in the one that was chosen. */
function restate(results, name, signal) {
  if (!state.choseSystem) return;
  const unit = shownUnit(signal, state.system);
  for (const result of results) {
    const factor = result.signal === name && factorTo(unit, signal, result.unit);
    if (!factor || typeof result.value !== "number") continue;
    Object.assign(result, { value: result.value * factor, unit: unit.name });
  }
}

export function useSystem(system) {
  Object.assign(state, { system, choseSystem: true });
  emit("shown", "plans");
  const isAsStored = state.patient?.origin === "stored" && !state.patient.isEdited;
  if (state.shown && canForecast() && !isAsStored) askSoon();
}

/** Moves "now", and keeps a plan that repeats the dialysis really given from then on. */
export function moveNow(asOf) {
  const { patient } = state;
  patient.request.as_of = asOf;
  patient.presentMs = Math.max(patient.presentMs, Date.parse(asOf) || -Infinity);
  withGivenPlan(patient);
  emit("plans");
  edited();
}
