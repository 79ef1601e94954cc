// Requests to the server. Their paths are relative, and so carry the token.

import { changed, state } from "./state.js";

export const OFFLINE =
  "The server does not answer. All that was shown as saved is on disk. Run the command again, and open its new address.";

export async function request(path, body, options = {}) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, { ...post, ...options }).catch(() => {
    throw new Error(OFFLINE);
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

let asked = 0;

export async function refreshStatus() {
  const mine = ++asked;
  const status = await request("status").catch(() => null);
  if (mine === asked) changed({ status: status ?? state.status, offline: !status });
}

let queue = Promise.resolve();

/** Runs changes in the order of their keys. Resolves to whether this one was saved. */
export function save(work) {
  changed({ saving: state.saving + 1 });
  const saved = queue
    .then(() => work((path, body) => request(path, body, { keepalive: true }))) // outlives a closed tab
    .then(
      () => true,
      (error) => {
        changed({ failed: true, alert: `Not saved. ${error.message}` });
        return false;
      },
    )
    .finally(async () => {
      await refreshStatus();
      changed({ saving: state.saving - 1 });
    });
  queue = saved;
  return saved;
}

/** Call it as the user acts, so that a failure stays in sight until they have had a chance to see it. */
export const clearAlert = () => state.saving || changed({ failed: false, alert: "" });
