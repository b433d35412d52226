// Pasted text into rows of cells.

const MAX_CHARACTERS = 4_000_000;

/** Rows that cannot be read without a guess. The message names the line and the fix. */
export class Unreadable extends Error {
  constructor(line, problem) {
    super(line ? `Line ${line}: ${problem}` : problem);
  }
}

const SEPARATORS = ["\t", ";", "|", ","];
const SAMPLE_LINES = 200;

/** A comma may be a decimal mark, so any other separator that most lines hold comes first. */
function separatorOf(text) {
  const lines = text.replace(/"[^"]*"/g, "").split("\n", SAMPLE_LINES);
  const counts = SEPARATORS.map((mark) => lines.filter((line) => line.includes(mark)).length);
  return SEPARATORS.find((_, index) => counts[index] > Math.max(...counts) / 2) ?? "\t";
}

/** `[{line, cells}]`, without empty rows. */
export function splitRows(pasted) {
  if (pasted.length > MAX_CHARACTERS) {
    throw new Unreadable(
      0,
      `That is over ${MAX_CHARACTERS / 1e6} million characters. Paste fewer rows.`,
    );
  }
  const text = pasted
    .replace(/\r\n?/g, "\n")
    .replace(/[\u200b\ufeff]/g, "")
    .normalize("NFKC");
  const mark = separatorOf(text);
  const cell = new RegExp(`(?: *"([^"]*(?:""[^"]*)*)" *|([^${mark}\n]*))([${mark}\n]|$)`, "g");
  const rows = [];
  let [line, nextLine, cells] = [1, 1, []];
  for (const [whole, quoted, bare, end] of text.matchAll(cell)) {
    cells.push((quoted?.replaceAll('""', '"') ?? bare).replace(/\s+/g, " ").trim());
    nextLine += whole.split("\n").length - 1;
    if (end === mark) continue;
    if (cells.some(Boolean)) rows.push({ line, cells });
    [line, cells] = [nextLine, []];
  }
  return rows;
}
