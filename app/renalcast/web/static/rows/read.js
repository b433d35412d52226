// Spreadsheet rows into results or dialysis runs. Either all rows are read, or none.

import { findUnit } from "../picture/units.js";
import { findColumns, kindNamed, signalNamed } from "./columns.js";
import { dateOrder, dateParts, readTime } from "./dates.js";
import { Unreadable, splitRows } from "./table.js";

const BLANK = /^(|-+|–|—|\.|n\/?a|#n\/a|nan|null|none)$/i;
const SUMMARY = /^(total|sum|mean|average)s?:?$/i;
const RUNNING = /^(running|ongoing|now|current|in progress)$/i;
// A number, then perhaps a unit or the laboratory's flag.
const VALUE = /^\+?(-?(?:\d{1,3}(?:[ ']\d{3})+(?![\d])|[\d.,])[\d.,]*(?:e[+-]?\d+)?) ?(.*)$/i;
const FLAG = / ?(\((h|l|hh|ll|high|low|a|c)\)|(?<=^| )(h|l|hh|ll|high|low)|[*!↑↓▲▼]+)$/i;
const LONGEST_VALUE = 40;

/**
 * Returns `{measurements, treatments, leftOut}`, or throws `Unreadable`. `options` has `glossary`,
 * and what the user said of rows that do not say: `order`, `defaultUnit` and `defaultTime`.
 */
export function readRows(text, options) {
  const all = splitRows(text);
  if (!all.length) throw new Unreadable(0, "Paste some rows first.");
  const { columns, rows } = findColumns(all, options.glossary);
  const cellsOf = ({ cells }, ...roles) =>
    columns.flatMap(({ role }, at) => (roles.includes(role) && cells[at] ? [cells[at]] : []));
  const everyCell = (...roles) => rows.flatMap((row) => cellsOf(row, ...roles));
  const patients = new Set(everyCell("patient"));
  if (patients.size > 1)
    throw new Unreadable(0, "These rows are of several patients. Paste one patient's.");
  const found = { measurements: [], treatments: [], leftOut: [], patientId: [...patients][0] };
  const sheet = {
    ...options,
    found,
    columns,
    cellsOf,
    order: options.order || dateOrder(everyCell("time", "start", "end")),
    decimalMarks: decimalMarks(everyCell("value", "result")),
  };
  const has = (role) => columns.some((column) => column.role === role);
  for (const { heading, role } of columns) {
    if (heading && !role) found.leftOut.push(`the column “${heading}”`);
  }
  for (const row of rows) {
    if (row.cells.slice(columns.length).some(Boolean)) {
      throw new Unreadable(
        row.line,
        "it has more cells than there are columns. Is a decimal comma splitting a value?",
      );
    }
    if (isRemark(row)) found.leftOut.push(`line ${row.line}, which has no time`);
    else (has("kind") && !has("value") && !has("result") ? readRun : readResults)(row, sheet);
  }
  if (has("kind") && !found.treatments.length) {
    throw new Unreadable(
      0,
      "Dialysis goes in rows of its own, with the header “Kind, Start, End”.",
    );
  }
  if (!found.measurements.length && !found.treatments.length) {
    throw new Unreadable(
      0,
      `No result of a known test was found. ${found.leftOut.length ? `Left out: ${found.leftOut[0]}.` : ""}`.trim(),
    );
  }
  return found;
}

/** A note or a total beneath the table. */
function isRemark({ cells }) {
  const [first, ...rest] = cells.filter(Boolean);
  return SUMMARY.test(first) || (!rest.length && !dateParts(first) && !/^[\d.,]+$/.test(first));
}

/** A date and a time of day may stand in two columns, in either order. */
function timeOf(role, row, sheet) {
  const cells = sheet.cellsOf(row, role);
  const dates = cells.filter(dateParts);
  if (dates.length > 1)
    throw new Unreadable(row.line, "it has two dates. Keep the one when the sample was taken.");
  if (!cells.length) throw new Unreadable(row.line, `it has no ${role}.`);
  return readTime(
    [...dates, ...cells.filter((cell) => !dates.includes(cell))].join(" "),
    row.line,
    sheet,
  );
}

function readRun(row, sheet) {
  const [named = ""] = sheet.cellsOf(row, "kind");
  const kind = kindNamed(named, sheet.glossary);
  if (!kind) {
    const kinds = Object.values(sheet.glossary.treatments).map(({ short }) => short);
    throw new Unreadable(
      row.line,
      `“${named}” is not a kind of dialysis. Use one of ${kinds.join(", ")}.`,
    );
  }
  const [end = ""] = sheet.cellsOf(row, "end");
  if (BLANK.test(end))
    throw new Unreadable(row.line, "this run has no end. Give one, or write “running”.");
  // One time of day for every row would make up the length of each run.
  const timed = { ...sheet, defaultTime: "" };
  const run = {
    kind,
    start: timeOf("start", row, timed),
    end: RUNNING.test(end) ? null : timeOf("end", row, timed),
  };
  for (const field of ["effluent_ml_kg_h", "blood_flow_ml_min"]) {
    const [cell = ""] = sheet.cellsOf(row, field);
    if (!BLANK.test(cell)) run[field] = readNumber(cell, row.line, sheet);
  }
  sheet.found.treatments.push(run);
}

function readResults(row, sheet) {
  sheet.columns.forEach(({ role, test }, at) => {
    const cell = row.cells[at] ?? "";
    if (role !== "value" && (role !== "result" || BLANK.test(cell))) return;
    const named = test ?? testOf(row, sheet);
    if (!named) return;
    if (!/^[+-]?[.,]?\d/.test(cell) || cell.length > LONGEST_VALUE) {
      const what = cell ? `“${cell.slice(0, LONGEST_VALUE)}”` : "the empty value";
      sheet.found.leftOut.push(`${what} on line ${row.line}, which is no exact number`);
      return;
    }
    const [, digits, after] = cell.match(VALUE);
    const signal = sheet.glossary.signals[named.signal];
    const stated = findUnit(signal, after) ? after : after.replace(FLAG, "");
    const unit = unitOf(named, stated || sheet.cellsOf(row, "unit")[0], row.line, sheet);
    const result = {
      time: timeOf("time", row, sheet),
      signal: named.signal,
      value: readNumber(digits, row.line, sheet),
      unit,
    };
    if (signal.collected && sheet.cellsOf(row, "start").length)
      result.start = timeOf("start", row, sheet);
    sheet.found.measurements.push(result);
  });
}

function testOf(row, sheet) {
  const { glossary, columns, defaultUnit } = sheet;
  if (!columns.some(({ role }) => role === "signal")) {
    if (defaultUnit) return { signal: glossary.main_signal };
    throw new Unreadable(
      row.line,
      "the test is not named. Add a header, or choose the creatinine unit below.",
    );
  }
  const [cell = ""] = sheet.cellsOf(row, "signal");
  const test = signalNamed(cell, glossary);
  if (!test)
    sheet.found.leftOut.push(cell ? `the test “${cell}”` : `line ${row.line}, which names no test`);
  return test;
}

function unitOf({ signal: name, unit: headed, isUrea }, stated, line, { glossary, defaultUnit }) {
  const signal = glossary.signals[name];
  const hasOneSize =
    signal.choices.every((choice) => findUnit(signal, choice).factor === 1) && !signal.collected;
  const assumed = hasOneSize ? signal.unit : name === glossary.main_signal && defaultUnit;
  const unit = stated || headed || assumed;
  const choices = signal.choices.join(", ");
  if (!unit) throw new Unreadable(line, `${signal.label} has no unit. Give one of ${choices}.`);
  if (!findUnit(signal, unit))
    throw new Unreadable(
      line,
      `“${unit}” is not a unit of ${signal.label}. Use one of ${choices}.`,
    );
  if (isUrea && !/mol/i.test(unit)) {
    throw new Unreadable(
      line,
      "urea by weight is not urea nitrogen. Give it in mmol/L, or name it BUN if that is what it is.",
    );
  }
  return unit;
}

const COULD_BE_THOUSANDS = /^[1-9]\d{0,2}[.,]\d{3}$/;

/** The marks that some value uses in a way that can only be decimal. */
function decimalMarks(cells) {
  const numbers = cells.map((cell) => cell.match(/^[\d.,]+/)?.[0] ?? "");
  const decimals = numbers.filter((digits) => !COULD_BE_THOUSANDS.test(digits));
  return new Set(decimals.map((digits) => digits.match(/^\d*([.,])\d+$/)?.[1]));
}

function readNumber(written, line, { decimalMarks: marks }) {
  let digits = written.replace(/[ ']/g, "");
  if (COULD_BE_THOUSANDS.test(digits)) {
    const isDecimal = digits.includes(".") ? !marks.has(",") : marks.has(",") && !marks.has(".");
    if (!isDecimal)
      throw new Unreadable(
        line,
        `“${written}” could be a decimal or thousands. Write it without a thousands mark.`,
      );
  } else if (/^\d{1,3}(,\d{3})+\.\d+$|^\d{1,3}(\.\d{3})+,\d+$/.test(digits)) {
    digits = digits.replace(/[.,](?=.*[.,])/g, "");
  }
  const value = Number(digits.replace(",", "."));
  if (!Number.isFinite(value)) throw new Unreadable(line, `“${written}” is not a number.`);
  return value;
}
