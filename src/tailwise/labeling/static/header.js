// The tabs, and what is going on behind the page.

import { button, byId, number, percent, redraw } from "./dom.js";
import { openScreen, SCREENS } from "./screens.js";
import { state } from "./state.js";

function activity() {
  const { read, images, unreadable, learning, run } = state.status;
  if (read < images) return `Reading images: ${number(read)} of ${number(images)}`;
  if (run && run.read < images) return `Predicting with ${run.folder}: ${percent(run.read / images)}`;
  if (learning) return "Learning…";
  return unreadable ? `${number(unreadable)} unreadable` : "";
}

function saveState() {
  if (state.failed) return ["failed", "Not saved"];
  if (state.saving) return ["saving", "Saving…"];
  return ["saved", state.status.labeled ? "✓ Saved" : ""];
}

export function drawHeader() {
  const { screen: current } = state.place;
  const { table = "", fit } = state.status;
  redraw(byId("tabs"), current, () =>
    Object.entries(SCREENS).map(([screen, { text, key }]) =>
      button(text, key, () => openScreen(screen), { "aria-current": screen === current && "page" }),
    ),
  );
  const [kind, text] = saveState();
  const fitting = { running: `Fitting… ${fit?.step ? percent(fit.step.share) : ""}`, failed: "Fit failed" }[fit?.state];
  byId("saved").className = kind;
  const texts = { saved: text, table, reading: activity(), "fit-button": fitting ?? "Full fit" };
  Object.entries(texts).forEach(([id, shown]) => redraw(byId(id), shown, () => shown));
}
