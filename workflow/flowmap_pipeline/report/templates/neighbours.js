// The chosen cell's neighbours, scored at the slider's tau.
const currentTau = () => data.tau * 10 ** (byId("tau").valueAsNumber / 10);

// NaN marks a step of no length, which scores 0. Infinity marks a cell with no velocity.
function scoreNeighbours(cell, space, tau) {
  const span = [data.starts[cell], data.starts[cell + 1]];
  const cosines = Array.from(data.cosines[space].subarray(...span));
  const merits = cosines.map((cosine) => (Number.isNaN(cosine) ? -Infinity : cosine > 1 ? 0 : cosine));
  const best = Math.max(-1, ...merits);
  const weights = merits.map((merit) => Math.exp((merit - best) / tau));
  const total = weights.reduce((sum, weight) => sum + weight, 0) || 1;
  return Array.from(data.targets.subarray(...span), (target, i) => ({
    target, cosine: cosines[i], score: weights[i] / total,
  })).sort((a, b) => b.score - a.score || b.cosine - a.cosine);
}

function describeScores(rows) {
  if (!rows[0]?.score) return "This cell has no neighbour to score.";
  if (rows[0].cosine > 1) return "This cell has no velocity, so its neighbours score alike.";
  let sum = 0;
  const count = 1 + rows.findIndex((row) => (sum += row.score) >= 0.9);
  const opposed = rows[0].cosine < 0 ? " All lie behind it: the best is only the least opposed." : "";
  return `${count} of ${rows.length} neighbours ${count > 1 ? "hold" : "holds"} 90% of the score.${opposed}`;
}

function neighbourRow({ target, cosine, score }) {
  const number = (text, more = {}) => element("td", { className: "number", ...more }, text);
  const name = isShown(target)
    ? element("button", { className: "link", onclick: () => follow(target) }, nameOf(target))
    : nameOf(target);
  const row = element(
    "tr", {},
    element("td", { title: `${nameOf(target)} (${labelOf(data.clusters, target)})` }, swatch(colourOf(data.clusters, target)), name),
    number(Number.isFinite(cosine) ? cosine.toFixed(3) : "none"),
    number(score.toFixed(4), { className: "number bar", style: `--bar: ${score}` }),
  );
  row.dataset.row = data.rows[target];
  return row;
}

function follow(cell) {
  choose(cell);
  byId("neighbours").focus(); // the button that had the focus is gone
}

const invitation = byId("chosen").textContent;

function showNeighbours(cell) {
  byId("tau-value").value = short(currentTau());
  byId("neighbours").hidden = cell === null;
  if (cell === null) {
    byId("chosen").textContent = invitation;
    byId("concentration").textContent = "";
    drawLinks([]);
    drawRings([]);
    return;
  }
  const rows = scoreNeighbours(cell, byId("space").value, currentTau());
  const about = `${labelOf(data.clusters, cell)}, sample ${labelOf(data.samples, cell)}`;
  const doubt = data.solid[cell] ? "" : " Its arrow is not supported.";
  byId("chosen").replaceChildren(element("strong", {}, nameOf(cell)), ` (${about}).${doubt}`);
  byId("concentration").textContent = describeScores(rows);
  byId("neighbours").querySelector("tbody").replaceChildren(...rows.map(neighbourRow));
  const at = (other) => [data.x[other], data.y[other]];
  drawLinks(rows.map(({ target, score }) => [...at(cell), ...at(target), 0.5 + 10 * score, Math.min(1, 0.15 + 5 * score)]));
  drawRings([
    ...rows.map(({ target, score }) => [...at(target), 4 + 14 * Math.sqrt(score), colourOf(data.clusters, target)]),
    [...at(cell), 11, "white"],
  ]);
}
