// Why the picture is missing or out of date: said over the chart, and beside the field at fault.

import { hasKey, useKey } from "./api.js";
import { button, byId, el, fill } from "./dom.js";
import { sentence } from "./prose.js";
import { reveal } from "./record-form.js";
import { isAwaitingReply, on, retry, state } from "./state.js";

export const needsKey = (problem) => [401, 403].includes(problem?.status) && !problem.isLink;

const retryIfFailed = () => state.problem && retry();
let afterKey = retryIfFailed;

export function askForKey(then = retryIfFailed) {
  afterKey = then;
  byId("key-form").hidden = false;
}

on("patient", () => (afterKey = retryIfFailed));

on("shown", () => {
  const { problem, shown } = state;
  if (problem?.field) reveal(problem.field);
  const isStale = Boolean(problem && shown);
  byId("workspace").classList.toggle("stale", isStale);
  byId("outlook").inert = byId("findings").inert = isStale;
  const target = markField();
  if (target && !shown) target.closest("details")?.setAttribute("open", "");
  if (needsKey(problem)) askForKey();
  fill(byId("status"), problem && notice(problem, target));
});

on("edit shown", () => (byId("workspace").ariaBusy = isAwaitingReply()));

// Building a form again wipes its marks.
on("plans record", () => queueMicrotask(markField));

function notice(problem, target) {
  const isKeyless = problem.status === 401 && !problem.isLink && !hasKey();
  const message = isKeyless ? "Enter an access key above." : sentence(problem.message);
  const goToField = () => {
    const field = markField();
    field.closest("details")?.setAttribute("open", "");
    (field.querySelector("input, select, button") ?? field).focus();
  };
  return el(
    "div",
    {},
    el("strong", {}, state.shown ? "These curves are out of date" : "No forecast yet"),
    el("p", {}, problem.field && !target ? `${problem.field}: ${problem.message}` : message),
    target && button("Go to the field", goToField, { class: "" }),
    !problem.field &&
      !problem.isLink &&
      !needsKey(problem) &&
      button("Try again", () => retry(), { class: "" }),
  );
}

/** Marks the field at fault, or else the nearest thing around it, and returns that. */
function markField() {
  byId("field-error")?.remove();
  for (const marked of document.querySelectorAll('[aria-describedby="field-error"]')) {
    marked.removeAttribute("aria-invalid");
    marked.removeAttribute("aria-describedby");
  }
  const { field, message } = state.problem ?? {};
  if (!field) return null;
  const holds = ({ dataset: { path } }) =>
    field === path || field.startsWith(`${path}.`) || field.startsWith(`${path}[`);
  const target = [...document.querySelectorAll("[data-path]")].findLast(holds);
  if (!target) return null;
  if (target.matches("input, select")) target.setAttribute("aria-invalid", "true");
  target.setAttribute("aria-describedby", "field-error");
  target.closest("div").append(el("p", { id: "field-error", class: "error" }, sentence(message)));
  return target;
}

byId("key-button").addEventListener("click", () => {
  askForKey();
  byId("key").focus();
});

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value.trim());
  event.target.reset();
  event.target.hidden = true;
  byId("key-button").textContent = "Change key";
  byId("key-button").focus();
  afterKey();
});
