// Connecting the menus, the slider, the keyboard and the pointer to the map.
const several = (groups) => groups.labels.length > 1;
const colourings = [data.clusters, ...[data.samples, data.conditions].filter(several), ...data.measures];
const REMEMBERED = ["colour", "condition"]; // so that Back returns to the same map
let chosen = null;

function choose(cell) {
  chosen = cell;
  if (cell !== null && !inSight(cell)) zoomBy(1, cell);
  showNeighbours(cell);
  byId("neighbours").scrollTop = 0;
}

function setColouring() {
  const colouring = colourings[byId("colour").selectedIndex];
  if (colouring.labels) {
    view.colour = (cell) => colourOf(colouring, cell);
    const present = new Set(view.cells.map((cell) => colouring.codes[cell]));
    const entries = colouring.labels.map((label, i) => {
      const mark = colouring === data.clusters && data.marks.text[i] !== label ? `${data.marks.text[i]}: ` : "";
      return element("li", {}, swatch(colouring.colours[i]), mark + label);
    });
    byId("legend").replaceChildren(...entries.filter((_, i) => present.has(i)));
  } else {
    const { values, top, unit } = colouring;
    const shade = (value) => Math.round(Math.min(1, value / top || 0) * (data.ramp.length - 1));
    view.colour = (cell) => data.ramp[shade(values[cell])];
    const ticks = ["0", short(top / 2), `${short(top)} or more`].map((text) => element("small", {}, text));
    const scale = element("span", { className: "scale" }, swatch(`linear-gradient(to right, ${data.ramp})`, "ramp"), ...ticks);
    byId("legend").replaceChildren(element("li", {}, element("strong", {}, `${colouring.name}: ${unit}`), scale));
  }
  const condition = data.conditions.labels[view.condition] ?? "all";
  const where = several(data.conditions) ? `Condition: ${condition}. ` : "";
  byId("caption").textContent = `${where}Coloured by: ${colouring.name}.`;
  history.replaceState(REMEMBERED.map((id) => byId(id).selectedIndex), "");
  drawCells();
}

function setCondition() {
  const index = byId("condition").selectedIndex;
  view.condition = index < data.flows.length ? index : null;
  view.cells = allCells.filter((cell) => view.condition === null || data.conditions.codes[cell] === index);
  byId("flow-key").hidden = view.condition === null;
  if (!view.cells.includes(chosen)) choose(null);
  setColouring();
  drawClusterNames();
  drawFlow();
}

function goToCluster() {
  const cells = view.cells.filter((cell) => data.clusters.codes[cell] === byId("cluster").selectedIndex - 1);
  if (!cells.length) return;
  const cell = cellNear(...centreOf(cells), cells, Infinity);
  lookAt(data.x[cell], data.y[cell], view.whole / CLOSE_UP / 1.2);
  choose(cell);
}

function findCell() {
  const cell = data.names.indexOf(byId("find").value.trim());
  const found = cell >= 0 && isShown(cell);
  byId("find").setCustomValidity(found || !byId("find").value ? "" : "No cell on the map has this name.");
  byId("find").reportValidity();
  if (!found) return;
  if (!view.cells.includes(cell)) {
    byId("condition").selectedIndex = data.conditions.codes[cell];
    setCondition();
  }
  choose(cell);
}

const KEYS = {
  ArrowLeft: () => panBy(-1, 0), ArrowRight: () => panBy(1, 0), ArrowUp: () => panBy(0, 1), ArrowDown: () => panBy(0, -1),
  "+": () => zoomBy(2, chosen), "=": () => zoomBy(2, chosen), "-": () => zoomBy(0.5), 0: showWholeMap,
  Enter: () => choose(cellNear(...middle(), view.cells, Infinity)),
};
byId("map").addEventListener("keydown", (event) => {
  if (!(event.key in KEYS) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
});

// On a touch screen a cover takes the swipes, so that they scroll the page, until it is lifted.
byId("cover").hidden = byId("lift").hidden = !touch;
byId("lift").onclick = () => {
  byId("cover").hidden = !byId("cover").hidden;
  byId("lift").textContent = byId("cover").hidden ? "Scroll the page" : "Move the map";
};
byId("cover").onclick = (event) =>
  choose(cellNear(xRange.start + event.offsetX * pixel(), yRange.end - event.offsetY * pixel()));

byId("cluster").append(...["", ...data.clusters.labels].map((name) => new Option(name)));
byId("cluster").onchange = goToCluster;
byId("find").onchange = findCell;
byId("save").onclick = savePicture;
byId("colour").append(...colourings.map(({ name }) => new Option(name)));
byId("condition").append(...[...data.conditions.labels, "all (cells only)"].map((name) => new Option(name)));
byId("colour").onchange = () => {
  if (colourings[byId("colour").selectedIndex] === data.conditions) byId("condition").selectedIndex = data.flows.length;
  setCondition();
};
byId("condition").onchange = setCondition;
byId("space").onchange = byId("tau").oninput = () => showNeighbours(chosen);
byId("random-cell").onclick = () => choose(view.cells[Math.floor(Math.random() * view.cells.length)]);
byId("zoom-in").onclick = () => zoomBy(2, chosen);
byId("zoom-out").onclick = () => zoomBy(0.5);
byId("zoom-reset").onclick = showWholeMap;
plot.on_event("tap", (event) => choose(cellNear(event.x, event.y)));

REMEMBERED.forEach((id, i) => (byId(id).selectedIndex = history.state?.[i] ?? 0));
showWholeMap();
setCondition();
await Bokeh.Plotting.show(plot, byId("map"));

let settling;
for (const range of [xRange, yRange]) {
  range.change.connect(() => {
    clearTimeout(settling);
    settling = setTimeout(() => [drawCells(), drawFlow(), drawClusterNames()], 120);
  });
}
let width = byId("map").clientWidth;
addEventListener("resize", () => {
  if (matchMedia("print").matches) return;
  // A phone resizes the window's height as it scrolls, which should not undo the zoom.
  if (width !== byId("map").clientWidth) showWholeMap();
  width = byId("map").clientWidth;
});
addEventListener("beforeprint", drawPicture);
byId("map").dataset.ready = "true";
