// The public REST API.

import { h, report } from "./dom.js";

async function request(path, options) {
  const response = await fetch(`/v1${path}`, options).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (response.status === 401) location.reload(); // to the sign-in form
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.detail ?? `The service answered ${response.status}.`);
}

export const get = async (path) => (await request(path)).json();
export const put = async (path, body) => (await request(path, { method: "PUT", body })).json();
export const remove = (path) => request(path, { method: "DELETE" });

export async function post(path, fields) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(fields) })).json();
}

// Not a plain link, so that a refusal is shown and not saved.
export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Until `signal` ends it. It goes on through errors, and rests while the tab is hidden.
export async function poll(refresh, signal) {
  for (let failed = false, first = true; !signal?.aborted; first = false) {
    try {
      if (first || !document.hidden) await refresh();
      if (failed) report();
      failed = false;
    } catch (error) {
      if (!signal?.aborted) report((failed = error));
    }
    await new Promise((wake) => setTimeout(wake, 1500));
  }
}
