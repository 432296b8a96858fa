// How a state looks. Each has a sign and a word, so that none rests on colour alone.

import { h } from "./dom.js";

/** @type {Record<State, {sign: string, word: string}>} */
export const STATES = {
  ready: { sign: "✓", word: "Ready" },
  pending: { sign: "→", word: "Change due" },
  working: { sign: "↻", word: "Working" },
  lent: { sign: "⇄", word: "Lent" },
  stopped: { sign: "■", word: "Stopped" },
  degraded: { sign: "▲", word: "Degraded" },
  stalled: { sign: "!", word: "Stalled" },
  down: { sign: "✕", word: "Down" },
  lost: { sign: "?", word: "Lost" },
  empty: { sign: "·", word: "No instances" },
};

/** @param {State} state */
export function isUnwell(state) {
  return !["ready", "pending", "empty"].includes(state);
}

/**
 * @param {State} state
 * @param {string} word
 */
export function badge(state, word = STATES[state].word) {
  return h(`span.badge.${state}`, {}, h("span", { "aria-hidden": "true" }, STATES[state].sign), " ", word);
}
