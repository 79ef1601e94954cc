// Giving labels and taking them back. A tile shows its label only once the server has it on disk.

import { clearAlert, save } from "./api.js";
import { counted } from "./dom.js";
import { load, nextPage, show } from "./paging.js";
import { pickClass } from "./picker.js";
import { advance } from "./selection.js";
import { changed, classNames, isGrouped, isOpen, state, targets } from "./state.js";

/** `choices` are pairs of a tile and its label; an empty one skips. `isNew` adds their class first. */
function store(choices, { bulk = false, isNew = false } = {}) {
  const { place, page } = state;
  const tiles = choices.map(([tile]) => tile);
  clearAlert();
  tiles.forEach((tile) => state.pending.add(tile));
  return save(async (post) => {
    const added = isNew && (await post("classes/add", { name: choices[0][1] })).name;
    const images = choices.map(([tile, label]) => ({ id: tile.id, label: added || label, was: tile.label }));
    const answer = await post(place.screen === "audit" ? "audit/labels" : "labels", { images, bulk });
    state.undo.push({ step: answer.step, place, page, before: tiles.map((tile) => [tile, { ...tile }]) });
    answer.tiles.forEach((stored, index) => Object.assign(tiles[index], stored, { settled: true }));
    if (answer.stale.length) {
      changed({
        alert: `${counted(answer.stale.length, "image")} kept the label that another tab gave in the meantime.`,
      });
    }
  }).finally(() => {
    tiles.forEach((tile) => state.pending.delete(tile));
    changed();
  });
}

async function decide(choices, options) {
  if (!choices.length || state.loading) return;
  const { page, place } = state;
  const saved = store(choices, options);
  const isFinished = !advance() && (isGrouped() || place.screen === "audit");
  if ((await saved) && isFinished && page === state.page && !state.failed) load();
}

export function assign(label, tiles = targets(), isNew = false) {
  const bulk = isGrouped() && tiles.length > 1;
  return decide(
    tiles.map((tile) => [tile, label]),
    { bulk, isNew },
  );
}

export async function assignByTyping() {
  const tiles = targets();
  const name = tiles.length && (await pickClass(`Label ${counted(tiles.length, "image")} as`, { allowNew: true }));
  if (name) assign(name, tiles, !classNames().includes(name));
}

export function takeOther(tiles = targets()) {
  return decide(tiles.filter((tile) => tile.other).map((tile) => [tile, tile.other]));
}

/** The open tiles, each with the label that accepting gives it. */
export function proposals() {
  const proposed = (tile) => (state.place.screen === "fix" ? tile.label : tile.guess);
  return state.page.tiles
    .filter((tile) => isOpen(tile) && proposed(tile) && !tile.error)
    .map((tile) => [tile, proposed(tile)]);
}

let accepting = false;

export async function acceptRest() {
  const isInSight = [...document.querySelectorAll("#grid img")].every((image) => image.complete);
  if (accepting || state.loading || !isInSight) return;
  accepting = true;
  const { page, place } = state;
  const choices = proposals();
  await (choices.length ? store(choices, { bulk: place.screen === "label" }) : save(() => {}));
  if (!state.failed && page === state.page) await nextPage();
  accepting = false;
}

export function undo() {
  clearAlert();
  return save(async (post) => {
    const last = state.undo.at(-1);
    if (!last) return;
    await post("undo", { step: last.step });
    state.undo.pop();
    if (!last.page) return load(); // a change of classes
    last.before.forEach(([tile, { label, how, settled }]) => Object.assign(tile, { label, how, settled }));
    show(last.place, last.page);
    advance(last.page.tiles.indexOf(last.before[0][0]));
  });
}
