// Drawing the current screen around its grid.

import { OFFLINE } from "./api.js";
import { auditScreen } from "./audit-screen.js";
import { browseScreen } from "./browse-screen.js";
import { byId, h, redraw } from "./dom.js";
import { fixScreen } from "./fix-screen.js";
import { labelScreen } from "./label-screen.js";
import { go } from "./paging.js";
import { classNames, state } from "./state.js";
import { isRunReady } from "./widgets.js";

export const SCREENS = { label: labelScreen, fix: fixScreen, audit: auditScreen, browse: browseScreen };

export const openScreen = (screen) => go({ screen, ...SCREENS[screen].start });

export function drawScreen() {
  const { place, page, status, passed } = state;
  const screen = SCREENS[place.screen];
  const [title, hint] = screen.heading();
  redraw(byId("title"), [title, hint], () => [h("h2.clip", {}, title), h("p.soft.clip", { title: hint }, hint)]);
  const kind = [Boolean(page.figures), page.left > 0, place.screen === "audit" && page.tiles.length > 0];
  redraw(byId("controls"), [place, kind, page.folders, classNames(), isRunReady()], screen.controls);

  const alert = state.offline ? OFFLINE : state.alert || status.problem || "";
  byId("alert").hidden = !alert;
  redraw(byId("alert"), alert, () => alert);

  byId("panel").hidden = page.tiles.length > 0;
  const basis = page.tiles.length || page.unanswered ? null : [place, page, status.read, status.labeled, passed.length];
  redraw(byId("panel"), basis, () => basis && screen.panel());
}
