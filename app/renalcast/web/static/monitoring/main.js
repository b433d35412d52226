// The key stays in its field: it is never stored, and never put in the address.

import { call } from "../page/api.js";
import { byId, el, fill } from "../page/dom.js";
import { periodChart } from "./chart.js";

const count = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(0)}%`;
const amount = (value) => value.toFixed(2);
const minute = (time) => `${time.slice(0, 16).replace("T", " ")} UTC`;

const COLUMNS = [
  ["mae", "Mean error", amount],
  ["last_value_mae", "Last value's error", amount],
  ["bias", "Forecast minus result", amount],
  ["coverage_50", "In 50% band", percent],
  ["coverage_90", "In 90% band", percent],
];

byId("key-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  fill(byId("signals"));
  fill(byId("status"), "Loading…");
  try {
    const bearer = byId("key").value.trim();
    const body = await call(`v1/monitoring${location.search}`, { bearer });
    fill(byId("status"), status(body));
    fill(byId("signals"), body.signals.map(signalCard));
  } catch ({ field, message }) {
    fill(byId("status"), el("p", { class: "callout" }, field ? `${field}: ${message}` : message));
  }
});

function status({
  results_scored: scored,
  up_to_date: upToDate,
  drift,
  requests_left_out: leftOut,
}) {
  const quiet = scored
    ? `No drift is flagged. ${count(scored)} results have been scored.`
    : "Nothing has been scored yet. That takes a second request with the same patient id and a new result.";
  return [
    drift.flagged ? drift.alarms.map(alarm) : el("p", {}, el("strong", {}, quiet)),
    !upToDate && el("p", { class: "muted" }, "Some requests are still waiting to be scored."),
    Object.entries(leftOut).map(([why, requests]) =>
      el("p", { class: "muted" }, `Requests left out because ${why}: ${count(requests)}.`),
    ),
  ];
}

const alarm = ({ finding, caller, first, last, results, patients }) =>
  el(
    "p",
    { class: "callout" },
    el("strong", {}, "Drift: "),
    `${caller ? `from ${caller}, ` : ""}${finding} between ${minute(first)} and ${minute(last)} `,
    `(${count(results)} results in ${count(patients)} patients).`,
  );

function signalCard({ signal, unit, overall, treatment, models, period, periods }) {
  const checkpoints = models.map((group) => ({ ...group, name: `checkpoint ${group.name}` }));
  const chart = (title, options) =>
    el("div", {}, el("h3", {}, title), periodChart(periods, { title, ...options }));
  return el(
    "section",
    { class: "card" },
    el("h2", {}, `${signal} (${unit})`),
    el(
      "div",
      { class: "charts" },
      chart(`Results in the 90% band, by ${period}`, {
        measure: "coverage_90",
        say: percent,
        aim: 0.9,
        top: 1,
      }),
      chart(`Mean error (●) and the last value's (○), by ${period}`, {
        measure: "mae",
        baseline: "last_value_mae",
        say: amount,
      }),
    ),
    table("Group", [overall, ...treatment, ...checkpoints]),
    table(`From (${period})`, periods.toReversed()),
    el(
      "p",
      { class: "muted" },
      "Ranges are 95% intervals over patients, where there are at least five.",
    ),
  );
}

function table(heading, groups) {
  const number = (tag, ...content) => el(tag, { class: "number" }, content);
  const figure = ({ value, lower, upper }, say) =>
    number(
      "td",
      say(value),
      lower !== null && el("span", { class: "interval" }, `${say(lower)} to ${say(upper)}`),
    );
  const headings = ["Results", "Patients", ...COLUMNS.map(([, title]) => title)];
  const row = ({ name, results, patients, figures }) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, name),
      [results, patients].map((total) => number("td", count(total))),
      COLUMNS.map(([measure, , say]) => figure(figures[measure], say)),
    );
  const head = el(
    "tr",
    {},
    el("th", {}, heading),
    headings.map((title) => number("th", title)),
  );
  return el(
    "div",
    { class: "scrolls", tabindex: 0 },
    el("table", {}, el("thead", {}, head), el("tbody", {}, groups.map(row))),
  );
}
