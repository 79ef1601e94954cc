// The Fix screen.

import { counted, emptyState, h } from "./dom.js";
import { state } from "./state.js";

function heading() {
  const { total } = state.page;
  return [
    total ? `${counted(total, "label")} to check, worst first` : "Labels that look wrong",
    "Click what an image looks like to correct it, or give any class. Your own folders and tables are never changed.",
  ];
}

function panel() {
  if (state.status.classes.filter(({ labels }) => labels).length < 2) {
    return emptyState("No labels to check yet", "Once two classes have labels, those that look wrong are listed here.");
  }
  if (state.page.waiting)
    return emptyState("Checking the labels", "Each is compared with a head that has not seen it.", h("progress"));
  return emptyState(
    "No label looks wrong",
    "A slip that the head has learned too does not show here. Audit finds those.",
  );
}

export const fixScreen = { text: "Fix", key: "F", heading, controls: () => false, panel };
