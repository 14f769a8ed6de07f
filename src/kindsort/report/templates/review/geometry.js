// Lines are arrays of [x, y]. A place on a line is a share of its length.
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const reversed = (line) => [...line].reverse();
const steps = (count) => Array.from({ length: count + 1 }, (_, step) => step / count);

export function lengthOf(line) {
  return line.slice(1).reduce((sum, point, index) => sum + distance(point, line[index]), 0);
}

// Beyond 0 and 1, the line goes straight on.
export function pointAt(line, share) {
  let [left, index] = [share * lengthOf(line), 0];
  for (; index < line.length - 2 && left > distance(line[index], line[index + 1]); index++) {
    left -= distance(line[index], line[index + 1]);
  }
  const [from, to] = line.slice(index);
  return from.map((value, side) => value + ((to[side] - value) * left) / (distance(from, to) || 1));
}

// The unit normal, smoothed over `reach` pixels either way.
export function normalAt(line, share, reach) {
  const [from, to] = [-1, 1].map((way) => pointAt(line, share + (way * reach) / lengthOf(line)));
  return [to[1] - from[1], from[0] - to[0]].map((part) => part / (distance(from, to) || 1));
}

export function nearestShare(line, point) {
  const misses = steps(200).map((share) => distance(pointAt(line, share), point));
  return misses.indexOf(Math.min(...misses)) / 200;
}

export const partOf = (line, from, to, count = 13) =>
  steps(count).map((step) => pointAt(line, from + step * (to - from)));

// The outline of a band along a line, with rounded ends.
export function ribbon(line, width) {
  const length = lengthOf(line);
  const places = steps(60).map((step) => (1 - Math.cos(Math.PI * step)) / 2);
  const side = (way) =>
    places.map((share) => {
      const inward = Math.min(1, (Math.min(share, 1 - share) * length) / (0.3 * width));
      const reach = ((way * width) / 2) * (0.5 + 0.5 * Math.sqrt(1 - (1 - inward) ** 2));
      const normal = normalAt(line, share, width / 2);
      return pointAt(line, share).map((value, index) => value + reach * normal[index]);
    });
  return [...side(1), ...reversed(side(-1))];
}

export function boundsOf(points) {
  const [xs, ys] = [0, 1].map((side) => points.map((point) => point[side]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

export const isInside = ([x, y], box) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3];
export const asPoints = (line) => line.map((point) => point.map((each) => each.toFixed(1))).join(" ");
