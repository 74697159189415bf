// Connecting the menus, the slider and the pointer to the map.
const several = (groups) => groups.labels.length > 1;
const colourings = [data.clusters, ...[data.samples, data.conditions].filter(several), ...data.measures];
let chosen = null;

function choose(cell) {
  chosen = cell;
  showNeighbours(cell);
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
    const ramp = swatch(`linear-gradient(to right, ${data.ramp})`, "ramp");
    byId("legend").replaceChildren(element("li", {}, "0", ramp, `${short(top)} or more: ${unit}`));
  }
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

showWholeMap();
setCondition();
await Bokeh.Plotting.show(plot, byId("map"));

let settling;
for (const range of [xRange, yRange]) {
  range.change.connect(() => {
    clearTimeout(settling);
    settling = setTimeout(() => [drawCells(), drawFlow()], 120);
  });
}
let width = byId("map").clientWidth;
addEventListener("resize", () => {
  // A phone resizes the window's height as it scrolls, which should not undo the zoom.
  if (width !== byId("map").clientWidth) showWholeMap();
  width = byId("map").clientWidth;
});
byId("map").dataset.ready = "true";
