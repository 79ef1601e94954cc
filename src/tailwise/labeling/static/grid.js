// The page of images.

import { byId, h, percent, redraw } from "./dom.js";
import { takeOther } from "./labeling.js";
import { extendTo, toggle } from "./selection.js";
import { changed, classNames, isGrouped, isOpen, isSkipped, state } from "./state.js";
import { caption, description, LONG_NAME, thumbnail } from "./tiles.js";
import { openZoom } from "./zoom.js";

let drawnPage;

function tileElement(tile, index) {
  return h("div.tile", {
    id: `tile-${index}`,
    role: "option",
    "data-image": tile.id,
    onclick: (event) => (event.shiftKey ? extendTo(index) : toggle(index)),
    ondblclick: openZoom,
  });
}

function otherButton(tile) {
  function onclick(event) {
    event.stopPropagation();
    takeOther([tile]);
  }
  const isLong = state.place.screen !== "fix" && tile.other.length > LONG_NAME;
  return h(
    `button.other.clip${isLong ? ".long" : ""}`,
    { onclick, tabindex: -1, title: `Label it ${tile.other}` },
    `or ${tile.other}`,
  );
}

function confidenceBadge({ confidence, unfamiliar }) {
  return unfamiliar ? h("span.badge.unfamiliar", {}, "unfamiliar") : h("span.badge", {}, percent(confidence));
}

function drawTile(tile, index) {
  const element = byId(`tile-${index}`);
  const isPending = state.pending.has(tile);
  element.setAttribute("aria-selected", state.selected.has(tile));
  element.classList.toggle("cursor", index === state.cursor);
  element.classList.toggle("pending", isPending);
  element.classList.toggle("skipped", isSkipped(tile));
  element.title = tile.name ? `${tile.name}\n${description(tile)}` : "";
  function onerror() {
    tile.error = "The picture did not load";
    changed();
  }
  redraw(element, [tile, isPending, classNames().indexOf(tile.label || tile.guess)], () => [
    (!tile.error && element.querySelector("img")) || thumbnail(tile, onerror),
    isOpen(tile) && tile.other && state.place.screen !== "browse" && otherButton(tile),
    caption(tile),
    isOpen(tile) && tile.guess && state.place.screen === "browse" && confidenceBadge(tile),
  ]);
}

export function drawGrid() {
  const [grid, { page }] = [byId("grid"), state];
  if (page !== drawnPage) {
    drawnPage = page;
    const elements = page.tiles.map(tileElement);
    const groups = [...Map.groupBy(elements, (_, index) => page.tiles[index].group).values()];
    grid.classList.toggle("grouped", isGrouped());
    grid.replaceChildren(...(isGrouped() ? groups.map((group) => h("div.group", { role: "group" }, group)) : elements));
  }
  page.tiles.forEach(drawTile);
  grid.hidden = !page.tiles.length;
  grid.setAttribute("aria-activedescendant", `tile-${state.cursor}`);
  grid.setAttribute("aria-busy", state.loading || state.saving > 0 || state.pending.size > 0);
  const hasFocusInSight = document.activeElement.offsetParent;
  if (!hasFocusInSight) (grid.hidden ? byId("panel") : grid).focus();
}
