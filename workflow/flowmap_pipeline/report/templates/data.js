// The map's data, and the helpers that put users' text on the page only as text.
const ARRAYS = { float32: Float32Array, uint32: Uint32Array, uint16: Uint16Array, uint8: Uint8Array };

function unpack(key, value) {
  if (value?.base64 === undefined) return value;
  const text = atob(value.base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[value.dtype](bytes.buffer);
}

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("map-data").textContent, unpack);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const swatch = (background, className = "") => element("i", { className, style: `background: ${background}` });
const labelOf = (groups, cell) => groups.labels[groups.codes[cell]];
const colourOf = (groups, cell) => groups.colours[groups.codes[cell]];
const nameOf = (cell) => data.names[cell];
const isShown = (cell) => cell < data.shown;
const short = (number) => String(Number(number.toPrecision(3)));
