// What has happened.

import { h, redraw } from "./dom.js";
import { live } from "./feed.js";
import { ago, panel, prose, searchBox, whenThere } from "./parts.js";
import { badge } from "./state.js";

const SHOWN_AT_MOST = 300;

let filter = "";

/** @param {ClusterEvent[]} events Oldest first. The newest is shown first. */
export function eventList(events) {
  /** @param {ClusterEvent} event */
  const item = ({ at, warning, subject, reason, message }) =>
    h("li", {}, ago(at), h("div", {},
      warning ? badge("degraded", reason) : h("strong", {}, reason), " ", h("span.name", {}, subject), " ",
      h("span.quiet", {}, prose(message))));
  return events.length > 0 ? h("ol.events", {}, events.map(item).reverse()) : h("p.quiet", {}, "None.");
}

export function eventsView() {
  /** @param {ClusterEvent} event */
  const matches = ({ subject, reason, message }) =>
    `${subject} ${reason} ${message}`.toLowerCase().includes(filter.toLowerCase());
  const search = searchBox("Find an event", filter, (text) => {
    filter = text;
    redraw();
  });
  return panel("Events", h("div.tools", {}, search), whenThere(live.events(), (events) => {
    const found = events.filter(matches);
    return [
      eventList(found.slice(-SHOWN_AT_MOST)),
      found.length > SHOWN_AT_MOST && h("p.quiet", {}, `These are the latest ${SHOWN_AT_MOST} of ${found.length}.`),
    ];
  }));
}
