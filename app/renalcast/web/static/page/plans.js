// Plans as values: made, changed and put into words.

import { HOUR_MS, plain } from "../picture/format.js";
import { shortName } from "../picture/scene.js";

const DEFAULT_HORIZON_H = 72;
const GIVEN = "What was given";
const INTENSITIES = ["effluent_ml_kg_h", "blood_flow_ml_min", "amount"];

export const horizonOf = (request) => Number(request.horizon_hours) || DEFAULT_HORIZON_H;

/** The model's first kind that runs until stopped, or that comes in sessions. */
export const firstKind = (glossary, continuous) =>
  Object.keys(glossary.treatments).find(
    (kind) => glossary.treatments[kind].continuous === continuous,
  );

export function newSession(glossary, startH) {
  const kind = firstKind(glossary, false);
  return { kind, start_hours: startH, duration_hours: glossary.treatments[kind].usual_hours ?? 0 };
}

/** Hours, or null for "throughout". */
export function durationOf({ kind, duration_hours = "usual" }, glossary) {
  return duration_hours === "usual"
    ? (glossary.treatments[kind]?.usual_hours ?? null)
    : duration_hours;
}

/** The plans that the server chose for a request without any, ready to edit. */
export function plansFrom(answer, glossary) {
  const lastH = Math.max(...answer.hours);
  return answer.plans.map(({ name, schedule }) => ({
    name,
    treatments: schedule.map(({ kind, start_hours, duration_hours }) => {
      const runsOn = glossary.treatments[kind]?.continuous && start_hours + duration_hours >= lastH;
      return { kind, start_hours, duration_hours: runsOn ? null : duration_hours };
    }),
  }));
}

export function unusedName(plans) {
  const taken = new Set(plans.map((plan) => plan.name));
  let number = plans.length + 1;
  while (taken.has(`Plan ${number}`)) number += 1;
  return `Plan ${number}`;
}

// The plans that came with a patient, as they came.
const originals = new WeakMap();

const contentOf = ({ treatments, rules = [] }) => JSON.stringify([treatments, rules]);

export const remember = (plan) =>
  originals.set(plan, { name: plan.name, content: contentOf(plan) });

/** A plan called "Stop CRRT" must not go on reading so once it has been changed to continue. */
export function honestName(plan) {
  const original = originals.get(plan);
  const hasChanged =
    original?.name && original.name === plan.name && original.content !== contentOf(plan);
  return hasChanged ? `${plan.name} (edited)` : plan.name;
}

export function isRunning(run, nowMs) {
  return Date.parse(run.start) <= nowMs && (run.end === null || Date.parse(run.end) > nowMs);
}

/** Later results can only be held against a forecast under the dialysis that they followed. */
export function withGivenPlan(patient) {
  const { request, presentMs } = patient;
  if (!request.plans || !request.history.treatments) return;
  const nowMs = Date.parse(request.as_of);
  const hourOf = (time) => Math.round((Date.parse(time) - nowMs) / 36_000) / 100;
  const others = request.plans.filter((plan) => plan !== patient.givenPlan);
  if (others.length) request.plans = others;
  if (!(presentMs - nowMs >= HOUR_MS) || request.plans.some(({ name }) => name === GIVEN)) return;
  const treatments = request.history.treatments
    .filter((run) => run.end === null || hourOf(run.end) > 0)
    .filter((run) => hourOf(run.start) < horizonOf(request))
    .map((run) => {
      const startH = Math.max(0, hourOf(run.start));
      return {
        ...Object.fromEntries(INTENSITIES.map((name) => [name, run[name]])),
        kind: run.kind,
        start_hours: startH,
        duration_hours: run.end && Number((hourOf(run.end) - startH).toFixed(2)),
      };
    });
  patient.givenPlan = { name: GIVEN, treatments };
  remember(patient.givenPlan);
  request.plans.push(patient.givenPlan);
}

/** A plan in words: its schedule as the server understood it, then its rules as they were asked. */
export function describePlan({ schedule }, asked, glossary) {
  if (asked?.usual_care) return "Treated as in the model's training data.";
  const spans = Map.groupBy(schedule, (run) => shortName(run, glossary));
  const span = (run) => `${plain(run.start_hours)}–${plain(run.start_hours + run.duration_hours)}`;
  const runs = [...spans].map(([kind, each]) => `${kind} at hours ${each.map(span).join(", ")}.`);
  const rules = (asked?.rules ?? []).map(({ every_hours, if: limit, then }) => {
    const signal = glossary.signals[limit.signal];
    const level = `${sideOf(limit)} ${limit[sideOf(limit)]} ${limit.unit ?? signal.unit}`;
    const action = then === "stop" ? "stop" : shortName(then, glossary);
    return `Check every ${every_hours} h: ${action} if ${signal.label} is ${level}.`;
  });
  return [...runs, ...rules].join(" ") || "No dialysis.";
}

/** Whether a threshold, rule or danger level is passed by going "above" or "below". */
export const sideOf = (limit) => ((limit.below ?? null) === null ? "above" : "below");
