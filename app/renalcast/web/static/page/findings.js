// What is said beside the picture.

import { amount, hoursFromNow, percent, signed } from "../picture/format.js";
import { drawDifference } from "../picture/picture.js";
import { curvePoints } from "../picture/scene.js";
import { planStyle } from "../picture/shapes.js";
import { call } from "./api.js";
import { chart } from "./chart.js";
import { local } from "./clock.js";
import { button, byId, el, fill, svg } from "./dom.js";
import { scannable, sentence } from "./prose.js";
import { bandText } from "./readout.js";
import { model, on, state } from "./state.js";

const DIFFERENCE_WIDTH = 300;
const NAMED_ITEMS = 3;
const FROM_CHART = /^(bundle|prefetch)\b/;

on("shown", () => {
  const answer = state.shown?.answer;
  const warnings = answer ? [...(state.patient.warnings ?? []), ...answer.warnings] : [];
  const messages = [...new Set(warnings.map(({ message }) => sentence(message)))];
  const box = byId("warnings");
  // A screen reader would read the same warnings out again after each edit.
  if (box.textContent !== messages.join("")) {
    fill(
      box,
      messages.map((message) => el("p", { class: "callout" }, message)),
    );
  }
  fill(
    byId("findings"),
    answer && [kidneys, questions, differences, basis, about].map((part) => part(answer)),
  );
});

const card = (title, ...content) =>
  el("section", { class: "card", "aria-label": title }, el("h2", {}, title), content);

const list = (items) =>
  el(
    "ul",
    {},
    items.map((item) => el("li", {}, item)),
  );

const figure = (name, value, note) =>
  el(
    "div",
    {},
    el("dt", {}, name),
    el("dd", {}, el("span", { class: "figure" }, value), el("small", {}, note)),
  );

function kidneys({ assessment }) {
  const { aki_stage, aki_reason, native_clearance, rise_per_day, own_response = [] } = assessment;
  if (aki_stage === undefined && !native_clearance) return null;
  const main = chart.scene.panels[0];
  const riseFactor = rise_per_day && main.from(rise_per_day.unit.replace(" per day", ""));
  return card(
    "Kidneys now",
    el(
      "dl",
      { class: "figures" },
      figure("AKI stage", String(aki_stage ?? "–"), aki_stage === null ? "not staged" : "KDIGO"),
      native_clearance && estimate("Own clearance", native_clearance, native_clearance.unit, 1),
      riseFactor && estimate("Untreated rise", rise_per_day, main.unit, riseFactor, " a day"),
    ),
    aki_reason && el("small", {}, aki_reason),
    own_response.map(({ summary }) => el("small", {}, summary)),
  );
}

function estimate(name, { median, lower, upper }, unit, factor, per = "") {
  const [middle, low, high] = [median, lower, upper].map((value) => amount(value * factor, unit));
  return figure(
    name,
    [middle, el("small", { class: "unit" }, unit + per)],
    `90%: ${low} to ${high}`,
  );
}

function questions({ assessment }) {
  const items = assessment.questions?.map(({ question, answer }) =>
    el("div", {}, el("h3", {}, question), el("p", {}, scannable(answer))),
  );
  return items?.length && card("Two questions", items);
}

function differences({ contrasts, hours, plans }) {
  const { name, label, unit, from } = chart.scene.panels[0];
  const items = contrasts
    .filter(({ signals }) => signals[name])
    .map((contrast) => {
      const points = curvePoints(hours, contrast.signals[name], from(contrast.signals[name].unit));
      const last = points.at(-1);
      const style = planStyle(plans.findIndex((plan) => plan.name === contrast.plan));
      const title = `${contrast.plan} minus ${contrast.versus}`;
      const band = last.bands.length
        ? `; ${percent(last.bands[0].level)} band ${bandText(last, unit, signed, " to ")}`
        : "";
      return el(
        "div",
        { class: "contrast" },
        el("h3", {}, contrast.plan, el("span", { class: "muted" }, " minus "), contrast.versus),
        el(
          "p",
          {},
          el("span", { class: "figure" }, signed(last.value, unit)),
          ` ${unit} at ${hoursFromNow(last.hour)}`,
        ),
        el("small", {}, label + band),
        svg(drawDifference({ name: contrast.plan, points, style }, DIFFERENCE_WIDTH, title)),
        contrast.sensitivity && el("small", { class: "line" }, contrast.sensitivity.summary),
      );
    });
  return items.length && card("Difference between plans", items);
}

function basis({ data_used, ignored, model: { name } }) {
  const { main_signal } = model(name).glossary;
  const counts = Object.entries(data_used.results).map(
    ([signal, count]) => `${count} ${signal}`,
  );
  const assumed = data_used.assumed.map(sentence);
  const last = data_used.last_results[main_signal];
  const leftOut = Map.groupBy(
    [...state.patient.leftOut, ...ignored],
    // A chart's reasons begin with the resource's name, which would keep like ones apart.
    ({ path, reason }) => (FROM_CHART.test(path) ? reason.replace(/^\S+: /, "") : reason),
  );
  return card(
    "Data used",
    el(
      "p",
      {},
      sentence(`Results: ${counts.join(", ")}. Dialysis runs: ${data_used.treatments}.`),
      last && ` The last ${main_signal} is ${age(last.age_hours)} old.`,
    ),
    assumed.length && el("div", {}, el("h3", {}, "Assumed"), list(assumed)),
    el(
      "div",
      {},
      el("h3", {}, "Left out"),
      leftOut.size
        ? list([...leftOut].map(describeLeftOut))
        : el("p", { class: "muted" }, "Nothing."),
    ),
  );
}

const age = (hours) => (hours < 1 ? "under 1 h" : `${Math.round(hours)} h`);

function describeLeftOut([reason, items]) {
  const names = items.slice(0, NAMED_ITEMS).map(nameOf).filter(Boolean);
  const others = items.length - names.length;
  const which = names.length
    ? names.join("; ") + (others ? ` and ${others} more` : "")
    : `${others} ${others > 1 ? "entries" : "entry"}`;
  return [sentence(reason), " ", el("small", {}, `(${which})`)];
}

/** What a path points at, in the page's own terms. A chart's resource has no name but its id. */
function nameOf({ path }) {
  const { request, answer } = state.shown;
  const [, list, index] = path.match(/^([\w.]+)\[(\d+)/) ?? [];
  const when = (time) => local(Date.parse(time)).full;
  if (list === "history.measurements") {
    const { signal, time } = request.history.measurements[index];
    return sentence(`${signal}, ${when(time)}`);
  }
  if (list === "history.treatments") {
    return `Dialysis from ${when(request.history.treatments[index].start)}`;
  }
  if (list === "plans") return answer.plans[index].name;
  return path.startsWith("patient.") && sentence(path.split(".")[1].split("_")[0]);
}

function about({ id, model: used, notice }) {
  const served = state.setup.models.find(({ sha256 }) => sha256 === used.sha256);
  return card(
    "Model",
    el(
      "p",
      {},
      el("strong", {}, `${used.name} ${used.version}`),
      served && `. ${served.description}`,
    ),
    served
      ? button("Read the model card", () => showCard(used.sha256), { class: "" })
      : el(
          "p",
          { class: "muted" },
          "This version is no longer served, so its model card is not here.",
        ),
    el("small", {}, notice),
    el("small", {}, "On record as ", el("a", { href: `#forecast=${id}`, target: "_blank" }, id)),
  );
}

async function showCard(sha256) {
  const build = (node) =>
    typeof node === "string" ? node : el(node[0], {}, node.slice(1).map(build));
  const content = await call(`page/model-cards/${sha256}`).catch((problem) => [
    "p",
    problem.message,
  ]);
  fill(byId("model-card").querySelector(".prose"), build(content));
  byId("model-card").showModal();
}
