// Each module below wires itself to the page. The chart comes first: the rest read its scene.
import "./chart.js";
import "./outlook.js";
import "./findings.js";
import "./handles.js";
import "./plans-form.js";
import "./record-form.js";
import "./paste.js";
import "./files.js";
import "./problems.js";
import "./print.js";

import { call } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { local } from "./clock.js";
import { openFirst } from "./sources.js";
import { on, state } from "./state.js";

const ORIGINS = { synthetic: "Synthetic", stored: "Stored forecast" };

on("patient edit", () => {
  const { request, title, origin, isEdited } = state.patient ?? {};
  const { id, age_years, sex, weight_kg, esrd } = request?.patient ?? {};
  const badge = (words) => el("span", { class: "badge" }, words);
  fill(
    byId("patient-title"),
    request ? (title ?? (id ? `Patient ${id}` : "Unnamed patient")) : "Compare dialysis plans",
    ORIGINS[origin] && !(origin === "stored" && isEdited) && badge(ORIGINS[origin]),
    isEdited && origin !== "typed" && badge("Edited"),
  );
  byId("undo").hidden = !isEdited || origin === "typed";
  const nowMs = Date.parse(request?.as_of);
  const facts = [
    age_years && `${age_years} years`,
    sex,
    weight_kg && `${weight_kg} kg`,
    esrd && "ESRD",
    nowMs && `as of ${local(nowMs).full}`,
  ];
  byId("patient-facts").textContent = facts.filter(Boolean).join(" · ");
});

byId("undo").addEventListener("click", () => state.patient.undoEdits());

try {
  state.setup = await call("page/setup");
  byId("key-button").hidden = !state.setup.needs_key;
  openFirst();
} catch (problem) {
  fill(byId("status"), el("div", {}, `${problem.message} Reload the page to try again.`));
}
