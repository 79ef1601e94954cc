// The cursor and the selection.

import { changed, isGrouped, isOpen, state } from "./state.js";

export const COLUMNS = 10; // as in grid.css
let anchor = 0; // where a range starts

const groupOf = (tile) => state.page.tiles.filter((other) => other.group === tile.group);
export const isUnnamedGroup = (tile) => "group" in tile && groupOf(tile).every(isOpen);

/** Entering a group that has no name yet selects it whole. */
function entersGroup(tile) {
  if (!isUnnamedGroup(tile) || groupOf(tile).some((other) => state.selected.has(other))) return false;
  state.selected = new Set(groupOf(tile));
  return true;
}

export function moveTo(index) {
  const tile = state.page.tiles[index];
  if (!tile) return;
  entersGroup(tile);
  anchor = index;
  changed({ cursor: index });
}

export function toggle(index = state.cursor) {
  const tile = state.page.tiles[index];
  if (!tile) return;
  if (!entersGroup(tile) && !state.selected.delete(tile)) state.selected.add(tile);
  anchor = index;
  changed({ cursor: index });
}

export function extendTo(index) {
  if (!state.page.tiles[index]) return;
  const range = (end) => state.page.tiles.slice(Math.min(anchor, end), Math.max(anchor, end) + 1);
  range(state.cursor).forEach((tile) => state.selected.delete(tile));
  range(index).forEach((tile) => state.selected.add(tile));
  changed({ cursor: index });
}

export const select = (tiles) => changed({ selected: new Set(tiles) });

export function selectAll() {
  select(state.place.screen === "browse" ? state.page.tiles : state.page.tiles.filter(isOpen));
}

/** On to the next thing that awaits a decision. Returns whether there is one. */
export function advance(from = state.cursor) {
  const { tiles } = state.page;
  const awaits = isGrouped() ? isUnnamedGroup : isOpen;
  const next = [...tiles.slice(from), ...tiles.slice(0, from)].find(awaits);
  select([]);
  moveTo(next ? tiles.indexOf(next) : from);
  return Boolean(next);
}
