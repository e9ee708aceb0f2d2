// The public API. A token is kept only in this page's memory.

import { byId } from "./dom.js";

const TIMEOUT_MS = 30_000;
let token = "";

export class Failure extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }

  get needsToken() {
    return this.code === "unauthenticated" || /needs the \w+ scope/.test(this.message);
  }
}

export async function call(method, request = {}) {
  const headers = { "Content-Type": "application/json", "Connect-Timeout-Ms": TIMEOUT_MS };
  if (token) headers.Authorization = `Bearer ${token}`;
  let response, answer;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS + 1_000);
    const body = JSON.stringify(request);
    response = await fetch(`muse_jobs.v1.${method}`, { method: "POST", headers, body, signal });
    answer = await response.json();
  } catch {
    throw new Failure("unavailable", "the server did not answer");
  }
  if (!response.ok) throw new Failure(answer.code, answer.message);
  return answer;
}

export function askForToken(failure) {
  const reason =
    failure.code !== "unauthenticated" ? `Give another token: ${failure.message}.`
    : token ? "The server does not know that token."
    : "This server needs a token.";
  byId("token-reason").textContent = reason;
  byId("token").hidden = false;
  byId("secret").focus();
}

export function onNewToken(retry) {
  byId("token").addEventListener("submit", (event) => {
    event.preventDefault();
    token = byId("secret").value.trim();
    event.target.reset();
    event.target.hidden = true;
    byId("query").focus();
    retry();
  });
}
