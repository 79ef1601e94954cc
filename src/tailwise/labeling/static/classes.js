// Adding, renaming, merging and removing classes.

import { clearAlert, save } from "./api.js";
import { go, load } from "./paging.js";
import { pickClass } from "./picker.js";
import { state } from "./state.js";

export async function addClass() {
  const name = await pickClass("Add a class", { allowNew: true, newFirst: true });
  if (!name) return;
  clearAlert();
  save((post) => post("classes/add", { name }));
}

async function change(path, name, to) {
  clearAlert();
  const saved = await save(async (post) => state.undo.push(await post(path, { name, to })));
  if (saved) await (state.place.name === name ? go({ ...state.place, name: to ?? "" }) : load());
}

export const removeClass = (name) => change("classes/remove", name);

export async function renameClass(given) {
  const name = given ?? (await pickClass("Rename or merge which class?"));
  if (!name) return;
  const describe = (to, isNew) => (isNew ? `Rename to “${to}”` : `Merge into ${to}`);
  const to = await pickClass(`Rename or merge ${name}`, { allowNew: true, newFirst: true, except: name, describe });
  if (to) await change("classes/rename", name, to);
}

export function openClass(name) {
  const { place } = state;
  return go(place.screen === "browse" ? { ...place, name, start: 0 } : { screen: "label", view: "surest", name });
}

export async function openClassByTyping() {
  const name = await pickClass("Show the images guessed as");
  if (name) await openClass(name);
}
