// A chromosome beside the others of its class, large and straightened, with their centromeres in line.
import { one } from "review/dom";
import { lengthOf, normalAt, pointAt } from "review/geometry";

const canvas = one("#pair");
const [LANE_IN_WIDTHS, END_IN_WIDTHS, MOST_SHOWN] = [1.7, 0.4, 4];
const pictures = new Map();
let shown = { lanes: [] };

async function pictureOf(cell) {
  if (!pictures.has(cell)) {
    const image = new Image();
    image.src = one(`#picture-${cell.number}`).getAttribute("href");
    pictures.clear();
    pictures.set(cell, image.decode().then(() => image));
  }
  return pictures.get(cell);
}

export async function drawPair(cell, selected) {
  const others = cell.kept.filter((each) => each.label === selected?.label && each !== selected);
  const lanes = selected ? [selected, ...others].slice(0, MOST_SHOWN).sort((a, b) => a.index - b.index) : [];
  const own = (shown = { lanes });
  const picture = await pictureOf(cell);
  if (own !== shown) return;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  if (!selected) return;
  const { width, size } = cell.found;
  const reach = (arm) => END_IN_WIDTHS * width + Math.max(...lanes.map((each) => arm(each) * lengthOf(each.axis)));
  const [above, below] = [reach((each) => each.centromere), reach((each) => 1 - each.centromere)];
  const pitch = canvas.width / Math.max(2, lanes.length);
  const zoom = Math.min(canvas.height / (above + below), (0.85 * pitch) / (LANE_IN_WIDTHS * width));
  const [pen, half] = [canvas.getContext("2d"), (LANE_IN_WIDTHS * width * zoom) / 2];
  Object.assign(own, { pitch, zoom, level: above * zoom });
  lanes.forEach((chromosome, lane) => {
    const [{ axis, centromere, span }, middle] = [chromosome, (lane + 0.5) * pitch];
    const length = lengthOf(axis) * zoom;
    const [top, end] = [own.level - centromere * length, END_IN_WIDTHS * width * zoom];
    // Each row of the screen is a slice of the picture across the axis.
    for (let y = Math.round(top - end); y < top + length + end; y++) {
      const share = (y + 0.5 - top) / length;
      const [[x0, y0], [nx, ny]] = [pointAt(axis, share), normalAt(axis, share, width / 2)];
      pen.save();
      pen.beginPath();
      pen.rect(middle - half, y, 2 * half, 1);
      pen.clip();
      pen.setTransform(nx * zoom, -ny * zoom, ny * zoom, nx * zoom, middle, y + 0.5);
      pen.drawImage(picture, -x0, -y0, ...size);
      pen.restore();
    }
    pen.fillStyle = chromosome === selected ? "#cc79a7" : "#888";
    for (const x of [middle - half - 8, middle + half]) pen.fillRect(x, own.level - 2, 8, 4);
    pen.fillStyle = "#d55e00";
    if (span) pen.fillRect(middle + half + 1, top + span[0] * length, 5, (span[1] - span[0]) * length);
  });
}

// `onClick(point, chromosome)` hears of the place on the axis that is level with a click.
export function listenToPair(onClick) {
  canvas.onclick = ({ offsetX, offsetY }) => {
    const chromosome = shown.lanes[Math.floor((offsetX * devicePixelRatio) / shown.pitch)];
    if (!chromosome) return;
    const down = (offsetY * devicePixelRatio - shown.level) / shown.zoom / lengthOf(chromosome.axis);
    onClick(pointAt(chromosome.axis, chromosome.centromere + down), chromosome);
  };
}
