// Going to a screen or view, and turning its pages.

import { request } from "./api.js";
import { advance, isUnnamedGroup } from "./selection.js";
import { changed, isOpen, state } from "./state.js";

export const PAGE_SIZE = 40; // as in pages.py
let asked = 0;

export async function load() {
  const mine = ++asked;
  const { place, passed, model } = state;
  changed({ loading: true });
  try {
    const page = await request(`screen/${place.screen}`, { ...place, passed, model });
    if (mine === asked) show(place, page);
  } catch (error) {
    if (mine === asked) changed({ loading: false, alert: error.message });
  }
}

export function show(place, page) {
  asked++;
  Object.assign(state, { place, page, loading: false, cursor: 0 });
  if (place.screen === "browse") changed({ selected: new Set() });
  else advance(0);
}

export function go(place) {
  changed({
    place,
    passed: [],
    selected: new Set(),
    page: { tiles: [], folders: state.page.folders, unanswered: true },
  });
  return load();
}

export const refine = (changes) => go({ ...state.place, start: 0, ...changes });

/** Saves nothing. What is left of this page is not offered again here, but for the strays of a named group. */
export function nextPage() {
  if (state.loading) return;
  if (state.place.screen === "browse") return refine({ start: state.page.start + PAGE_SIZE });
  const left = state.page.tiles.filter((tile) => ("group" in tile ? isUnnamedGroup(tile) : isOpen(tile)));
  state.passed = [...state.passed, ...left.map(({ id }) => id)];
  return load();
}

export function previousPage() {
  if (state.place.screen === "browse" && state.page.start) refine({ start: state.page.start - PAGE_SIZE });
}
