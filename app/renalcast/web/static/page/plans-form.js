import { shownUnit } from "../picture/units.js";
import { button, byId, el, refill, removeButton, swatch } from "./dom.js";
import { bind, checkbox, clearIntensity, intensityField, row } from "./fields.js";
import { kindChoices, signalChoices, unitChoices } from "./fields.js";
import {
  durationOf,
  firstKind,
  horizonOf,
  isRunning,
  newSession,
  sideOf,
  unusedName,
} from "./plans.js";
import { edited, emit, glossary, model, on, state } from "./state.js";

const SESSION_GAP_H = 24;

on("patient plans", () => {
  const request = state.patient?.request;
  const plans = request?.plans;
  refill(
    byId("plans"),
    plans?.map((plan, index) => planCard(plan, index, plans)),
    plans &&
      button(
        "+ Add a plan",
        change(() => plans.push({ name: unusedName(plans), treatments: [] })),
        { class: "" },
      ),
    plans &&
      model().usual_care &&
      !plans.some((plan) => plan.usual_care) &&
      button(
        "+ Add usual care",
        change(() => plans.push({ name: "Usual care", treatments: [], usual_care: true })),
        { class: "" },
      ),
    request && optionsCard(request),
  );
});

/** A listener that makes a change to the plans' shape, so that the form is built again. */
const change = (edit) => (event) => {
  edit(event);
  emit("plans");
  edited();
};

const removeFrom = (list, index, what) =>
  removeButton(
    what,
    change(() => list.splice(index, 1)),
  );

function planCard(plan, index, plans) {
  const path = `plans[${index}]`;
  const canAddSession = firstKind(glossary(), false);
  return el(
    "div",
    { class: "card plan", role: "group", "aria-label": `Plan ${index + 1}`, "data-path": path },
    el(
      "div",
      { class: "plan-head" },
      swatch(index),
      bind(plan, path).bare("Plan name", "name", { placeholder: "Name" }),
      plans.length > 1 && removeFrom(plans, index, "plan"),
    ),
    plan.usual_care
      ? el("p", { class: "muted" }, "Usual care, as in the model's training data.")
      : [
          continuousSwitch(plan),
          plan.treatments.map((run, at) =>
            treatmentItem(
              run,
              `${path}.treatments[${at}]`,
              removeFrom(plan.treatments, at, "treatment"),
            ),
          ),
          plan.rules?.map((rule, at) =>
            ruleItem(rule, `${path}.rules[${at}]`, removeFrom(plan.rules, at, "rule")),
          ),
          el(
            "div",
            { class: "actions" },
            canAddSession &&
              button(
                "+ Session",
                change(() => plan.treatments.push(nextSession(plan))),
              ),
            canAddSession &&
              button(
                "+ Rule",
                change(() => (plan.rules ??= []).push(newRule())),
              ),
          ),
        ],
  );
}

function continuousSwitch(plan) {
  const { as_of, history } = state.patient.request;
  const isContinuous = (run) => glossary().treatments[run.kind]?.continuous;
  const running = history.treatments?.find(
    (run) => isContinuous(run) && isRunning(run, Date.parse(as_of)),
  );
  const kind = running?.kind ?? firstKind(glossary(), true);
  if (!kind) return null;
  const toggle = change((isOn) => {
    plan.treatments = plan.treatments.filter((run) => run.kind !== kind);
    if (isOn) plan.treatments.unshift({ kind, start_hours: 0, duration_hours: null });
  });
  const label = `${running ? "Continue" : "Start"} ${glossary().treatments[kind].short}`;
  return checkbox(
    label,
    plan.treatments.some((run) => run.kind === kind),
    toggle,
  );
}

function nextSession(plan) {
  const sessions = plan.treatments.filter((run) => !glossary().treatments[run.kind]?.continuous);
  const startH = Math.max(
    0,
    ...sessions.map((run) => (Number(run.start_hours) || 0) + SESSION_GAP_H),
  );
  return newSession(glossary(), startH < horizonOf(state.patient.request) ? startH : 0);
}

function durationField(run, path) {
  run.duration_hours = durationOf(run, glossary());
  return bind(run, path).number("For (h)", "duration_hours", { blank: null, placeholder: "no end" });
}

function treatmentItem(run, path, remove) {
  const fields = bind(run, path);
  const kind = glossary().treatments[run.kind];
  const after = change(() => {
    clearIntensity(run);
    delete run.duration_hours;
    if (glossary().treatments[run.kind]?.continuous) delete run.repeat_every_hours;
  });
  const hadBefore = state.patient.request.history.treatments?.some((had) => had.kind === run.kind);
  const repeats = !kind?.continuous || run.repeat_every_hours;
  return el(
    "div",
    { class: "plan-item", "data-path": path },
    row(
      {},
      fields.choice("Kind", "kind", kindChoices(glossary()), { after }),
      intensityField(fields, kind, hadBefore ? "as before" : "usual"),
      remove,
    ),
    row(
      {},
      fields.number("Start (h)", "start_hours", { placeholder: "0" }),
      durationField(run, path),
      repeats && fields.number("Every (h)", "repeat_every_hours", { placeholder: "once" }),
    ),
  );
}

/** A starting point for a limit on `name`: its usual danger level, in the units on show. */
function usualLimit(name) {
  const signal = glossary().signals[name];
  const unit = shownUnit(signal, state.system);
  const level = signal.danger_above ?? signal.danger_below;
  const side = signal.danger_above === null ? "below" : "above";
  return {
    signal: name,
    [side]: Number(((level ?? 0) / unit.factor).toPrecision(3)),
    unit: unit.name,
  };
}

function newRule() {
  const { kind, duration_hours } = newSession(glossary(), 0);
  return {
    every_hours: 12,
    if: usualLimit(glossary().main_signal),
    then: { kind, duration_hours },
  };
}

function ruleItem(rule, path, remove) {
  const limit = rule.if;
  const side = sideOf(limit);
  const picked = { signal: limit.signal, side, then: rule.then.kind ?? rule.then };
  const pick = bind(picked, `${path}.if`);
  const onSignal = change(() => (rule.if = usualLimit(picked.signal)));
  const onSide = change(
    () => (rule.if = { ...limit, [side]: undefined, [picked.side]: limit[side] }),
  );
  const onAction = change(
    () => (rule.then = picked.then === "stop" ? "stop" : { kind: picked.then }),
  );
  const units = unitChoices(glossary().signals[limit.signal]);
  return el(
    "div",
    { class: "plan-item", role: "group", "aria-label": "Rule", "data-path": path },
    row(
      {},
      bind(rule, path).number("Check every (h)", "every_hours"),
      pick.choice("If", "signal", signalChoices(glossary()), { after: onSignal }),
      remove,
    ),
    row(
      {},
      pick.choice(
        "Is",
        "side",
        [
          ["above", "over"],
          ["below", "under"],
        ],
        { after: onSide },
      ),
      bind(limit, `${path}.if`).number("Level", side),
      bind(limit, `${path}.if`).choice("Unit", "unit", units),
    ),
    row(
      {},
      pick.choice("Then", "then", [...kindChoices(glossary()), ["stop", "Stop"]], {
        after: onAction,
      }),
      rule.then !== "stop" && durationField(rule.then, `${path}.then`),
    ),
  );
}

function optionsCard(request) {
  const fields = bind(request, "");
  const models = [...new Set(state.setup.models.map(({ name }) => name))];
  request.horizon_hours ??= request.at_hours ? Math.max(...request.at_hours) : horizonOf(request);
  if (models.length > 1) request.model ??= model().name;
  const horizons = [24, 48, 72, 120, 168].map((hours) => [hours, `${hours} h`]);
  return el(
    "div",
    { class: "card plan" },
    row(
      {},
      fields.choice("Look ahead", "horizon_hours", horizons),
      thresholdField(request),
      models.length > 1 &&
        fields.choice(
          "Model",
          "model",
          models.map((name) => [name, name]),
          {
            after: change(() => emit("record")),
            size: "wide",
          },
        ),
    ),
    el(
      "small",
      {},
      "On the chart, drag a bar to move it or its edge to resize it. Double-click a lane to add a session.",
    ),
  );
}

function thresholdField(request) {
  const name = glossary().main_signal;
  const index = request.thresholds?.findIndex((limit) => limit.signal === name) ?? -1;
  const unit = shownUnit(glossary().signals[name], state.system).name;
  const limit = request.thresholds?.[index] ?? { signal: name, unit };
  const side = sideOf(limit);
  const after = () => {
    const others = (request.thresholds ?? []).filter((each) => each !== limit);
    if (limit[side] !== undefined) others.splice(Math.max(index, 0), 0, limit);
    request.thresholds = others;
    edited();
  };
  const fields = bind(limit, `thresholds[${Math.max(index, 0)}]`);
  return fields.number(`Threshold (${limit.unit})`, side, {
    after,
    placeholder: "usual",
    size: "medium",
  });
}
