// Isosurfaces, drawn without WebGL, which remote desktops often lack.
// A volume is a Float32Array of size^3 values in [z, y, x] order.

// Surface nets (Gibson 1998): a vertex in each cell that the surface cuts, and a quad for each cut edge.
function isosurface(volume, size, level) {
  const strides = [1, size, size * size], vertexOf = new Int32Array(size ** 3);
  const corners = [0, 1, 2, 3, 4, 5, 6, 7].map(c => (c & 1) + (c >> 1 & 1) * size + (c >> 2) * size * size);
  const points = [], normals = [], triangles = [];
  for (let z = 0; z < size - 1; z++) for (let y = 0; y < size - 1; y++) for (let x = 0; x < size - 1; x++) {
    const at = x + size * (y + size * z);
    let inside = 0;
    for (let c = 0; c < 8; c++) inside += volume[at + corners[c]] > level;
    if (inside === 0 || inside === 8) continue;
    const sum = [0, 0, 0], normal = [0, 0, 0], cell = [x, y, z];
    let cuts = 0;
    for (let c = 0; c < 8; c++) for (let axis = 0; axis < 3; axis++) {
      if (c >> axis & 1) continue;
      const from = volume[at + corners[c]] - level, to = volume[at + corners[c] + strides[axis]] - level;
      normal[axis] += from - to;
      if (from > 0 === to > 0) continue;
      cuts++;
      for (let a = 0; a < 3; a++) sum[a] += a === axis ? from / (from - to) : c >> a & 1;
    }
    vertexOf[at] = points.length;
    points.push(cell.map((corner, a) => corner + sum[a] / cuts));
    const length = Math.hypot(...normal) || 1;
    normals.push(normal.map(part => part / length));
    for (let axis = 0; axis < 3; axis++) {
      const u = (axis + 1) % 3, v = (axis + 2) % 3;
      if (!cell[u] || !cell[v] || volume[at] > level === volume[at + strides[axis]] > level) continue;
      const [a, b, c, d] = [0, strides[u], strides[u] + strides[v], strides[v]].map(back => vertexOf[at - back]);
      triangles.push(a, b, c, a, c, d);
    }
  }
  return { points, normals, triangles };
}

function interpolated(volume, size, point) {
  const [x, y, z] = point.map(place => Math.min(Math.max(Math.floor(place), 0), size - 2));
  const u = point[0] - x, v = point[1] - y, w = point[2] - z, at = x + size * (y + size * z);
  const row = i => volume[i] * (1 - u) + volume[i + 1] * u;
  const plane = i => row(i) * (1 - v) + row(i + size) * v;
  return plane(at) * (1 - w) + plane(at + size * size) * w;
}

// Each mesh has `colours` (red, green, blue, opacity) by vertex, and lies over the meshes before it.
// The rows of `rotation` are the map's directions that point right, up and at the reader.
function drawMeshes(canvas, meshes, size, rotation, zoom) {
  const width = canvas.width, pen = canvas.getContext("2d"), picture = pen.createImageData(width, width);
  const pixels = picture.data.fill(255), depths = new Float32Array(width * width).fill(-Infinity);
  const scale = zoom * width / size, middle = size >> 1;
  const rotated = (x, y, z) => rotation.map(row => row[0] * x + row[1] * y + row[2] * z);
  for (const { points, normals, triangles, colours } of meshes) {
    const behind = pixels.slice();
    const vertices = points.map((point, index) => {
      const [x, y, z] = rotated(point[0] - middle, point[1] - middle, point[2] - middle);
      const [right, up, out] = rotated(...normals[index]), [red, green, blue, opacity] = colours[index];
      const light = (0.35 + 0.7 * Math.max(-0.35 * right + 0.45 * up + 0.82 * out, 0)) * (0.9 + 0.5 * z / size);
      return [width / 2 + scale * x, width / 2 - scale * y, z, red * light, green * light, blue * light, opacity];
    });
    for (let first = 0; first < triangles.length; first += 3) {
      const a = vertices[triangles[first]], b = vertices[triangles[first + 1]], c = vertices[triangles[first + 2]];
      const area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1]);
      if (!area || !(a[6] || b[6] || c[6])) continue;
      const left = Math.max(Math.ceil(Math.min(a[0], b[0], c[0])), 0), right = Math.min(Math.max(a[0], b[0], c[0]), width - 1);
      const top = Math.max(Math.ceil(Math.min(a[1], b[1], c[1])), 0), bottom = Math.min(Math.max(a[1], b[1], c[1]), width - 1);
      for (let y = top; y <= bottom; y++) for (let x = left; x <= right; x++) {
        const v = ((x - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (y - a[1])) / area;
        const w = ((b[0] - a[0]) * (y - a[1]) - (x - a[0]) * (b[1] - a[1])) / area, u = 1 - v - w;
        const at = y * width + x, depth = u * a[2] + v * b[2] + w * c[2];
        if (u < 0 || v < 0 || w < 0 || depth <= depths[at]) continue;
        depths[at] = depth;
        const opacity = u * a[6] + v * b[6] + w * c[6];
        for (let k = 0; k < 3; k++) {
          pixels[4 * at + k] = opacity * (u * a[3 + k] + v * b[3 + k] + w * c[3 + k]) + (1 - opacity) * behind[4 * at + k];
        }
      }
    }
  }
  pen.putImageData(picture, 0, 0);
}
