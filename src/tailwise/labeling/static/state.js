// All that this tab knows. Whoever changes it calls `changed`, and the page is drawn again.

export const state = {
  status: { classes: [], images: 0, read: 0, labeled: 0 }, // as the server last gave it
  place: { screen: "label", view: "useful" }, // and whatever else the screen's request takes
  page: { tiles: [], waiting: true },
  passed: [], // images that were paged past in this place
  model: "run", // whose guesses Audit and Browse use, once there is a run
  cursor: 0,
  selected: new Set(), // of tiles
  pending: new Set(), // tiles whose change is not on disk yet
  undo: [],
  loading: false,
  saving: 0,
  failed: false, // the last change was not saved
  alert: "",
  offline: false,
};

const listeners = [];
export const onChange = (listener) => listeners.push(listener);

export function changed(changes = {}) {
  Object.assign(state, changes);
  listeners.forEach((listener) => listener());
}

export const classNames = () => state.status.classes.map(({ name }) => name);
export const isGrouped = () => state.page.tiles.some((tile) => "group" in tile);
export const isSkipped = (tile) => tile.how === "skipped" || tile.how === "removed";

/** Whether the tile still awaits a decision on this page. */
export function isOpen(tile) {
  if (state.pending.has(tile)) return false;
  return state.place.screen === "fix" ? !tile.settled : !tile.label && !isSkipped(tile);
}

/** The selection, or else the tile under the cursor. */
export function targets() {
  const { selected, page, cursor } = state;
  return selected.size ? [...selected] : page.tiles.slice(cursor, cursor + 1);
}
