// Each class's key and colour.

import { h } from "./dom.js";
import { classNames } from "./state.js";

const KEYS = [..."1234567890"];
const FIRST_HUE = 250; // the page's blue
const GOLDEN_ANGLE = 137.5; // keeps neighbouring classes far apart in colour, however many there are

/** By key. A class that is named by a digit gets that digit. */
export function keyedClasses() {
  const names = classNames();
  const others = names.filter((name) => !KEYS.includes(name));
  return new Map(KEYS.map((key) => [key, names.includes(key) ? key : others.shift()]).filter(([, name]) => name));
}

export const tint = (name) => ({ "--hue": String((FIRST_HUE + GOLDEN_ANGLE * classNames().indexOf(name)) % 360) });

export function classChip(name, keyed = keyedClasses()) {
  const [key] = [...keyed].find(([, other]) => other === name) ?? [];
  return h("kbd.key", { css: tint(name), "aria-hidden": "true" }, key);
}
