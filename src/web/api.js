// Calls the operator with this browser's session.

import { redraw } from "./dom.js";

const SESSION = "adm-session";
const ANSWERS_WITHIN_MS = 90000;

export class Refusal extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function hasSession() {
  return localStorage.getItem(SESSION) !== null;
}

/**
 * @param {string} route
 * @param {object | null} body With one, the call is a POST.
 * @param {string | null} knownTag The `ETag` of the last reply.
 * @returns {Promise<{value: unknown, tag: string | null} | null>} `null` if the last reply still holds.
 * @throws {Refusal}
 */
export async function call(route, body = null, knownTag = null) {
  const [headers, session, patience] = [new Headers(), localStorage.getItem(SESSION), new AbortController()];
  if (session) headers.set("Authorization", `Bearer ${session}`);
  if (knownTag) headers.set("If-None-Match", knownTag);
  const timer = setTimeout(() => patience.abort(), ANSWERS_WITHIN_MS);
  try {
    const request = { method: body ? "POST" : "GET", body: body && JSON.stringify(body), signal: patience.signal };
    const reply = await fetch(`v1/${route}`, { ...request, headers, cache: "no-store" });
    if (reply.status === 304) return null;
    const value = await reply.json();
    if (reply.ok) return { value, tag: reply.headers.get("ETag") };
    if (reply.status === 401 && route !== "login" && localStorage.getItem(SESSION) === session) forgetSession();
    throw new Refusal(reply.status, String(value.error));
  } catch (error) {
    throw asRefusal(error);
  } finally {
    clearTimeout(timer);
  }
}

/** @param {unknown} error */
export function asRefusal(error) {
  return error instanceof Refusal ? error : new Refusal(0, "the operator does not answer");
}

function forgetSession() {
  localStorage.removeItem(SESSION);
  redraw();
}

/** @param {string} code */
export async function logIn(code) {
  const reply = await call("login", { code });
  if (reply) localStorage.setItem(SESSION, /** @type {{token: string}} */ (reply.value).token);
}

export async function logOut() {
  await call("logout", {}).catch(() => null);
  forgetSession();
}

/** Tells one session's replies from another's. */
export function sessionId() {
  return localStorage.getItem(SESSION) || "";
}
