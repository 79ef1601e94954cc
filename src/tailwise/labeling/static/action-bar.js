// The buttons under the grid. Each has a key.

import { button, byId, counted, h, number, redraw } from "./dom.js";
import { acceptRest, assign, assignByTyping, proposals, undo } from "./labeling.js";
import { go, nextPage, PAGE_SIZE, previousPage } from "./paging.js";
import { isGrouped, state, targets } from "./state.js";
import { openZoom } from "./zoom.js";

const isAudit = () => state.place.screen === "audit";

export const skip = () => isAudit() || assign("");

export function moreLikeThis() {
  const tile = state.page.tiles[state.cursor];
  if (tile && !isAudit()) go({ screen: "label", view: "like", image: tile.id });
}

/** What Enter does, and its wording. */
export function mainAction() {
  const { screen } = state.place;
  const rest = proposals().length;
  if (screen === "browse" || !state.page.tiles.length) return [];
  if (isGrouped()) return [assignByTyping, "Name this group"];
  if (screen === "audit") return [assignByTyping, "Type its class"];
  if (state.selected.size) return [assignByTyping, `Label ${number(state.selected.size)} selected`];
  return [
    acceptRest,
    rest
      ? `${screen === "fix" ? "Keep" : "Accept"} the ${rest === state.page.tiles.length ? "" : "other "}${number(rest)}`
      : "Go on",
  ];
}

export function drawActionBar() {
  const { place, page, selected } = state;
  const [action, wording] = mainAction();
  const disabled = !page.tiles.length;
  const isBrowsing = place.screen === "browse";
  const hasLabel = targets().some(({ label }) => label);
  const isLast = isBrowsing && page.start + PAGE_SIZE >= page.total;
  const basis = [place.screen, wording, disabled, selected.size, hasLabel, state.undo.length > 0, page.start, isLast];
  redraw(byId("actions"), basis, () => [
    button("Label", "T", assignByTyping, { disabled }),
    !isAudit() && button(hasLabel ? "Unlabel" : "Skip", "S", skip, { disabled }),
    button("Zoom", "Z", openZoom, { disabled }),
    !isAudit() && button("More like this", "M", moreLikeThis, { disabled }),
    button("Undo", "U", undo, { disabled: !state.undo.length }),
    h("span.note.soft.clip", {}, selected.size > 0 && `${counted(selected.size, "image")} selected`),
    isBrowsing && button("Previous", "P", previousPage, { disabled: !page.start }),
    !isAudit() && button("Next page", "N", nextPage, { disabled: disabled || isLast }),
    action && button(wording, "Enter", action, { kind: ".primary" }),
  ]);
}
