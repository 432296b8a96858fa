// One instance: its state, advice, config, events and logs.

import { h, redraw } from "./dom.js";
import { eventList } from "./events.js";
import { live } from "./feed.js";
import { diff, explanation, panel, place, prose, table, toggle, usageText, valueText, whenThere } from "./parts.js";
import { badge } from "./state.js";

const EVENTS_SHOWN = 15;
const LOG_SOURCES = ["output", "critical", "error", "warn", "info", "debug"];
const LAYERS = { derived: "derived by adm", default: "default", role: "role", deployEntry: "deploy entry" };

let logSource = LOG_SOURCES[0];

/** @param {Dossier} dossier */
function summary(dossier) {
  const { reason, message, usage, lastWords } = dossier;
  /** @type {[string, Content][]} */
  const facts = [
    ["Group", `${dossier.role} ${dossier.group}`],
    ["Host", [`${dossier.zone} › ${dossier.nodeset} › `, h("a", { href: place("host", dossier.host) }, dossier.host)]],
    ["Address", dossier.address],
    ["Image", dossier.image],
    ["Files", dossier.home],
    [dossier.role === "datanode" ? "Disks" : "Memory", usage && usageText(usage)],
  ];
  return panel(`${dossier.host}/${dossier.name}`,
    h("div.line", {}, badge(dossier.state), reason ? h("strong", {}, reason) : null,
      dossier.suspended && badge("lent", "Suspended")),
    h("div", {}, reason && message ? explanation({ ...dossier, reason, message }) : null),
    lastWords.length > 0 && h("pre", { tabindex: 0, "aria-label": "Its last words" }, lastWords.join("\n")),
    h("dl", {}, facts.map(([term, fact]) => fact && h("div", {}, h("dt.quiet", {}, term), h("dd", {}, fact)))));
}

/**
 * @param {Dossier} dossier
 * @param {string} label
 */
function advice({ warnings, findings }, label) {
  const found = [
    ...warnings.map((text) => h("li", {}, badge("degraded", "Warning"), " ", prose(text))),
    ...findings.map(({ level, message, help }) => h("li", {},
      badge(level === "error" ? "stalled" : "degraded", "Check"), " ", prose(message), h("p.quiet", {}, prose(help)))),
  ];
  return panel("Advice", h("ul.items", {}, found), whenThere(live.advice(), ({ recommendations }) => {
    const own = recommendations.filter((one) => one.instances.includes(label));
    return own.length + found.length > 0
      ? h("ul.items", {}, own.map((one) => h("li", {}, prose(one.reason), diff([one]))))
      : h("p.quiet", {}, "None.");
  }));
}

/** @param {Dossier} dossier */
function config({ config: settings, changes }) {
  /** @param {Setting} setting */
  const row = ({ key, value, layer, at, about }) => [
    h("span.name", { title: about }, key),
    value === null ? h("span.quiet", {}, "•••••••• (secret)") : h("span.name", {}, valueText(value)),
    at
      ? [h("strong", {}, LAYERS[layer]), " ", h("span.quiet", {}, `${at.file}:${at.line}`)]
      : h("span.quiet", {}, LAYERS[layer]),
  ];
  return panel("Config",
    changes.length > 0 && h("div", {}, h("p", {}, "Still to be applied:"), diff(changes)),
    table(["Key", "Value", "Set by"], settings.map(row)));
}

/**
 * @param {string} label
 * @param {Caller} caller
 */
function logs(label, caller) {
  if (!caller.services.includes("logs")) {
    return panel("Logs", h("p.quiet", {}, prose(`${caller.user} lacks the service \`logs\`.`)));
  }
  /** @param {string} source */
  const choice = (source) => toggle(source, source === logSource, () => {
    logSource = source;
    redraw();
  });
  return panel("Logs",
    h("div.tools", {}, LOG_SOURCES.map(choice)),
    whenThere(live.log(label, logSource), ({ text }) =>
      h("pre.log", { tabindex: 0, "aria-label": "The end of the log" }, h("span", {}, text || "It is empty."))));
}

/**
 * @param {string} label `HOST/NAME`.
 * @param {Caller} caller
 */
export function instanceView(label, caller) {
  return whenThere(live.instance(label), (dossier) => [
    summary(dossier),
    h("div.pair", {},
      advice(dossier, label),
      panel("Events", whenThere(live.events(), (events) =>
        eventList(events.filter(({ subject }) =>
          subject === label || subject === dossier.host).slice(-EVENTS_SHOWN))))),
    config(dossier),
    logs(label, caller),
  ]);
}
