// The API's text as a clinician reads it. Emphasis leaves the words as they are.

import { reworded } from "../picture/wording.js";
import { el } from "./dom.js";
import { state } from "./state.js";

/** A message as a sentence, without the names of the API's fields (see web/wording.py). */
export function sentence(message) {
  const words = reworded(message, state.setup.rewordings);
  return words.charAt(0).toUpperCase() + words.slice(1);
}

const BAND_OR_FIGURE =
  /(\(\d+% band [^)]*\)|(?<=about )[\d.]+ [^\s.,:]+|(?:under |over )?\d+%(?! band))/;

const emphasised = (words) =>
  words.split(BAND_OR_FIGURE).map((part, index) => {
    if (index % 2 === 0) return part;
    return part.startsWith("(") ? el("span", { class: "muted" }, part) : el("strong", {}, part);
  });

/** A line for each sentence, and for each item of a list. Figures stand out, and bands recede. */
export function scannable(paragraph) {
  const line = (words, look = "line") => el("span", { class: look }, emphasised(words));
  return paragraph.split(/(?<=\. )(?=[A-Z])/).map((words) => {
    if (!words.startsWith("Chances")) return line(words);
    const [lead, ...items] = words.split(/(?<=[:;] )/);
    return [line(lead), items.map((item) => line(item, "line item"))];
  });
}
