// Building elements. Text only ever becomes a text node, so no name can turn into markup.

export const byId = (id) => document.getElementById(id);

const shown = (children) => children.flat().filter(Boolean);

/** `h("p.soft", {title: "…"}, "text", element)`. Children and attributes that are false are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === undefined) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "css") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else element.setAttribute(name, value);
  }
  element.append(...shown(children));
  return element;
}

const drawn = new WeakMap();

/** Replace the children only if `basis` has changed, so that focus and scrolling survive each poll. */
export function redraw(element, basis, build) {
  const stamp = JSON.stringify(basis);
  if (drawn.get(element) === stamp) return;
  drawn.set(element, stamp);
  const controls = () => [...element.querySelectorAll("button, a, input, select")];
  const focused = controls().indexOf(document.activeElement);
  element.replaceChildren(...shown([build()]));
  controls()[focused]?.focus();
}

/** A name that may wrap after each underscore. */
export const breakable = (name) => name.split(/(?<=_)/).flatMap((part, index) => (index ? [h("wbr"), part] : [part]));

export const kbd = (key) => h("kbd", { "aria-hidden": "true" }, key);
export const number = (value) => Math.round(value).toLocaleString("en");
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Never rounds to 0% or 100% what is not. */
export function percent(share) {
  const nearEnd = Math.min(share, 1 - share);
  if (nearEnd > 0 && nearEnd < 0.0005) return share < 0.5 ? "<0.1%" : ">99.9%";
  return `${(100 * share).toFixed((share > 0 && share < 0.1) || (share > 0.99 && share < 1) ? 1 : 0)}%`;
}

export const emptyState = (title, text, ...more) =>
  h("div.empty", {}, h("h2", {}, title), h("p.soft", {}, text), ...more);

export const button = (text, key, onclick, { kind = "", ...attributes } = {}) =>
  h(`button${kind}`, { onclick, ...attributes }, text, key && kbd(key));
