// What each column holds, by its heading or, without one, by its cells.

import { findUnit } from "../picture/units.js";
import { dateParts, isClock } from "./dates.js";
import { Unreadable } from "./table.js";

// Whole names only, so that "urine creatinine" and "creatinine clearance" match nothing.
const SIGNALS = {
  creatinine: /^(creatinine?|creat|crea|cr|scr|kreatinin)$/,
  bun: /^(bun|urea nitrogen|urea n|urea)$/,
  potassium: /^(potassium|kalium|k)$/,
  bicarbonate: /^(bicarbonate|bicarb|hco3|tco2|total co2|co2 total|co2)$/,
  urine_output: /^(urine|urine output|urine volume|uo|uop|diuresis)$/,
};
const KINDS = {
  ihd: /^(ihd|hd|(intermittent )?ha?emodialysis)$/,
  sled: /^(sled|pirrt)$/,
  crrt: /^(crrt|ckrt|cvvh|cvvhd|cvvhdf)$/,
  pd: /^(pd|peritoneal( dialysis)?)$/,
};
const ROLES = {
  start: /^(start|started|from|begin) ?(date ?)?(time|at)?$/,
  end: /^(end|ended|stop|stopped|to|until) ?(date ?)?(time|at)?$/,
  time: /^((collect(ed|ion)|specimen|sample|draw|chart|lab) ?)?(date|time|date ?(and )?time|timestamp)$|^(collected|drawn|taken|when)( at)?$/,
  signal: /^(signal|test|lab|analyte|component|measurement|label|item)( ?name)?$/,
  value: /^(value|result|valuenum|result value)$/,
  unit: /^(units?|uom|valueuom)$/,
  kind: /^(kind|modality|dialysis|treatment|type|mode)$/,
  patient: /^((patient|subject) ?(id)?|mrn)$/,
  effluent_ml_kg_h: /^effluent( ml kg h)?$/,
  blood_flow_ml_min: /^blood flow( ml min)?$/,
};
const LONGEST_NAME = 80;
const HEADER_WITHIN = 30;

const plainWords = (cell) =>
  cell
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, " ")
    .trim();

const findIn = (patterns, known, words) =>
  Object.keys(known).find((name) => plainWords(name) === words || patterns[name]?.test(words));

export const kindNamed = (cell, glossary) => findIn(KINDS, glossary.treatments, plainWords(cell));

/** "Serum creatinine (mg/dL)" gives `{signal, unit}`, and what is no known test gives null. */
export function signalNamed(cell, glossary) {
  if (cell.length > LONGEST_NAME) return null;
  const withUnit = cell.match(/^(.+?) ?[([](.+)[)\]]$/) ?? cell.match(/^(.+?),?(?: in)?[ _](\S+)$/);
  for (const [name, unit] of [[cell], ...(withUnit ? [withUnit.slice(1)] : [])]) {
    const words = plainWords(name).replace(
      /^(serum|plasma|blood|s|p) | (serum|plasma|blood|level)$/g,
      "",
    );
    const signal = findIn(SIGNALS, glossary.signals, words);
    if (signal && (!unit || findUnit(glossary.signals[signal], unit))) {
      return { signal, unit, isUrea: words === "urea" };
    }
  }
  return null;
}

function headed(heading, glossary) {
  const words = plainWords(heading);
  const role = Object.keys(ROLES).find((name) => ROLES[name].test(words));
  if (role) return { heading, role };
  const test = signalNamed(heading, glossary);
  return { heading, role: test ? "result" : null, test };
}

function guessed(cell, glossary) {
  if (dateParts(cell) || isClock(cell)) return "time";
  if (signalNamed(cell, glossary)) return "signal";
  if (kindNamed(cell, glossary)) return "kind";
  if (Object.values(glossary.signals).some((signal) => findUnit(signal, cell))) return "unit";
  return /^[<>]?[\d.,]/.test(cell) ? "value" : null;
}

const isHeader = (columns) =>
  columns.some(({ role }) => role === "time" || role === "start") &&
  columns.some(({ role }) => ["result", "value", "kind"].includes(role));

/** `{columns, rows}`, where a title above the header has gone and each row is one moment. */
export function findColumns(rows, glossary) {
  const top = rows.slice(0, HEADER_WITHIN);
  for (const [index, { cells }] of top.entries()) {
    const columns = cells.map((cell) => headed(cell, glossary));
    const below = rows.slice(index + 1);
    if (isHeader(columns)) {
      return { columns, rows: below.filter((row) => row.cells.join() !== cells.join()) };
    }
    if (isFlowsheet(cells, below, glossary)) return turned(rows[index], below, glossary);
  }
  return withoutHeader(rows, glossary);
}

/** A flowsheet has the times across the top and a test on each row. */
function isFlowsheet(cells, below, glossary) {
  const last = cells.findLast(Boolean);
  const next = below[0]?.cells ?? [];
  return (
    dateParts(last) &&
    cells.slice(2).every((cell) => !cell || dateParts(cell)) &&
    !guessed(cells[0], glossary) &&
    !next.some(dateParts) &&
    below.some((row) => signalNamed(row.cells[0], glossary))
  );
}

function turned(header, below, glossary) {
  const unitAt = header.cells.findIndex((cell) => ROLES.unit.test(plainWords(cell)));
  const names = below.map(({ cells }) =>
    cells[unitAt] ? `${cells[0]} (${cells[unitAt]})` : cells[0],
  );
  const width = below.reduce((widest, { cells }) => Math.max(widest, cells.length), 0);
  const rows = Array.from({ length: width }, (_, at) => ({
    line: header.line,
    cells: [header.cells[at] ?? "", ...below.map(({ cells }) => cells[at] ?? "")],
  }));
  return {
    columns: ["time", ...names].map((name) => headed(name, glossary)),
    rows: rows.filter((_, at) => at > 0 && at !== unitAt),
  };
}

function withoutHeader(rows, glossary) {
  const rolesOf = ({ cells }) => cells.map((cell) => guessed(cell, glossary));
  const isEntry = (roles) =>
    roles.includes("time") && (roles.includes("value") || roles.includes("kind"));
  const first = rows.findIndex((row) => isEntry(rolesOf(row)));
  const line = rows[Math.max(first, 0)].line;
  const wanted = "Add a header such as “Time, Creatinine (mg/dL)” or “Kind, Start, End”.";
  if (first < 0) throw new Unreadable(line, `no dated results or dialysis were found. ${wanted}`);
  const { cells } = rows[first];
  const roles = rolesOf(rows[first]);
  const above = rows[first - 1]?.cells ?? [];
  const hasUnknownHeader = above.filter(Boolean).length > 1 && !roles.includes("signal");
  if (hasUnknownHeader || roles.filter((role) => role === "value").length > 1) {
    throw new Unreadable(line, `it is not clear what the columns hold. ${wanted}`);
  }
  if (roles.includes("kind")) {
    const start = roles.indexOf("time");
    if (cells.some(isClock)) throw new Unreadable(line, `dialysis rows need a header. ${wanted}`);
    [roles[start], roles[start + 1]] = ["start", "end"];
  }
  return {
    columns: roles.map((role, at) => ({ role, heading: `column ${at + 1}` })),
    rows: rows.slice(first),
  };
}
