// The 3D view's controls, and which surfaces they ask for.
{
  const part = name => document.getElementById(`viewer-${name}`), canvas = part("canvas");
  const { size, voxel, level, facing, noiseLevels, percentiles, classes, components, mask } = JSON.parse(part("data").textContent);
  const GREY = [205, 205, 205], RED = [225, 30, 40], BLUE = [20, 110, 230], ORANGE = [240, 165, 0];
  const unpacked = one => one.volume ??= Float32Array.from(atob(one.bytes), code => one.low + one.step * code.charCodeAt());
  let rotation, zoom, meshes = [], frame = 0, timer = 0;

  // The mean of some classes, by their sizes, and its noise.
  function meanOf(some) {
    const total = some.reduce((sum, one) => sum + one.count, 0) || 1, volume = new Float32Array(size ** 3);
    for (const one of some) unpacked(one).forEach((value, at) => volume[at] += value * one.count / total);
    return { volume, noise: Math.hypot(...some.map(one => one.noise * one.count / total)) };
  }
  const mean = meanOf(classes).volume;

  function surface(volume, threshold, colourAt) {
    const mesh = isosurface(volume, size, threshold);
    return { ...mesh, colours: mesh.points.map((point, index) => colourAt(point, mesh.normals[index])) };
  }

  function compared(own, other, threshold) {
    const least = noiseLevels * Math.hypot(own.noise, other.noise);
    const ratios = own.volume.map((value, at) => (value - other.volume[at]) / least);
    // Density is weak at the surface, so it takes the strongest change just beneath.
    const change = (point, normal) => [0, 1, 2]
      .map(depth => interpolated(ratios, size, point.map((place, k) => place - depth * normal[k])))
      .reduce((best, ratio) => Math.abs(ratio) > Math.abs(best) ? ratio : best);
    const strength = ratio => ratio > 1 ? Math.min(0.35 + (ratio - 1) / 2, 1) : 0;
    const painted = surface(own.volume, threshold, (point, normal) => {
      const ratio = change(point, normal), paint = ratio > 0 ? RED : BLUE, share = strength(Math.abs(ratio));
      return [...GREY.map((grey, k) => grey + share * (paint[k] - grey)), 1];
    });
    part("noise").textContent = `Grey differs by less than ${least.toPrecision(2)}, which is ${noiseLevels} deviations of the half maps' noise.`;
    // What the class lacks is not on its surface, so the other's surface shows it.
    return [painted, surface(other.volume, threshold, (point, normal) => [...BLUE, 0.6 * strength(-change(point, normal))])];
  }

  function build() {
    const component = components[part("what").value], threshold = level * part("threshold").value;
    const step = +part("step").value, against = part("against").value;
    let caption;
    part("against").disabled = !!component;
    part("key").hidden = true;
    if (component) {
      const change = unpacked(component), place = component.places[step];
      meshes = [surface(mean.map((value, at) => value + place * change[at]), threshold, () => [...GREY, 1])];
      caption = `Percentile ${percentiles[step]} (z${+part("what").value + 1} = ${place.toFixed(1)})`;
    } else {
      // Another molecule lies in a frame of its own, and cannot be compared.
      const own = classes[step], others = classes.filter((one, index) =>
        one !== own && one.molecule === own.molecule && (against === "rest" || against === `${index}`));
      const colour = [1, 3, 5].map(at => 70 + 0.72 * parseInt(own.colour.slice(at, at + 2), 16));
      unpacked(own);
      meshes = others.length ? compared(own, meanOf(others), threshold) : [surface(own.volume, threshold, () => [...colour, 1])];
      part("key").hidden = !others.length;
      caption = `Class ${step + 1}, of ${own.count.toLocaleString("en")} particles`;
    }
    if (mask && part("mask").checked) meshes.push(surface(unpacked(mask), 0.5, () => [...ORANGE, 0.45]));
    part("caption").textContent = part("step").ariaValueText = caption;
    part("level").textContent = part("threshold").ariaValueText = threshold.toPrecision(3);
    draw();
  }

  function draw() {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      drawMeshes(canvas, meshes, size, rotation, zoom);
      const pen = canvas.getContext("2d"), length = +(size * voxel / zoom / 5).toPrecision(1);
      pen.font = "18px sans-serif";
      pen.fillRect(14, canvas.height - 16, length / voxel * zoom * canvas.width / size, 3);
      pen.fillText(`${length} Å`, 14, canvas.height - 22);
    });
  }

  // About the screen's vertical and horizontal, in radians.
  function rotate(across, down) {
    for (const [row, angle] of [[0, across], [1, -down]]) {
      const [first, out] = [rotation[row], rotation[2]], cos = Math.cos(angle), sin = Math.sin(angle);
      rotation[row] = first.map((value, k) => cos * value + sin * out[k]);
      rotation[2] = out.map((value, k) => cos * value - sin * first[k]);
    }
    draw();
  }

  function magnify(factor) {
    zoom = Math.min(Math.max(zoom * factor, 0.5), 4);
    draw();
  }

  function reset() {
    const [x, y, z] = facing;
    [rotation, zoom, part("threshold").value] = [[[1, 0, 0], [0, 1, 0], [0, 0, 1]], 1, 1];
    rotate(-Math.atan2(x, z), Math.atan2(y, Math.hypot(x, z)));
  }

  function restart() {
    part("step").max = (components[part("what").value]?.places ?? classes).length - 1;
    part("step").value = 0;
    part("step").disabled = part("play").disabled = part("step").max === "0";
    if (part("play").disabled && timer) play();
    build();
  }

  function play() {
    let direction = 1;
    timer = timer ? clearInterval(timer) : setInterval(() => {
      const step = +part("step").value;
      if (step + direction < 0 || step + direction > part("step").max) direction *= -1;
      part("step").value = step + direction;
      build();
    }, 2400 / (+part("step").max + 2));
    part("play").textContent = timer ? "Stop" : "Play";
  }

  let last;
  canvas.addEventListener("pointerdown", event => {
    canvas.setPointerCapture(event.pointerId);
    last = event;
  });
  canvas.addEventListener("pointermove", event => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    rotate((event.clientX - last.clientX) / 100, (event.clientY - last.clientY) / 100);
    last = event;
  });
  canvas.addEventListener("keydown", event => {
    const angles = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!angles || event.altKey) return;
    event.preventDefault();
    rotate(...angles.map(sign => sign * Math.PI / 12));
  });
  part("larger").addEventListener("click", () => magnify(1.25));
  part("smaller").addEventListener("click", () => magnify(0.8));
  part("reset").addEventListener("click", () => {
    reset();
    build();
  });
  part("play").addEventListener("click", play);
  part("what").addEventListener("input", restart);
  for (const name of ["step", "against", "threshold", "mask"]) part(name)?.addEventListener("input", build);
  reset();
  restart();
}
