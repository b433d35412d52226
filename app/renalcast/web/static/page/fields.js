// Inputs bound to one field of the request. The server judges what is typed; `data-path` is how
// its refusal finds the way back to the input.

import { local, withOffset } from "./clock.js";
import { el } from "./dom.js";
import { edited } from "./state.js";

/** Text that is no plain number goes in a list, which every field refuses: never as a blank. */
function typedNumber(typed) {
  const isGrouped = /^[1-9]\d{0,2},\d{3}$/.test(typed);
  return /^-?(\d+[.,]?\d*|[.,]\d+)$/.test(typed) && !isGrouped
    ? Number(typed.replace(",", "."))
    : [typed];
}

const labelled = (label, control, size) =>
  el("label", { class: `field ${size ?? ""}` }, el("span", {}, label), control);

/**
 * Makes inputs for the fields of `target`, which lies at `path` in the request. Options: `blank`
 * (what an empty input means), `placeholder`, `size`, and `after`, to run on each change.
 */
export function bind(target, path) {
  const pathTo = (key) => (path ? `${path}.${key}` : key);

  function control(tag, key, attributes, read, { after = edited }, ...children) {
    const oninput = ({ target: input }) => {
      target[key] = read(input);
      after();
    };
    const common = { "data-path": pathTo(key), autocomplete: "off", oninput };
    return el(tag, { ...common, ...attributes }, children);
  }

  function typed(key, attributes, parse, options) {
    const read = ({ value }) => (value.trim() === "" ? options.blank : parse(value.trim()));
    const shown = {
      value: target[key] ?? "",
      placeholder: options.placeholder,
      spellcheck: "false",
    };
    return control("input", key, { ...shown, ...attributes }, read, options);
  }

  return {
    bare: (label, key, options = {}) => typed(key, { "aria-label": label }, String, options),

    text: (label, key, options = {}) =>
      labelled(label, typed(key, {}, String, options), options.size),

    number: (label, key, options = {}) =>
      labelled(label, typed(key, { inputmode: "decimal" }, typedNumber, options), options.size),

    time(label, key, options = {}) {
      const ms = Date.parse(target[key]);
      const value = Number.isNaN(ms) ? "" : local(ms).iso.slice(0, 16);
      const attributes = { type: "datetime-local", max: "9998-12-31T23:59", value };
      // A half-typed time reads as empty, and must not pass for one that was left blank.
      const read = ({ value: wall, validity }) =>
        wall ? withOffset(Date.parse(wall)) : validity.badInput ? "incomplete" : undefined;
      return labelled(
        label,
        control("input", key, attributes, read, options),
        options.size ?? "wide",
      );
    },

    /** `choices` are [value, words] pairs. A value from a file that is not among them is kept. */
    choice(label, key, choices, options = {}) {
      const current = target[key] ?? undefined;
      const isListed = choices.some(([value]) => value === current);
      const all = isListed ? choices : [[current, String(current ?? "Choose…")], ...choices];
      const items = all.map(([value, words]) =>
        el("option", { selected: value === current }, words),
      );
      const read = (select) => all[select.selectedIndex][0];
      return labelled(label, control("select", key, {}, read, options, items), options.size);
    },
  };
}

export const checkbox = (label, checked, onchange, attributes) =>
  el(
    "label",
    { class: "check" },
    el("input", {
      type: "checkbox",
      autocomplete: "off",
      checked,
      onchange: ({ target }) => onchange(target.checked),
      ...attributes,
    }),
    label,
  );

export const row = (attributes, ...fields) => el("div", { class: "fields", ...attributes }, fields);

const choicesOf = (table, words) =>
  Object.entries(table).map(([name, each]) => [name, each[words]]);

export const kindChoices = (glossary) => choicesOf(glossary.treatments, "short");
export const signalChoices = (glossary) => choicesOf(glossary.signals, "label");
export const unitChoices = (signal) => (signal?.choices ?? []).map((unit) => [unit, unit]);

const INTENSITY_LABELS = {
  effluent_ml_kg_h: "Effluent mL/kg/h",
  blood_flow_ml_min: "Blood mL/min",
  amount: "Amount",
};

export function intensityField(fields, kind, placeholder) {
  const key = kind?.intensity;
  return key && fields.number(INTENSITY_LABELS[key], key, { placeholder, size: "medium" });
}

/** One kind's intensity means nothing for another. */
export function clearIntensity(run) {
  for (const key of Object.keys(INTENSITY_LABELS)) delete run[key];
}
