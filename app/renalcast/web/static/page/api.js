// The access key lives in this variable and nowhere else.
let key = "";

export const useKey = (value) => (key = value);
export const hasKey = () => key !== "";

/** A refusal. `field` is the path of the request's field at fault, where there is one. */
export class Problem extends Error {
  constructor(message, { field, status } = {}) {
    super(message);
    Object.assign(this, { field, status });
  }
}

const TIMEOUT_MS = 30_000;

/** GETs `path`, or POSTs `body` to it. Paths are relative, so a proxy may add a prefix. */
export async function call(path, { body, bearer = key } = {}) {
  const headers = {};
  if (bearer) headers.Authorization = `Bearer ${encodeURIComponent(bearer)}`;
  if (body) headers["Content-Type"] = "application/json";
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  let response, content;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal });
    content = await response.json();
  } catch {
    const cause = response ? `answered with status ${response.status}` : "could not be reached";
    throw new Problem(`The server ${cause}.`);
  }
  if (response.ok) return content;
  const detail = content.detail ?? content.title ?? `Status ${response.status}.`;
  const { field } = content;
  throw new Problem(detail.replace(`${field}: `, ""), { field, status: response.status });
}
