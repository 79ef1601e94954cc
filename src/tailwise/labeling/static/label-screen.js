// The Label screen.

import { button, emptyState, h, number } from "./dom.js";
import { go, refine } from "./paging.js";
import { isGrouped, state } from "./state.js";
import { readingState } from "./widgets.js";

const FIX_AND_ACCEPT = "Select the wrong ones and give their class, then accept the rest.";
const NAME_GROUPS = "Click any image that does not belong to take it out, then name the group.";

function heading() {
  const { view, name } = state.place;
  if (isGrouped() || view === "groups") {
    return [
      view === "groups" && state.status.labeled ? "Groups that match no class" : "Name these groups of like images",
      NAME_GROUPS,
    ];
  }
  if (view === "useful") return ["Most useful next", FIX_AND_ACCEPT];
  if (view === "like") return ["More like this", "The most alike come first. Shift-click selects a range."];
  const waiting = state.status.classes.find((entry) => entry.name === name)?.waiting ?? 0;
  return [`Guessed as ${name}`, `${number(waiting)} to go. ${FIX_AND_ACCEPT}`];
}

function controls() {
  const { view, image } = state.place;
  if (view === "like") return h("img", { src: `thumbnail/${image}`, alt: "The image that these are like" });
  if (view === "surest") return button("Least sure first", "", () => refine({ view: "least-sure" }));
  return view === "least-sure" && button("Surest first", "", () => refine({ view: "surest" }));
}

function panel() {
  if (state.page.waiting) return readingState("Groups of like images appear as soon as the first few are read.");
  const again = state.passed.length > 0 && button("Show those that you paged past", "", () => go(state.place));
  if (["useful", "groups"].includes(state.place.view)) {
    const text = again
      ? "The others are labeled, skipped or paged past."
      : "Every image is labeled or skipped. Audit shows how right the labels are.";
    return emptyState("Nothing is left here", text, h("div.row", {}, again));
  }
  const text =
    "No unlabeled image is guessed as this. To find more of a rare class, put the cursor on one and press M.";
  const onward = button("Most useful next", "L", () => go({ screen: "label", view: "useful" }));
  return emptyState(
    "Nothing is left here",
    state.place.view === "like" ? "No unlabeled image is left." : text,
    h("div.row", {}, again, onward),
  );
}

export const labelScreen = { text: "Label", key: "L", start: { view: "useful" }, heading, controls, panel };
