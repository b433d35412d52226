// Where a patient comes from: an example, a link to a stored forecast, or a blank form.

import { call } from "./api.js";
import { withOffset } from "./clock.js";
import { byId, el, fill } from "./dom.js";
import { openPatient, state } from "./state.js";

/** Opens a patient who is not the one that the address names. */
export function openOther(load, example = "") {
  history.replaceState(null, "", location.pathname);
  byId("examples").value = example;
  return openPatient(load);
}

export function openFirst() {
  const { examples } = state.setup;
  fill(
    byId("examples"),
    el("option", { value: "", disabled: true }, "Synthetic patients…"),
    examples.map(({ name, title }) => el("option", { value: name }, title)),
  );
  byId("examples").hidden = !examples.length;
  if (openLink()) return;
  if (examples.length) openExample(examples[0].name);
  else openBlank();
}

function openExample(name) {
  const { title } = state.setup.examples.find((example) => example.name === name);
  openOther(async () => {
    const { request, response } = await call(`page/examples/${name}`);
    return { request, answer: response, title, origin: "synthetic" };
  }, name);
}

export function openBlank() {
  const as_of = withOffset(Math.floor(Date.now() / 60_000) * 60_000);
  return openOther(() => ({ request: { as_of, history: { measurements: [] } }, origin: "typed" }));
}

/** The link is in the address's fragment, which a browser sends to no server and no proxy. */
function openLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (!link.has("forecast")) return false;
  const [id, token] = [encodeURIComponent(link.get("forecast")), link.get("token")];
  byId("examples").value = "";
  openPatient(async () => {
    const { request, response } = await (token
      ? call(`page/links/${id}`, { bearer: token }).catch(blameLink)
      : call(`v1/forecasts/${id}`));
    return { request, answer: response, origin: "stored" };
  });
  return true;
}

/** A key is no cure for a link that has run out. */
function blameLink(problem) {
  throw Object.assign(problem, { isLink: problem.status < 500 });
}

addEventListener("hashchange", openLink);
byId("examples").addEventListener("change", ({ target }) => openExample(target.value));
byId("new-patient").addEventListener("click", openBlank);
