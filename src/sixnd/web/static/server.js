// Requests. Each throws an Error with a message for the user, or an AbortError once it is stale.

async function post(path, body, signal) {
  const isFile = body instanceof Blob;
  const response = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
    signal,
  }).catch(() => {
    signal?.throwIfAborted();
    throw new Error("The server does not answer. Is sixnd serve still running?");
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  throw new Error(failure.error ?? `The server failed (${response.status}); its terminal says why.`);
}

export async function ask(path, body, signal) {
  const reply = await (await post(path, body, signal)).json();
  signal?.throwIfAborted();
  return reply;
}

// Both downloads give the sentences to tell the user.
export async function downloadPlan(ending, inputs) {
  const response = await post(`api/download/${ending}`, inputs);
  return [save(`plan.${ending}`, await response.blob())];
}

export async function downloadLauncher(target, inputs) {
  const { file_name: name, text, notes } = await ask(`api/export/${target}`, inputs);
  return [save(name, new Blob([text], { type: "application/octet-stream" })), ...notes];
}

function save(name, content) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { download: name, href }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return `Saved ${name}.`;
}
