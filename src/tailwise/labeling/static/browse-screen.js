// The Browse screen.

import { emptyState, h, number } from "./dom.js";
import { refine } from "./paging.js";
import { classNames, state } from "./state.js";
import { choice, modelChoice } from "./widgets.js";

const FLAGS = {
  unlabeled: "Predictions",
  unfamiliar: "Unfamiliar",
  labeled: "Labeled",
  bulk: "Labeled in bulk",
  corrected: "Corrected",
  skipped: "Skipped",
  unreadable: "Unreadable",
  all: "All images",
};
const ORDERS = { surest: "Surest first", "least-sure": "Least sure first", name: "By file name" };

function heading() {
  const { total = 0, start = 0, tiles } = state.page;
  return [
    "Browse",
    tiles.length ? `${number(start + 1)} to ${number(start + tiles.length)} of ${number(total)}` : "\u00a0",
  ];
}

function bound(text, key) {
  const onchange = ({ target }) => refine({ [key]: Math.round(Math.min(100, Math.max(0, target.value))) });
  return h(
    "label",
    {},
    text,
    h("input", { type: "number", min: 0, max: 100, step: 5, value: state.place[key], onchange }),
  );
}

function controls() {
  const { name, flag, order, folder } = state.place;
  const onchange = ({ target }) => refine({ folder: target.value });
  return [
    choice("Class", [["", "Any"], ...classNames().map((each) => [each, each])], name, (value) =>
      refine({ name: value }),
    ),
    choice("Show", Object.entries(FLAGS), flag, (value) => refine({ flag: value })),
    bound("Sure, %", "least"),
    bound("to", "most"),
    h("label", {}, "Folder", h("input", { list: "folders", placeholder: "Any", value: folder, onchange })),
    h(
      "datalist",
      { id: "folders" },
      (state.page.folders ?? []).map((value) => h("option", { value })),
    ),
    choice("Order", Object.entries(ORDERS), order, (value) => refine({ order: value })),
    modelChoice(),
  ];
}

export const browseScreen = {
  text: "Browse",
  key: "B",
  start: { name: "", flag: "unlabeled", order: "surest", least: 0, most: 100, folder: "", start: 0 },
  heading,
  controls,
  panel: () => emptyState("No image matches", "Widen the filters above."),
};
