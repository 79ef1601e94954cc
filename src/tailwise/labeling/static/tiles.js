// One image with its caption.

import { breakable, h, percent } from "./dom.js";
import { tint } from "./palette.js";
import { isSkipped, state } from "./state.js";

export const LONG_NAME = 12; // letters that fit on a tile's line

export function thumbnail(tile, onerror) {
  if (tile.error) return h("div.gone", {}, tile.error);
  return h("img", {
    src: `thumbnail/${tile.id}`,
    alt: tile.name ?? "An image of the sample",
    draggable: "false",
    onerror,
  });
}

const line = (kind, name, end) =>
  h(
    `div.caption.${kind}${name.length > LONG_NAME ? ".long" : ""}`,
    { css: tint(name) },
    h("span.text", {}, breakable(name)),
    end && h("span", {}, end),
  );

export function caption(tile) {
  const { screen } = state.place;
  if (state.pending.has(tile)) return line("none", "saving…");
  if (tile.label)
    return screen === "fix" && tile.other && !tile.settled
      ? line("guess", tile.label, "?")
      : line("stored", tile.label, "✓");
  if (isSkipped(tile)) return line("none", "skipped");
  if (tile.error) return line("none", tile.name);
  if (tile.guess) return line("guess", tile.guess);
  return false;
}

export function description(tile) {
  if (tile.label)
    return `Labeled ${tile.label}${tile.how ? ` (${tile.how})` : ""}${tile.other && !tile.guess ? `; looks like ${tile.other}` : ""}`;
  return tile.guess
    ? `Guessed ${tile.guess}, ${percent(tile.confidence)} sure${tile.other ? `; or ${tile.other}` : ""}`
    : "No label yet";
}
