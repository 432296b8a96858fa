// Describes elements, and brings the document into line with a description. A string only ever becomes text.

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Tag>} */
const shown = new WeakMap();

/**
 * @param {Content} content
 * @param {(Tag | string)[]} into
 */
function flatten(content, into = []) {
  if (Array.isArray(content)) content.forEach((part) => flatten(part, into));
  else if (content === undefined || content === null || content === false) into.push("");
  else into.push(typeof content === "number" ? String(content) : content);
  return into;
}

/**
 * @param {string} selector A tag's name, with its classes after dots.
 * @param {Attributes} attributes An element is made anew when its `key` changes.
 * @param {Content[]} children
 * @returns {Tag}
 */
export function h(selector, attributes = {}, ...children) {
  const [name, ...classes] = selector.split(".");
  const all = classes.length > 0 ? { class: classes.join(" "), ...attributes } : attributes;
  return { name, attributes: all, children: flatten(children) };
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {Attributes[string] | undefined} value
 */
function set(element, name, value) {
  if (name.startsWith("on")) Object.assign(element, { [name]: value || null });
  // The page's policy forbids the attribute, and allows the property.
  else if (name === "style") /** @type {HTMLElement} */ (element).style.cssText = String(value || "");
  else if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else if (name !== "key") element.setAttribute(name, value === true ? "" : String(value));
}

/**
 * @param {Element} parent
 * @param {Node | undefined} node
 * @param {Tag | string} wanted
 * @returns {Node} `node`, if it could be kept.
 */
function patch(parent, node, wanted) {
  if (typeof wanted === "string") {
    if (!(node instanceof Text)) return document.createTextNode(wanted);
    if (node.data !== wanted) node.data = wanted;
    return node;
  }
  const old = node && shown.get(node);
  const isKept =
    node instanceof Element && old && old.name === wanted.name && old.attributes.key === wanted.attributes.key;
  const isDrawn = wanted.name === "svg" || parent.namespaceURI === SVG;
  const made = () => (isDrawn ? document.createElementNS(SVG, wanted.name) : document.createElement(wanted.name));
  /** @type {[Element, Attributes]} */
  const [element, before] = isKept ? [node, old.attributes] : [made(), {}];
  for (const name of Object.keys({ ...before, ...wanted.attributes })) {
    if (before[name] !== wanted.attributes[name]) set(element, name, wanted.attributes[name]);
  }
  shown.set(element, wanted);
  render(element, wanted.children);
  return element;
}

/**
 * What has not changed stays, and with it the focus, the selection and the scroll position.
 * @param {Element} parent
 * @param {Content} content
 */
export function render(parent, content) {
  const [nodes, wanted] = [Array.from(parent.childNodes), flatten(content)];
  wanted.forEach((child, place) => {
    const node = patch(parent, nodes[place], child);
    if (place >= nodes.length) parent.appendChild(node);
    else if (node !== nodes[place]) parent.replaceChild(node, nodes[place]);
  });
  nodes.slice(wanted.length).forEach((node) => node.remove());
}

/** Has the page drawn again, after a change that no reply has brought. */
export function redraw() {
  window.dispatchEvent(new Event("redraw"));
}
