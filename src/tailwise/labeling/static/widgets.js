// Small pieces that several screens use.

import { emptyState, h } from "./dom.js";
import { refine } from "./paging.js";
import { state } from "./state.js";

export function choice(text, options, current, onchoice) {
  const option = ([value, shown]) => h("option", { value, selected: value === current }, shown);
  return h("label", {}, text, h("select", { onchange: ({ target }) => onchoice(target.value) }, options.map(option)));
}

export const isRunReady = () => state.status.run?.read === state.status.images;

export function modelChoice() {
  if (!isRunReady()) return false;
  return choice(
    "Model",
    [
      ["run", state.status.run.folder],
      ["head", "The page's head"],
    ],
    state.model,
    (model) => {
      state.model = model;
      refine({});
    },
  );
}

export function readingState(text) {
  const { read, images } = state.status;
  return emptyState("Reading the images", text, h("progress", { value: read, max: images || 1 }));
}
