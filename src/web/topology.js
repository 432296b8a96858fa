// Zones, nodesets, hosts and instances as a picture.

import { h, redraw } from "./dom.js";
import { bar, count, panel, place, searchBox, toggle, usageText } from "./parts.js";
import { STATES, badge, isUnwell } from "./state.js";

/** With more hosts than this, each is a small square. */
const CARDS_AT_MOST = 48;

const filter = { text: "", onlyUnwell: false };

/**
 * @param {HostTile[]} hosts
 * @param {string} role
 * @returns {Usage | null} Of the nodes that have told theirs.
 */
export function totalUsage(hosts, role) {
  const total = { used: 0, capacity: 0 };
  for (const { usage } of hosts.flatMap((host) => host.instances.filter((instance) => instance.role === role))) {
    total.used += usage ? usage.used : 0;
    total.capacity += usage ? usage.capacity : 0;
  }
  return total.capacity > 0 ? total : null;
}

/** @param {Zone} zone */
export function hostsOf(zone) {
  return zone.nodesets.flatMap((nodeset) => nodeset.hosts);
}

/** @param {HostTile} host */
function card(host) {
  /** @param {InstanceTile} instance */
  const row = ({ name, role, port, state, reason, usage }) =>
    h("li", {}, h(`a.instance.${state}`, { href: place("instance", `${host.name}/${name}`) },
      h("span.sign", { "aria-hidden": "true" }, STATES[state].sign),
      h("span.role", {}, role, " ", h("span.quiet", {}, port)),
      h("span.word", {}, isUnwell(state) && reason ? reason : STATES[state].word),
      usage && bar(usage.used / usage.capacity, `${role === "datanode" ? "Disks" : "Memory"}: ${usageText(usage)}`)));
  return h(`article.host.${host.state}`, { "aria-label": host.name },
    h("header", {}, h("h4", {}, host.name), h("span.quiet", {}, host.ip), badge(host.state)),
    h("ul", {}, host.instances.map(row)));
}

/** @param {HostTile} host */
function square({ name, state }) {
  const label = `${name}: ${STATES[state].word}`;
  // The keyboard reaches a host that is well through its nodeset.
  const attributes =
    { href: place("host", name), title: label, "aria-label": label, tabindex: isUnwell(state) ? 0 : -1 };
  return h(`a.square.${state}`, attributes, state === "ready" ? "" : STATES[state].sign);
}

/** @param {HostTile[]} hosts */
function tally(hosts) {
  const [disks, unwell] = [totalUsage(hosts, "datanode"), hosts.filter((host) => isUnwell(host.state)).length];
  return [
    h("span.quiet", {}, count(hosts.length, "host"), unwell > 0 && h("strong", {}, `, ${unwell} unwell`)),
    disks && h("span.fill.quiet", {}, h("span", {}, usageText(disks)),
      bar(disks.used / disks.capacity, `Disks: ${usageText(disks)}`)),
  ];
}

/**
 * @param {Zone[]} zones
 * @param {(host: HostTile, nodeset: Nodeset, zone: Zone) => boolean} isShown
 * @param {number} cardsAtMost
 */
export function picture(zones, isShown, cardsAtMost = CARDS_AT_MOST) {
  const chosen = new Set(zones.flatMap((zone) =>
    zone.nodesets.flatMap((nodeset) => nodeset.hosts.filter((host) => isShown(host, nodeset, zone)))));
  const isDense = chosen.size > cardsAtMost;
  /** @param {HostTile[]} hosts */
  const among = (hosts) => hosts.filter((host) => chosen.has(host));
  /** @param {Zone} zone */
  const ofZone = (zone) => among(hostsOf(zone)).length > 0 && h("section.zone", {},
    h("header", {}, h("h3", {}, h("span.kind", {}, "Zone "), zone.name), tally(hostsOf(zone))),
    h(isDense ? "div.nodesets.dense" : "div.nodesets", {}, zone.nodesets.map(({ name, hosts }) =>
      among(hosts).length > 0 && h("section.nodeset", {},
        h("header", {},
          h("a", { href: place("nodeset", zone.name, name) }, h("span.kind", {}, "Nodeset "), name), tally(hosts)),
        h("div.hosts", {}, among(hosts).map(isDense ? square : card))))));
  const states = /** @type {State[]} */ (Object.keys(STATES));
  return [
    isDense && h("p.legend", {}, states.map((state) => badge(state))),
    chosen.size === 0 && h("p.quiet", {}, "No host matches."),
    zones.map(ofZone),
  ];
}

/** @param {Zone[]} zones */
export function searchablePicture(zones) {
  const words = filter.text.toLowerCase().split(/\s+/);
  /** @param {Partial<typeof filter>} change */
  const choose = (change) => {
    Object.assign(filter, change);
    redraw();
  };
  return panel("Hosts",
    h("div.tools", {},
      searchBox("Find a host, role or state", filter.text, (text) => choose({ text })),
      toggle("Only unwell", filter.onlyUnwell, () => choose({ onlyUnwell: !filter.onlyUnwell }))),
    picture(zones, (host, nodeset, zone) => {
      const ofInstances = host.instances.map(({ name, state, reason }) => `${name} ${state} ${reason || ""}`);
      const text = [zone.name, nodeset.name, host.name, host.ip, ...ofInstances].join(" ").toLowerCase();
      return (!filter.onlyUnwell || isUnwell(host.state)) && words.every((word) => text.includes(word));
    }));
}
