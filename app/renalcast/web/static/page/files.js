// A file that is chosen or dropped: a request, a stored exchange, a FHIR bundle, or rows.

import { call } from "./api.js";
import { byId } from "./dom.js";
import { addRows } from "./paste.js";
import { askForKey, needsKey } from "./problems.js";
import { openBlank, openOther } from "./sources.js";
import { on } from "./state.js";

const MAX_MEGABYTES = 64;

const complain = (message) => (byId("file-error").textContent = message);

// Counts files and patients, so that a slow file never replaces whatever was opened after it.
let openings = 0;

on("patient", () => {
  openings += 1;
  complain("");
});

async function openFiles([file, ...others]) {
  if (!file) return;
  if (others.length) return complain("Open one file at a time.");
  if (file.size > MAX_MEGABYTES * 2 ** 20) return complain(`The file is over ${MAX_MEGABYTES} MB.`);
  const opening = ++openings;
  const isWanted = () => opening === openings;
  const text = await file.text();
  if (!isWanted()) return;
  if (text.includes("\0")) {
    return complain(
      "This is not UTF-8 text. From a spreadsheet, copy the rows and paste them under “Patient data”.",
    );
  }
  if (!/^\s*[{[]/.test(text)) return openRows(text);
  let content;
  try {
    content = JSON.parse(text);
  } catch (error) {
    return complain(`The file is not valid JSON: ${error.message}`);
  }
  if (content.resourceType === "Bundle")
    return openChecked("page/bundles", { bundle: content }, isWanted);
  if (content.bundle) return openChecked("page/bundles", content, isWanted);
  const request = content.response ? content.request : content;
  if (request?.history) return openChecked("page/requests", request, isWanted);
  complain("The file is neither a forecast request (it has no “history”) nor a FHIR Bundle.");
}

async function openRows(text) {
  await openBlank();
  byId("rows").value = text;
  addRows();
}

/** The server reads the file first, so a refused one costs nothing that was on the page. */
async function openChecked(path, content, isWanted) {
  try {
    const patient = await call(path, { body: JSON.stringify(content) });
    if (isWanted()) openOther(() => ({ ...patient, origin: "file" }));
  } catch (problem) {
    if (!isWanted()) return;
    if (needsKey(problem)) askForKey(() => openChecked(path, content, isWanted));
    const { field, message } = problem;
    complain(field ? `The file was refused at ${field}: ${message}` : message);
  }
}

byId("open-file").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  openFiles([...target.files]);
  target.value = "";
});

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  openFiles([...event.dataTransfer.files]);
});
