// Drawing the map. The embedding has been scaled so that its longer side is 1.
const CLOSE_UP = 2.5; // the zoom from which cells' own arrows are drawn
const ARROW_PIXELS = 30;
const CLICK_PIXELS = 20;
const PAN_PIXELS = 60;

const [xRange, yRange] = [0, 1].map(() => new Bokeh.Range1d({ start: 0, end: 1 }));
const wheel = new Bokeh.WheelZoomTool({ modifiers: { ctrl: true } });
const pinch = new Bokeh.WheelZoomTool();
const touch = matchMedia("(pointer: coarse)").matches;
const plot = Bokeh.Plotting.figure({
  x_range: xRange, y_range: yRange, x_axis_type: null, y_axis_type: null,
  sizing_mode: "stretch_both", min_border: 0, outline_line_color: null, toolbar_location: null,
  tools: [new Bokeh.PanTool(), touch ? pinch : wheel], lod_threshold: null,
});
plot.toolbar.active_scroll = touch ? pinch : wheel;

// Adds a glyph whose `columns` come from data, and returns the function that sets them.
function layer(glyph, columns, look = {}) {
  const empty = Object.fromEntries(columns.map((name) => [name, []]));
  const source = new Bokeh.ColumnDataSource({ data: empty });
  const fields = Object.fromEntries(columns.map((name) => [name, { field: name }]));
  plot[glyph]({ ...fields, ...look, source });
  return (rows) => {
    source.data = Object.fromEntries(columns.map((name, i) => [name, rows.map((row) => row[i])]));
  };
}

const SEGMENT = ["x0", "y0", "x1", "y1"];
const drawLeaders = layer("segment", [...SEGMENT, "line_color"]);
const drawDots = layer("scatter", ["x", "y", "fill_color", "size"], { fill_alpha: 0.65, line_color: null });
const drawLines = layer("multi_line", ["xs", "ys", "line_color", "line_width"]);
const drawHeads = layer("patches", ["xs", "ys", "fill_color"], { line_color: null });
const drawNames = layer("text", ["x", "y", "text", "border_line_color"], {
  text_align: "center", text_baseline: "middle", text_color: data.inks.solid,
  text_font_size: byId("map").clientWidth < 500 ? "9px" : "12px",
  background_fill_color: "#ffffffd9", padding: 2, border_radius: 3,
});
const drawLinks = layer("segment", [...SEGMENT, "line_width", "line_alpha"], { line_color: "#b2182b" });
const drawRings = layer("scatter", ["x", "y", "size", "fill_color"], { line_color: "#b2182b" });

// Shuffled, so that no sample is drawn over all the others.
const hash = (cell) => Math.imul(cell + 1, 2654435761) >>> 0;
const allCells = Array.from({ length: data.shown }, (_, cell) => cell).sort((a, b) => hash(a) - hash(b));
const view = { cells: allCells, condition: 0, colour: () => "grey", whole: 1 };
const pixel = () => (xRange.end - xRange.start) / byId("map").clientWidth;
const inkOf = (solid) => (solid ? data.inks.solid : data.inks.faded);
const zoomed = () => view.whole / pixel();

function lookAt(x, y, perPixel) {
  const [across, up] = [byId("map").clientWidth, byId("map").clientHeight].map((n) => (n * perPixel) / 2);
  xRange.setv({ start: x - across, end: x + across });
  yRange.setv({ start: y - up, end: y + up });
}

const middle = () => [xRange, yRange].map((range) => (range.start + range.end) / 2);
const inSight = (cell) =>
  data.x[cell] > xRange.start && data.x[cell] < xRange.end && data.y[cell] > yRange.start && data.y[cell] < yRange.end;

function zoomBy(factor, cell = null) {
  lookAt(...(cell === null ? middle() : [data.x[cell], data.y[cell]]), pixel() / factor);
}

function panBy(right, up) {
  const [x, y] = middle();
  lookAt(x + right * PAN_PIXELS * pixel(), y + up * PAN_PIXELS * pixel(), pixel());
}

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
const centreOf = (cells) => [data.x, data.y].map((values) => median(cells.map((cell) => values[cell])));

function showWholeMap() {
  const [x, y] = [data.x, data.y].map((values, axis) => {
    const all = [...allCells.map((cell) => values[cell]), ...data.marks.at[axis]];
    const [low, high] = [Math.min(...all), Math.max(...all)];
    return { middle: (low + high) / 2, size: high - low };
  });
  const box = byId("map");
  view.whole = Math.max(x.size / (box.clientWidth - 70), y.size / (box.clientHeight - 40));
  lookAt(x.middle, y.middle, view.whole);
}

function drawCells() {
  const room = byId("map").clientWidth / Math.sqrt(view.cells.length);
  const size = Math.min(9, Math.max(3, 0.35 * room) * Math.sqrt(Math.max(1, zoomed())));
  drawDots(view.cells.map((cell) => [data.x[cell], data.y[cell], view.colour(cell), size]));
}

// A name whose own place has left the screen moves to those of its cells that are in sight.
function drawClusterNames() {
  const { at, to, text } = data.marks;
  const { codes, colours } = data.clusters;
  const members = new Map();
  for (const cell of view.cells.filter(inSight)) {
    if (!members.has(codes[cell])) members.set(codes[cell], []);
    members.get(codes[cell]).push(cell);
  }
  const within = (value, range, pixels) =>
    Math.min(Math.max(value, range.start + pixels * pixel()), range.end - pixels * pixel());
  const marks = [...members].map(([i, cells]) => {
    const inside = ([x, y]) => [within(x, xRange, 4 + 3.5 * text[i].length), within(y, yRange, 12)];
    const own = [at[0][i], at[1][i]];
    const stays = own[0] > xRange.start && own[0] < xRange.end && own[1] > yRange.start && own[1] < yRange.end;
    const place = inside(stays ? own : centreOf(cells));
    return { i, place, anchor: stays ? [to[0][i], to[1][i]] : place };
  });
  drawNames(marks.map(({ i, place }) => [...place, text[i], colours[i]]));
  drawLeaders(marks.map(({ i, place, anchor }) => [...place, ...anchor, colours[i]]));
}

function streamlines() {
  const { lines, heads, widths, solid } = data.flows[view.condition];
  const scale = Math.min(1.5, 0.0025 / pixel());
  return lines.map((line, i) => ({ line, head: heads[i], width: scale * widths[i], solid: solid[i] }));
}

// One cell's arrow for each square of the screen.
function cellArrows() {
  const side = ARROW_PIXELS * pixel();
  const squares = new Map();
  for (const cell of view.cells) {
    const [x, y] = [data.x[cell], data.y[cell]];
    if (inSight(cell) && (data.u[cell] || data.v[cell])) squares.set(`${Math.floor(x / side)} ${Math.floor(y / side)}`, cell);
  }
  return [...squares.values()].map((cell) => {
    const length = Math.hypot(data.u[cell], data.v[cell]);
    const [u, v] = [data.u[cell], data.v[cell]].map((part) => (side * part) / length);
    const point = (along, across) => [data.x[cell] + along * u - across * v, data.y[cell] + along * v + across * u];
    const path = (...points) => [0, 1].map((axis) => points.map((each) => each[axis]));
    const neck = length - 0.25;
    const head = path(point(length, 0), point(neck, 0.1), point(neck, -0.1));
    return { line: path(point(0, 0), point(neck, 0)), head, width: 1.3, solid: data.solid[cell] };
  });
}

function drawFlow() {
  // Conditions have flows of their own, and an average of them would be none's.
  const arrows = view.condition === null ? [] : zoomed() < CLOSE_UP ? streamlines() : cellArrows();
  // As in the figures, faded flow is grey on white, so that it shows over dense cells.
  const halos = arrows.filter((arrow) => !arrow.solid).map((arrow) => [...arrow.line, "white", arrow.width + 2]);
  drawLines([...halos, ...arrows.map((arrow) => [...arrow.line, inkOf(arrow.solid), arrow.width])]);
  drawHeads(arrows.map((arrow) => [...arrow.head, inkOf(arrow.solid)]));
}

function cellNear(x, y, cells = view.cells, pixels = CLICK_PIXELS) {
  const distance = (cell) => Math.hypot(data.x[cell] - x, data.y[cell] - y);
  const nearest = cells.reduce((best, cell) => (distance(cell) < distance(best) ? cell : best));
  return distance(nearest) < pixels * pixel() ? nearest : null;
}
