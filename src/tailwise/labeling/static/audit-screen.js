// The Audit screen: a random sample with no guesses, then the figures that rest on it.

import { clearAlert, save } from "./api.js";
import { button, counted, emptyState, h, number, percent } from "./dom.js";
import { load, refine } from "./paging.js";
import { state } from "./state.js";
import { modelChoice, readingState } from "./widgets.js";

const SIZES = [80, 200, 400]; // whole pages

async function draw(size) {
  clearAlert();
  if (await save((post) => post("audit/draw", { size, model: state.model }))) load();
}

const drawButtons = (more) =>
  SIZES.map((size) =>
    button(`Draw ${size}${more}`, "", () => draw(size), { kind: size === 200 && !more ? ".primary" : "" }),
  );

function heading() {
  const { tiles, left, drawn, figures, table } = state.page;
  const open = left - tiles.filter(({ label }) => label).length;
  if (tiles.length)
    return [
      `Audit: ${number(open)} of ${number(drawn)} to go`,
      "Label every image, the hard ones too. The model's guess is hidden.",
    ];
  if (figures)
    return [
      "What the audit shows",
      `From ${counted(figures.labels, "random image")} of ${number(figures.images)}, kept in ${table}. They train nothing.`,
    ];
  return ["Audit", "How accurate is the model, and how many of each class are there?"];
}

function controls() {
  const { tiles, figures, left } = state.page;
  if (tiles.length) return figures && button("Figures so far", "", () => refine({ figures: true }));
  return (
    figures && [
      modelChoice(),
      ...(left ? [button("Go on labeling", "", () => refine({ figures: false }))] : drawButtons(" more")),
    ]
  );
}

function card(title, figure, text) {
  const body = figure
    ? [
        h("span.big", {}, percent(figure.value)),
        h("p", {}, `likely ${percent(figure.low)} to ${percent(figure.high)}`),
        h("p.soft", {}, text(figure)),
      ]
    : h("p.soft", {}, "The sample has no such image.");
  return h("div.card", {}, h("h2", {}, title), body);
}

function countsTable({ counts, images }) {
  const widest = Math.max(...counts.map(({ high }) => high));
  const at = (share) => `${(100 * share) / widest}%`;
  const row = ({ name, share, low, high, audited }) =>
    h(
      "tr",
      {},
      h("td.clip", {}, name),
      [
        number(audited),
        number(share * images),
        `${number(low * images)} – ${number(high * images)}`,
        percent(share),
      ].map((text) => h("td.num", {}, text)),
      h(
        "td",
        {},
        h(
          "div.plot",
          {},
          h("i.span", { css: { left: at(low), width: at(high - low) } }),
          h("i.point", { css: { left: at(share) } }),
        ),
      ),
    );
  const header = h(
    "tr",
    {},
    h("th.name", {}, "Class"),
    ["Audited", "Count", "95% interval", "Share"].map((text) => h("th.num", {}, text)),
    h("th.chart", {}, `0% to ${percent(widest)}`),
  );
  return h("table", {}, header, counts.toSorted((a, b) => b.share - a.share).map(row));
}

function results(figures) {
  const more = figures.labels_to_halve;
  const advice = h(
    "div.card",
    {},
    h("h2", {}, "Would more help?"),
    h("span.big", {}, more ? number(more) : "No"),
    h("p", {}, more ? "more labels would halve the intervals." : "The whole pool is audited."),
  );
  return [
    state.page.left > 0 &&
      h(
        "p.warning",
        {},
        `${counted(state.page.left, "image")} of the sample left. The figures hold only if those were not left for being hard.`,
      ),
    h(
      "div.cards",
      {},
      card("Accuracy", figures.accuracy, ({ tested }) => `On ${counted(tested, "image")} with no label.`),
      card(
        "Balanced accuracy",
        figures.balanced,
        () => `Measured on ${figures.classes_tested} of ${figures.counts.length} classes.`,
      ),
      figures.bulk && card("Bulk labels right", figures.bulk, ({ tested }) => `Of ${number(tested)} seen again.`),
      advice,
    ),
    countsTable(figures),
  ];
}

function panel() {
  const { needs, figures, outdated, drawn } = state.page;
  if (needs === "reading")
    return readingState("An audit draws from the whole pool, so it waits until every image is read.");
  if (needs) return emptyState("Nothing to audit yet", "Label images of two classes or more first.");
  if (figures) return results(figures);
  const text = outdated
    ? "The pool has changed since the last audit, which no longer speaks for it. A new draw keeps that one in a file of its own."
    : "You label it with the model's guess hidden. That gives accuracy, each class's recall and its count, with intervals that hold whatever the model's faults.";
  return emptyState("Draw a random sample", text, h("div.row", {}, drawButtons(drawn ? " more" : "")));
}

export const auditScreen = { text: "Audit", key: "A", heading, controls, panel };
