// The impact graph, with the current change flowing through it.

import { h } from "./dom.js";

const BOX = { width: 172, height: 46 };
const PITCH = { x: 252, y: 60 };
const MARGIN = 4;
const LETTERS_AT_MOST = 22;

/** @param {GraphNode} node */
const nameOf = ({ kind, name }) => `${kind}/${name}`;

/**
 * A column for each depth. The second is set above the rest, so that edges which skip it pass below it.
 * @param {GraphNode[]} nodes
 */
function arrange(nodes) {
  const above = nodes.filter((node) => node.depth === 1).length;
  /** @type {Map<number, number>} */
  const filled = new Map();
  return nodes.map(({ depth }) => {
    const row = filled.get(depth) || 0;
    filled.set(depth, row + 1);
    return { x: MARGIN + depth * PITCH.x, y: MARGIN + (depth === 1 ? row : row + above) * PITCH.y };
  });
}

/** @param {Graph} graph */
export function graphPicture({ nodes, edges, order }) {
  const spots = arrange(nodes);
  /** @param {GraphEdge} edge */
  const curve = ({ from, to, on, carries }) => {
    const [x1, y1] = [spots[from].x + BOX.width, spots[from].y + BOX.height / 2];
    const [x2, y2] = [spots[to].x, spots[to].y + BOX.height / 2];
    const bend = (x1 + x2) / 2;
    return h(carries.length > 0 ? "path.edge.flowing" : "path.edge",
      { d: `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${x2} ${y2}` },
      h("title", {}, `${nameOf(nodes[to])} looks again on ${on.join(", ")}`));
  };
  /**
   * @param {GraphNode} node
   * @param {number} at
   */
  const box = (node, at) => {
    const name = nameOf(node);
    const part = node.events.join(", ") || (node.reached ? "looks again" : "no change");
    const look = node.events.length > 0 ? "changed" : node.reached ? "reached" : "still";
    return h(`g.node.${look}`, { transform: `translate(${spots[at].x} ${spots[at].y})` },
      h("title", {}, `${name}: ${part}`),
      h("rect", { ...BOX, rx: 8 }),
      h("text", { x: 12, y: 19 }, name.length > LETTERS_AT_MOST ? `${name.slice(0, LETTERS_AT_MOST - 1)}…` : name),
      h("text.part", { x: 12, y: 36 }, part));
  };
  const width = Math.max(0, ...spots.map((spot) => spot.x)) + BOX.width + MARGIN;
  const height = Math.max(0, ...spots.map((spot) => spot.y)) + BOX.height + MARGIN;
  const canvas = { viewBox: `0 0 ${width} ${height}`, style: `max-width:${width}px;min-width:${width * 0.7}px` };
  const [flowing, idle] = [true, false].map((wanted) => edges.filter((edge) => edge.carries.length > 0 === wanted));
  const story = flowing.map(({ from, to, carries }) =>
    `${nameOf(nodes[from])} ${carries.join(", ")} reaches ${nameOf(nodes[to])}.`);
  return [
    h("div.scroller",
      { tabindex: 0, role: "img", "aria-label": story.join(" ") || "No change flows through the graph." },
      h("svg.graph", canvas, idle.map(curve), flowing.map(curve), nodes.map(box))),
    h("p.quiet", {}, `A change flows from left to right. Restarts go in this order: ${order.join(", ")}.`),
  ];
}
