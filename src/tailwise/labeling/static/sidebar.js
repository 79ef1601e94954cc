// The tally, the views, and each class with its labels and recall.

import { addClass, openClass, removeClass, renameClass } from "./classes.js";
import { breakable, button, byId, counted, h, number, percent, redraw } from "./dom.js";
import { assign } from "./labeling.js";
import { go } from "./paging.js";
import { classChip, keyedClasses } from "./palette.js";
import { state, targets } from "./state.js";

const WEAK_RECALL = 0.7; // below it, a class stands out as needing labels
const FEW_TESTED = 10; // below it, a percentage would look surer than it is
const VIEWS = [
  { view: "useful", text: "Most useful next", key: "L" },
  { view: "groups", text: "Groups of no known class", key: "G" },
];

/** How many images a click on a class would label. With none, it opens the class. */
const armed = () => (state.place.screen === "audit" ? targets().length : state.selected.size);

function recallText(recall, tested) {
  if (recall === null) return "–";
  return tested < FEW_TESTED ? `${Math.round(recall * tested)}/${tested}` : `${Math.floor(100 * recall + 1e-6)}%`;
}

function classRow({ name, labels, waiting, recall, tested }, keyed) {
  const measured =
    recall === null
      ? "Its recall is not measured yet: label a sample in Audit."
      : `Recall on about ${counted(tested, "image")} of a fair sample.`;
  const row = h(
    "button.class.plain",
    {
      onclick: () => (armed() ? assign(name) : openClass(name)),
      "aria-current": state.place.name === name,
      title: `${name}: ${counted(labels, "label")}, and ${number(waiting)} more guessed. ${measured}`,
    },
    classChip(name, keyed),
    h("span.text", {}, breakable(name)),
    h("span.num", {}, number(labels)),
    h(`span.num.${recall !== null && recall < WEAK_RECALL ? "weak" : "soft"}`, {}, recallText(recall, tested)),
  );
  const [text, action] = labels || tested ? ["Rename", renameClass] : ["Remove", removeClass];
  return h(
    "li",
    {},
    row,
    !armed() && button(text, "", () => action(name), { kind: ".edit", "aria-label": `${text} ${name}` }),
  );
}

export function drawSidebar() {
  const { place, status } = state;
  const { labeled, images, classes } = status;
  redraw(byId("tally"), [labeled, images], () => [
    h("span.big", {}, number(labeled)),
    h("span.soft", {}, `of ${number(images)} labeled`),
    h("progress", { value: labeled, max: images || 1, "aria-label": `${percent(labeled / (images || 1))} labeled` }),
  ]);
  redraw(byId("views"), [place.screen, place.view], () =>
    VIEWS.map(({ view, text, key }) =>
      button(text, key, () => go({ screen: "label", view }), { kind: ".plain", "aria-current": place.view === view }),
    ),
  );
  const count = classes.length ? armed() : 0;
  byId("class-heading").classList.toggle("armed", count > 0);
  redraw(byId("class-heading"), count, () =>
    count
      ? `Click a class to label ${counted(count, "image")}`
      : [h("span", {}, "Class"), h("span.num", {}, "Labels"), h("span.num", {}, "Recall")],
  );
  redraw(byId("classes"), [classes, place.name, count > 0], () => {
    const keyed = keyedClasses();
    const isUnmeasured = classes.every(({ recall }) => recall === null);
    const hint = classes.length
      ? "Recall needs a random sample: see Audit."
      : "None yet. Name a group to make the first.";
    return [...classes.map((entry) => classRow(entry, keyed)), isUnmeasured && h("li.soft", {}, hint)];
  });
  redraw(byId("class-footer"), classes.length > 0, () => [
    button("Add", "+", addClass, { kind: ".plain" }),
    button("Rename, merge", "R", () => renameClass(), { kind: ".plain", disabled: !classes.length }),
  ]);
}
