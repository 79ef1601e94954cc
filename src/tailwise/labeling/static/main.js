// Starts the page.

import { drawActionBar } from "./action-bar.js";
import { refreshStatus } from "./api.js";
import { byId } from "./dom.js";
import { drawFit, openFit } from "./fit.js";
import { drawGrid } from "./grid.js";
import { drawHeader } from "./header.js";
import { onKey, openHelp } from "./keys.js";
import { load } from "./paging.js";
import { drawScreen } from "./screens.js";
import { drawSidebar } from "./sidebar.js";
import { onChange, state } from "./state.js";
import { drawZoom } from "./zoom.js";

const POLL = 1000; // milliseconds
const EAGER_POLL = 300; // while the page waits for something

async function poll() {
  const { refits } = state.status;
  await refreshStatus();
  // A page with images is never replaced under the user's eyes.
  const isDue = state.page.waiting || state.page.unanswered || state.status.refits !== refits;
  if (isDue && !state.page.tiles.length && !state.loading && !state.offline) await load();
  setTimeout(poll, state.page.waiting || state.status.learning ? EAGER_POLL : POLL);
}

[drawHeader, drawSidebar, drawScreen, drawGrid, drawActionBar, drawZoom, drawFit].forEach(onChange);
byId("fit-button").onclick = openFit;
byId("help-button").onclick = openHelp;
document.addEventListener("keydown", onKey);
// After a click, Enter accepts the page, and does not press the same button again.
document.addEventListener("mousedown", (event) => {
  if (event.target.closest("button") && !event.target.closest("dialog")) {
    event.preventDefault();
    byId("grid").focus();
  }
});
window.addEventListener("beforeunload", (event) => state.saving && event.preventDefault());
poll();
