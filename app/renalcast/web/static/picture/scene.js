// What there is to draw: a request and its answer, in hours from "now" and in the units on show.

import { HOUR_MS } from "./format.js";
import { clamp, planStyle } from "./shapes.js";
import { factorTo, findUnit, shownUnit } from "./units.js";

const WEEK_H = 168;
// The axis holds still while "now" goes back this far, and follows it from there.
const STILL_H = 48;
const MARGIN_H = 4;
const LONGEST_COLLECTION_H = 24;

/**
 * `view` has `glossary`, `system`, `offsetAt(ms)` in minutes from UTC and, where "now" can be
 * moved, `presentMs`: the end of the record. `pastH` shortens the week of history that is drawn.
 */
export function buildScene(request, answer, view) {
  const nowMs = Date.parse(answer.as_of);
  const hourOf = (time) => (Date.parse(time) - nowMs) / HOUR_MS;
  const presentH = Math.max(0, ((view.presentMs ?? recordEndMs(request)) - nowMs) / HOUR_MS);
  const horizonH = Math.max(1, ...answer.hours);
  const panels = Object.keys(view.glossary.signals)
    .sort((a, b) => (b === view.glossary.main_signal) - (a === view.glossary.main_signal))
    .map((name) => buildPanel(name, request, answer, view, hourOf));
  const given = request.history.treatments.map((run) =>
    givenRun(run, hourOf, presentH, view.glossary),
  );
  const span = timeSpan(panels, given, presentH, horizonH, view);
  for (const panel of panels) {
    panel.results = panel.results.filter(({ hour }) => hour >= span[0] && hour <= span[1]);
  }
  const knownSince = request.history.treatments_known_since;
  return {
    nowMs,
    span,
    horizonH,
    presentH,
    offsetAt: view.offsetAt,
    model: answer.model,
    panels: panels.filter((panel) => panel.results.length || panel.curves.length),
    given: given.filter((run) => run.end >= span[0] && run.start <= span[1]),
    unknownUntilH: knownSince ? hourOf(knownSince) : null,
    plans: answer.plans.map((plan, index) => planLane(plan, index, answer, view.glossary)),
  };
}

/** The latest moment that a request tells of. */
export function recordEndMs({ as_of, history }) {
  const times = [
    as_of,
    ...history.measurements.map((result) => result.time),
    ...(history.treatments ?? []).map((run) => run.start),
  ];
  return times.map(Date.parse).reduce((latest, ms) => (ms > latest ? ms : latest), -Infinity);
}

/** Some past is always drawn, even if it is empty: the plans' names stand to the left of "now". */
function timeSpan(panels, given, presentH, horizonH, { presentMs, pastH = WEEK_H }) {
  const stillH = Math.min(presentH, STILL_H);
  const startH = Math.min(historyStartH(panels, given, stillH - pastH), -12);
  if (presentMs !== undefined) {
    return [Math.min(startH, stillH - 0.7 * horizonH), stillH + horizonH];
  }
  // In a file "now" cannot move, so no room is kept for that.
  const endH = clamp(presentH, horizonH, stillH + horizonH);
  return [Math.min(startH, -0.2 * endH), endH];
}

/** Just before the first thing to draw since `oldestH`. The latest main result always shows. */
function historyStartH(panels, given, oldestH) {
  const main = panels[0].results;
  const firstDrawnH = Math.min(
    ...panels.map(({ results }) => results.find(({ hour }) => hour >= oldestH)?.hour ?? 0),
    ...given.filter(({ end }) => end >= oldestH).map(({ start }) => start),
  );
  const firstH = Math.max(main[0]?.hour ?? 0, firstDrawnH);
  const latestH = main.findLast(({ hour }) => hour <= 0)?.hour ?? 0;
  return Math.min(Math.max(firstH - MARGIN_H, oldestH), latestH - MARGIN_H);
}

export const shortName = ({ kind }, glossary) => glossary.treatments[kind]?.short ?? kind;

function givenRun(run, hourOf, presentH, glossary) {
  const end = run.end ? hourOf(run.end) : presentH;
  return { label: shortName(run, glossary), start: hourOf(run.start), end };
}

function planLane(plan, index, answer, glossary) {
  return {
    name: plan.name,
    style: planStyle(index),
    runs: plan.schedule.map((run) => ({
      label: shortName(run, glossary) + (plan.treatment ? ", with rules" : ""),
      start: run.start_hours,
      end: run.start_hours + run.duration_hours,
    })),
    chances:
      plan.treatment && inOrder(answer.hours, (at) => ({ value: plan.treatment.by_then[at] })),
  };
}

const inOrder = (hours, pointAt) =>
  hours.map((hour, at) => ({ hour, ...pointAt(at) })).sort((a, b) => a.hour - b.hour);

/** A trajectory as points in time order, each with its bands from the widest in. */
export function curvePoints(hours, trajectory, factor) {
  const bands = [...trajectory.bands].sort((a, b) => b.level - a.level);
  return inOrder(hours, (at) => ({
    value: trajectory.median[at] * factor,
    bands: bands.map(({ level, lower, upper }) => ({
      level,
      lower: lower[at] * factor,
      upper: upper[at] * factor,
    })),
  }));
}

function buildPanel(name, request, answer, { glossary, system }, hourOf) {
  const signal = glossary.signals[name];
  const unit = shownUnit(signal, system);
  const from = (spelling) => factorTo(unit, signal, spelling, request.patient?.weight_kg);
  const curves = answer.plans.flatMap((plan, index) => {
    const forecast = plan.signals[name];
    if (!forecast) return [];
    const points = curvePoints(answer.hours, forecast, from(forecast.unit));
    return [{ name: plan.name, style: planStyle(index), points }];
  });
  const ignored = new Set(answer.ignored.map(({ path }) => path.match(/^[^\]]*\]/)?.[0]));
  const results = [];
  request.history.measurements.forEach((result, index) => {
    if (result.signal !== name) return;
    const hour = hourOf(result.time);
    results.push({
      hour,
      startH: result.start ? hourOf(result.start) : null,
      value: result.value * from(result.unit),
      isVolume: findUnit(signal, result.unit)?.volume,
      ignored: hour <= 0 && ignored.has(`history.measurements[${index}]`),
    });
  });
  results.sort((a, b) => a.hour - b.hour);
  return {
    name,
    label: unit.label,
    unit: unit.name,
    from,
    fromZero: name === glossary.main_signal || signal.collected,
    curves,
    results: (signal.collected ? asRates(results) : results).filter(({ value }) =>
      Number.isFinite(value),
    ),
    levels: thresholdLevels(name, signal, request, from),
  };
}

/** Volumes become mean rates since their start, or else since the entry before. */
function asRates(results) {
  let [previousH, currentH] = [-Infinity, -Infinity];
  return results.map((result) => {
    if (result.hour > currentH) [previousH, currentH] = [currentH, result.hour];
    if (!result.isVolume) return result;
    const follows = result.hour - previousH <= LONGEST_COLLECTION_H;
    const startH = result.startH ?? (follows ? previousH : NaN);
    return { ...result, startH, value: result.value / (result.hour - startH) };
  });
}

/** The caller's thresholds, or else the usual danger level. */
function thresholdLevels(name, signal, request, from) {
  const asked = (request.thresholds ?? []).filter((threshold) => threshold.signal === name);
  const usual = { above: signal.danger_above, below: signal.danger_below, unit: signal.unit };
  return (asked.length ? asked : [usual])
    .map(({ above, below, unit }) => ({
      value: (above ?? below ?? NaN) * from(unit ?? signal.unit),
      asked: asked.length > 0,
    }))
    .filter(({ value }) => Number.isFinite(value));
}
