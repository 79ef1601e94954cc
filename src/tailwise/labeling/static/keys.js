// The keyboard, and the list of its keys.

import { mainAction, moreLikeThis, skip } from "./action-bar.js";
import { addClass, openClassByTyping, renameClass } from "./classes.js";
import { button, byId, h } from "./dom.js";
import { openFit } from "./fit.js";
import { assign, assignByTyping, takeOther, undo } from "./labeling.js";
import { go, nextPage, previousPage } from "./paging.js";
import { keyedClasses } from "./palette.js";
import { openScreen } from "./screens.js";
import { COLUMNS, extendTo, moveTo, select, selectAll, toggle } from "./selection.js";
import { state } from "./state.js";
import { isZoomed, stepInBurst, toggleSize, toggleZoom } from "./zoom.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -COLUMNS, ArrowDown: COLUMNS };

function move({ key, shiftKey }) {
  if (isZoomed() && Math.abs(STEPS[key]) > 1) stepInBurst(Math.sign(STEPS[key]));
  else (shiftKey ? extendTo : moveTo)(state.cursor + STEPS[key]);
}

// How the list shows the key, what it does, the keys themselves, and the action. The first few work while zoomed too.
const ON_IMAGES = [
  ["Arrows", "Move; with Shift, select a range", Object.keys(STEPS), move],
  ["Space", "Select, or unselect", [" "], () => toggle()],
  [
    "1 … 9, 0",
    "Give that class",
    [..."1234567890"],
    ({ key }) => keyedClasses().has(key) && assign(keyedClasses().get(key)),
  ],
  ["T", "Type a class, old or new", ["t", "/"], assignByTyping],
  ["O", "Take the other guess", ["o"], () => takeOther()],
  ["S", "Skip, or take a label away", ["s"], skip],
  ["U", "Undo; so does Ctrl Z", ["u", "ctrl+z"], undo],
  ["Z", "Zoom; up and down go through the burst", ["z"], toggleZoom],
  ["X", "Zoomed: fit the window, or actual size", ["x"], toggleSize],
];
const ON_PAGES = [
  ["Ctrl A", "Select the rest of the page", ["ctrl+a"], selectAll],
  ["Esc", "Clear the selection", ["Escape"], () => select([])],
  ["Enter", "Accept the rest, or name the selection", ["Enter"], () => mainAction()[0]?.()],
  ["N", "Next page, saving nothing", ["n"], nextPage],
  ["P", "Previous page, in Browse", ["p"], previousPage],
  ["M", "More like this image", ["m"], moreLikeThis],
  ["L", "Label the most useful next", ["l"], () => openScreen("label")],
  ["G", "Groups of no known class", ["g"], () => go({ screen: "label", view: "groups" })],
  ["C", "The grid of one class", ["c"], openClassByTyping],
  ["F", "Fix", ["f"], () => openScreen("fix")],
  ["A", "Audit", ["a"], () => openScreen("audit")],
  ["B", "Browse", ["b"], () => openScreen("browse")],
  ["+", "Add a class", ["+"], addClass],
  ["R", "Rename or merge a class", ["r"], () => renameClass()],
  ["!", "Full fit", ["!"], openFit],
  ["?", "These keys; Tab reaches everything else", ["?"], openHelp],
];

export function openHelp() {
  const rows = [...ON_IMAGES, ...ON_PAGES].map(([shown, text]) =>
    h("li", {}, h("kbd", {}, shown), h("span", {}, text)),
  );
  const close = button("Close", "Esc", () => byId("help").close());
  byId("help").replaceChildren(h("h2", {}, "Keys"), h("ul", {}, rows), h("div.row", {}, close));
  byId("help").showModal();
}

export function onKey(event) {
  const { target, key } = event;
  const pressesControl = target.matches("button, a") && ["Enter", " "].includes(key);
  if (key === "Escape" && target.matches("#controls *")) return byId("grid").focus();
  if (
    event.altKey ||
    pressesControl ||
    target.matches("input, select") ||
    document.querySelector("dialog[open]:not(#zoom)")
  )
    return;
  const name = (event.ctrlKey || event.metaKey ? "ctrl+" : "") + (key.length === 1 ? key.toLowerCase() : key);
  const [, , , action] =
    [...ON_IMAGES, ...(isZoomed() ? [] : ON_PAGES)].find(([, , keys]) => keys.includes(name)) ?? [];
  if (!action) return;
  event.preventDefault();
  if (event.repeat && action !== move) return; // a key that is held down must not label images unseen
  if (!isZoomed()) byId("grid").focus();
  action(event);
}
