// The factors come from the server's glossary; this only looks them up.

const fold = (unit) => String(unit).normalize("NFKC").replace(/\s/g, "").toLowerCase();

/** `{factor, volume, per_kg}`, where `factor` leads to the signal's own unit. Else undefined. */
export function findUnit({ units }, spelling) {
  return Object.hasOwn(units, fold(spelling)) ? units[fold(spelling)] : undefined;
}

/** How a signal is shown in `system`, which is "conventional" or "si". */
export function shownUnit(signal, system) {
  const { label, unit } = system === "si" ? signal.si : signal;
  return { label, name: unit, factor: findUnit(signal, unit).factor };
}

/** What to multiply by to go from `spelling` to the unit `shown`. NaN if that is not known. */
export function factorTo(shown, signal, spelling, weightKg) {
  const unit = findUnit(signal, spelling);
  return unit ? (unit.factor * (unit.per_kg ? weightKg : 1)) / shown.factor : NaN;
}

/** The system of the latest main result, which is the one that the answer speaks in. */
export function systemOf(answer, glossary) {
  const unit = answer.data_used.last_results[glossary.main_signal]?.unit ?? "";
  return fold(unit).includes("mol") ? "si" : "conventional";
}
