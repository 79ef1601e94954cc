// The full fit, and its progress.

import { refreshStatus, request } from "./api.js";
import { button, byId, h, percent, redraw } from "./dom.js";
import { changed, state } from "./state.js";

let refusal = "";

async function send(path) {
  refusal = await request(path, {}).then(
    () => "",
    (error) => error.message,
  );
  await refreshStatus();
}

/** The first press starts it. Later ones show how it went, and offer another. */
export function openFit() {
  refusal = "";
  byId("fit").showModal();
  if (!state.status.fit && !state.status.run) send("fit/start");
  changed();
}

const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;

function summary({ fit, run }) {
  if (!fit) return run ? `The model in ${run.folder} is in use. Fit again to learn from all of the labels so far.` : "";
  if (fit.state === "done")
    return `Done in ${clock(fit.seconds)}. The model is in ${fit.folder}, beside the table. Audit and Browse can use it.`;
  if (fit.state !== "running")
    return fit.state === "failed" ? "The fit failed. Your labels are safe." : "The fit was stopped.";
  const step = fit.step ? `${fit.step.name}: ${percent(fit.step.share)}, ${fit.step.left} left.` : "Working…";
  return `${step} It has run for ${clock(fit.seconds)}. You can go on labeling meanwhile.`;
}

export function drawFit() {
  const { fit, run } = state.status;
  const isRunning = fit?.state === "running";
  redraw(byId("fit"), [fit, run?.folder, refusal], () => [
    h("h2", {}, "Full fit"),
    refusal ? h("p.warning", {}, refusal) : h("p", {}, summary(state.status)),
    isRunning && h("progress", { value: fit.step?.share }),
    fit?.lines.length > 0 && h("pre", {}, fit.lines.join("\n")),
    h(
      "div.row",
      {},
      button("Close", "Esc", () => byId("fit").close()),
      isRunning
        ? button("Stop", "", () => send("fit/stop"))
        : (fit || run) && button("Fit again", "", () => send("fit/start")),
      run && !isRunning && h("a.button.primary", { href: "report", target: "_blank" }, "Open the report"),
    ),
  ]);
}
