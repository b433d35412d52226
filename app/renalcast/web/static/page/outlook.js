// The plans side by side in figures. They keep the order they were given in, and are never ranked.

import { amount, chance, hoursFromNow, percent } from "../picture/format.js";
import { chart } from "./chart.js";
import { byId, el, fill, swatch } from "./dom.js";
import { describePlan, sideOf } from "./plans.js";
import { sentence } from "./prose.js";
import { bandText, nearest } from "./readout.js";
import { model, on, state } from "./state.js";

const PLANS_PER_TABLE = 4;

on("shown", () => {
  if (!state.shown) return fill(byId("outlook"));
  const { plans } = state.shown.answer;
  const groups = Map.groupBy(plans.keys(), (index) => Math.floor(index / PLANS_PER_TABLE));
  fill(
    byId("outlook"),
    el("h2", {}, "Under each plan"),
    [...groups.values()].map(table),
    support(plans),
  );
});

const atEnd = (values) =>
  values[state.shown.answer.hours.indexOf(Math.max(...state.shown.answer.hours))];

function table(indices) {
  const { request, answer } = state.shown;
  const { glossary } = model(answer.model.name);
  const heading = (index) =>
    el(
      "th",
      { scope: "col" },
      swatch(index),
      answer.plans[index].name,
      el("small", {}, describePlan(answer.plans[index], request.plans?.[index], glossary)),
    );
  const body = ([title, rows]) =>
    rows.length &&
    el(
      "tbody",
      {},
      el(
        "tr",
        { class: "group" },
        el("th", { scope: "rowgroup", colspan: indices.length + 1 }, title),
      ),
      rows.map(([name, cell]) =>
        el(
          "tr",
          {},
          el("th", { scope: "row" }, name),
          indices.map((index) => el("td", {}, cell(index))),
        ),
      ),
    );
  return el(
    "table",
    {},
    el("thead", {}, el("tr", {}, el("td"), indices.map(heading))),
    [milestones(), chances(answer.plans)].map(body),
  );
}

const withNote = (value, note) => [
  el("strong", {}, value),
  " ",
  el("span", { class: "muted" }, note),
];

/** A title and rows, each of which is a name and a function from a plan's index to its cell. */
function milestones() {
  const { label, unit, curves } = chart.scene.panels[0];
  if (!curves.length) return ["", []];
  const { horizonH } = chart.scene;
  const [{ points }] = curves;
  const wanted = [24, 48, 72].filter((hour) => hour < horizonH);
  const hours = new Set([...wanted, horizonH].map((hour) => nearest(points, hour).hour));
  const cell = (point) => withNote(amount(point.value, unit), bandText(point, unit));
  const band = points[0].bands[0];
  return [
    `${label}, ${unit}: median${band ? ` and ${percent(band.level)} band` : ""}`,
    [...hours].map((hour) => [
      hoursFromNow(hour),
      (index) => cell(nearest(curves[index].points, hour)),
    ]),
  ];
}

function chances(plans) {
  const levels = plans.map(levelsOf);
  const rows = [...levels[0].keys()].map((name) => [
    name,
    (index) => el("strong", {}, chance(levels[index].get(name))),
  ]);
  if (plans.some((plan) => plan.treatment))
    rows.push(["Dialysis", (index) => dialysis(plans[index])]);
  return [`Chance at any time up to ${hoursFromNow(chart.scene.horizonH)}`, rows];
}

function dialysis({ treatment, schedule }) {
  if (!treatment) return schedule.length ? "Planned" : "None";
  const hours = `${atEnd(treatment.expected_hours).toFixed(1)} h expected`;
  return withNote(chance(atEnd(treatment.by_then)), hours);
}

/** The chance of passing each of the caller's thresholds and the usual danger levels. */
function levelsOf(plan) {
  const asked = Object.entries(plan.signals).flatMap(([signal, { unit, exceedance }]) =>
    exceedance.map((limit) => ({ ...limit, signal, unit, probability: atEnd(limit.by_then) })),
  );
  const levels = new Map();
  for (const limit of [...asked, ...plan.dangers]) {
    const panel = chart.scene.panels.find(({ name }) => name === limit.signal);
    if (!panel || limit.probability === null) continue;
    const level = amount(limit[sideOf(limit)] * panel.from(limit.unit), panel.unit);
    const side = sideOf(limit) === "above" ? "over" : "under";
    levels.set(`${panel.label} ${side} ${level} ${panel.unit}`, limit.probability);
  }
  return levels;
}

/** Plans with the same support are named together. */
function support(plans) {
  const supported = plans.filter((plan) => plan.support);
  const alike = Map.groupBy(supported, ({ support }) => support.level + support.reason);
  const items = [...alike.values()].map((group) => {
    const { level, reason } = group[0].support;
    return el(
      "p",
      { class: "support" },
      el("span", { class: level === "usual" ? "badge" : "badge caution" }, sentence(level)),
      el("strong", {}, ` ${group.map(({ name }) => name).join("; ")}. `),
      el("span", { class: "muted" }, reason),
    );
  });
  return items.length && [el("h3", {}, "Support in the training data"), items];
}
