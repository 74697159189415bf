// The map as one picture with its title and keys, for saving and for printing.
const PICTURE_SCALE = 2;

function drawPicture() {
  const [width, height] = [byId("map").clientWidth, byId("map").clientHeight];
  const canvas = byId("picture");
  const pen = canvas.getContext("2d");
  const font = "13px system-ui, sans-serif";
  pen.font = font;
  let [x, y] = [8, height + 50];
  const keys = [...document.querySelectorAll("#legend li, #flow-key:not([hidden]) li")].map((item) => {
    const mark = item.querySelector("i");
    const ramp = item.querySelector(".ramp");
    const text = ramp ? item.querySelector("strong").textContent : item.textContent;
    const room = 40 + pen.measureText(text).width + (ramp ? 200 : 0);
    if (x > 8 && x + room > width) [x, y] = [8, y + 20];
    const key = { x, y, text, mark, ramp };
    [x, y] = ramp ? [8, y + 38] : [x + room, y]; // a scale has its numbers under it
    return key;
  });
  Object.assign(canvas, { width: PICTURE_SCALE * width, height: PICTURE_SCALE * (y + 30) });
  pen.scale(PICTURE_SCALE, PICTURE_SCALE);
  pen.fillStyle = "white";
  pen.fillRect(0, 0, width, y + 30);
  pen.drawImage(Bokeh.index.get_one(plot).export("png").canvas, 0, 30, width, height);
  const write = (text, left, top) => {
    Object.assign(pen, { font, fillStyle: data.inks.solid, textBaseline: "middle" });
    pen.fillText(text, left, top, width - left);
  };
  write([byId("caption"), document.querySelector(".explorer > div > .alert")].map((p) => p?.textContent ?? "").join(" "), 8, 15);
  for (const { x, y, text, mark, ramp } of keys) {
    if (ramp) {
      data.ramp.forEach((colour, i) => {
        pen.fillStyle = colour;
        pen.fillRect(x + (i * 192) / data.ramp.length, y - 6, 4, 12);
      });
      [...ramp.parentNode.querySelectorAll("small")].forEach((tick, i) => write(tick.textContent, x + 88 * i, y + 16));
    } else {
      pen.fillStyle = mark.style.background;
      const thickness = mark.className === "line" ? 2 : 12;
      pen.fillRect(x, y - thickness / 2, 14, thickness);
    }
    write(text, x + (ramp ? 220 : 20), y);
  }
  return canvas;
}

function savePicture() {
  element("a", { href: drawPicture().toDataURL("image/png"), download: "flow_map.png" }).click();
}
