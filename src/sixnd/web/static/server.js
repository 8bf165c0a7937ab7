// Requests. Each throws a Failure, or an AbortError once it is stale.

import { escaped } from "./dom.js";

// `error` is HTML. A failure is passing if the same request may work later.
export class Failure extends Error {
  constructor(reply, isPassing = false) {
    super(reply.error);
    Object.assign(this, reply, { isPassing });
  }
}

export const failure = (text, isPassing) => new Failure({ error: escaped(text) }, isPassing);

export async function post(path, body, signal) {
  const isFile = body instanceof Blob;
  const lost = () => {
    signal?.throwIfAborted();
    throw failure("The server does not answer. Is it still running?", true);
  };
  const response = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
    signal,
  }).catch(lost);
  const reply = await response.json().catch(response.ok ? lost : () => ({}));
  signal?.throwIfAborted();
  if (response.ok) return reply;
  if (reply.error) throw new Failure(reply, response.status >= 500);
  throw failure(`The server failed (${response.status}); its terminal says why.`, true);
}
