// Choosing a class by typing.

import { byId, h } from "./dom.js";
import { classChip, keyedClasses } from "./palette.js";
import { classNames } from "./state.js";

const MOST_SHOWN = 200;

/** An exact match first, then those that start with the text, then those that hold it. */
function matches(text, names) {
  const wanted = text.toLowerCase();
  const rank = (name) => (name.toLowerCase() === wanted ? 0 : name.toLowerCase().startsWith(wanted) ? 1 : 2);
  return names.filter((name) => name.toLowerCase().includes(wanted)).sort((a, b) => rank(a) - rank(b));
}

/** Resolves to a name, or to nothing. `describe` words a choice, and `newFirst` puts the typed name on top. */
export function pickClass(title, { allowNew = false, newFirst = false, except, describe } = {}) {
  const [dialog, input, list] = ["picker", "picker-input", "picker-list"].map(byId);
  const wording = describe ?? ((name, isNew) => (isNew ? `Add “${name}”` : name));
  let resolve;
  const picked = new Promise((given) => (resolve = given));
  let choices = [];
  let current = 0;

  function finish(name) {
    dialog.close();
    resolve(name);
  }

  function draw() {
    const [text, names, keyed] = [input.value.trim(), classNames(), keyedClasses()];
    const known = matches(
      text,
      names.filter((name) => name !== except),
    ).slice(0, MOST_SHOWN);
    const fresh = allowNew && text && !names.includes(text) ? [text] : [];
    choices = newFirst ? [...fresh, ...known] : [...known, ...fresh];
    current = Math.max(0, Math.min(current, choices.length - 1));
    const option = (name, index) =>
      h(
        "li",
        {
          id: `choice-${index}`,
          role: "option",
          "aria-selected": String(index === current),
          onclick: () => finish(name),
        },
        names.includes(name) ? classChip(name, keyed) : h("kbd", { "aria-hidden": "true" }, "+"),
        h("span", {}, wording(name, !names.includes(name))),
      );
    list.replaceChildren(...choices.map(option));
    input.setAttribute("aria-activedescendant", `choice-${current}`);
    list.children[current]?.scrollIntoView({ block: "nearest" });
  }

  input.oninput = () => {
    current = 0;
    draw();
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    if (step) {
      current = (current + step + choices.length) % (choices.length || 1);
      draw();
    } else if (choices.length) finish(choices[current]);
  };
  dialog.onclose = () => dialog.open || resolve(); // the event comes late, when the next question may be open
  byId("picker-title").textContent = title;
  input.value = "";
  dialog.showModal();
  draw();
  return picked;
}
