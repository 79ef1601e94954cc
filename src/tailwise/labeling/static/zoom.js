// The full picture under the cursor, with its burst beside it.

import { request } from "./api.js";
import { button, byId, counted, h, redraw } from "./dom.js";
import { assignByTyping } from "./labeling.js";
import { changed, state } from "./state.js";
import { caption, description, thumbnail } from "./tiles.js";

let burst = { tiles: [] }; // of the image `burst.of`
let shown; // one of the burst, in place of the image under the cursor
let actualSize = false;

export const isZoomed = () => byId("zoom").open;

export function openZoom() {
  if (!state.page.tiles.length) return;
  burst = { tiles: [] };
  byId("zoom").showModal();
  changed();
  byId("zoom").focus();
}

export const toggleZoom = () => (isZoomed() ? byId("zoom").close() : openZoom());

export function toggleSize() {
  actualSize = !actualSize;
  changed();
}

export function stepInBurst(step) {
  const index = burst.tiles.findIndex(({ id }) => id === (shown?.id ?? burst.of));
  shown = burst.tiles[index + step] ?? shown;
  changed();
}

async function fetchBurst(id) {
  [burst, shown] = [{ of: id, tiles: [] }, undefined];
  const found = await request(`burst/${id}`).catch(() => ({}));
  if (burst.of !== id) return;
  burst = { ...burst, ...found };
  changed();
}

function companion(tile, current, isBlind) {
  function onclick() {
    shown = tile;
    changed();
  }
  const blind = { id: tile.id, error: tile.error };
  const attributes = { onclick, "aria-selected": String(tile.id === current) };
  return h("button.tile", attributes, thumbnail(isBlind ? blind : tile), !isBlind && caption(tile));
}

export function drawZoom() {
  const tile = state.page.tiles[state.cursor];
  if (!isZoomed()) return;
  if (!tile) return byId("zoom").close();
  if (burst.of !== tile.id) fetchBurst(tile.id);
  const isBlind = state.place.screen === "audit"; // a neighbour's label or folder would be a hint
  const current = shown?.id ?? tile.id;
  const selected = state.selected.size;
  redraw(byId("zoom"), [tile, burst, current, actualSize, selected], () => [
    h(
      `div.frame${actualSize ? ".actual" : ""}`,
      {},
      h("img", { src: `picture/${current}`, alt: "The full picture", onclick: toggleSize }),
    ),
    h(
      "div.side",
      {},
      h("h2", {}, tile.name ?? "An image of the sample"),
      h("p.soft", {}, tile.error || description(tile)),
      current !== tile.id && h("p.warning", {}, "This is a neighbour. A label goes to the image that you zoomed on."),
      selected > Number(state.selected.has(tile)) &&
        h("p.warning", {}, `A label goes to the ${counted(selected, "selected image")}.`),
      burst.tiles.length > 1 && [
        h("h3", {}, burst.title),
        h(
          "div.burst",
          {},
          burst.tiles.map((other) => companion(other, current, isBlind)),
        ),
      ],
      h(
        "div.row",
        {},
        button("Label", "T", assignByTyping),
        button("Size", "X", toggleSize),
        button("Close", "Z", toggleZoom),
      ),
    ),
  ]);
}
