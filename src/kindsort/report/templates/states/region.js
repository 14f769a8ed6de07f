// Choosing particles by an outline in the coordinates' plot, drawn or typed.
addEventListener("DOMContentLoaded", () => {
  const part = name => document.getElementById(`region-${name}`), bar = document.getElementById("selection");
  const { labels, columns, titles, total } = JSON.parse(part("data").textContent);
  const plot = document.querySelector("#region .chart"), MOST_CORNERS = 24;
  const limits = ["left", "right", "bottom", "top"].map(part), axes = () => [part("x").value, part("y").value];
  let storage;
  try {
    storage = sessionStorage;
  } catch {}  // a sandboxed page, as Jupyter serves it, has none
  const stored = JSON.parse(storage?.getItem(bar.dataset.id) ?? null);
  let polygon = stored?.polygon ?? [];
  if (stored) [part("x").value, part("y").value] = stored.axes;

  // By the even-odd rule, as `kindsort select` decides it.
  function holds(x, y) {
    let inside = false;
    polygon.forEach(([x1, y1], index) => {
      const [x0, y0] = polygon.at(index - 1);
      if (y0 > y !== y1 > y && x < x0 + (y - y0) * (x1 - x0) / (y1 - y0)) inside = !inside;
    });
    return inside;
  }

  // Drops the corners that change the area least, to keep the command short.
  function simplified(corners) {
    const area = ([x, y], index) => {
      const [x0, y0] = corners.at(index - 1), [x1, y1] = corners[(index + 1) % corners.length];
      return Math.abs((x0 - x) * (y1 - y) - (x1 - x) * (y0 - y));
    };
    while (corners.length > MOST_CORNERS) {
      const areas = corners.map(area);
      corners.splice(areas.indexOf(Math.min(...areas)), 1);
    }
    return corners.map(corner => corner.map(value => +value.toFixed(3)));
  }

  function show() {
    const [x, y] = axes().map(name => columns[name]), inside = labels.map((_, row) => holds(x[row], y[row]));
    const rows = plot.data.map((_, index) => [...labels.keys()].filter(row => labels[row] === index + 1));
    const outline = { type: "path", path: `M${polygon.join("L")}Z`, line: { color: "#1c2430", width: 1.5 } };
    const ranges = [x, y].map(values => {
      const low = Math.min(...values), high = Math.max(...values), margin = (high - low) / 15 || 1;
      return [low - margin, high + margin];
    });
    Plotly.update(plot, {
      x: rows.map(own => own.map(row => x[row])),
      y: rows.map(own => own.map(row => y[row])),
      selectedpoints: rows.map(own => polygon.length ? [...own.keys()].filter(at => inside[own[at]]) : null),
    }, {
      "xaxis.title.text": titles[part("x").value], "xaxis.range": ranges[0],
      "yaxis.title.text": titles[part("y").value], "yaxis.range": ranges[1],
      shapes: polygon.length ? [outline] : [], selections: [],
    });
    storage?.setItem(bar.dataset.id, JSON.stringify({ polygon, axes: axes() }));
    const text = polygon.join(" "), digest = [...`${axes()}${text}`].reduce((sum, c) => (sum * 401 + c.charCodeAt()) % 1679609, 0);
    const count = classes => {
      const dots = labels.filter((label, row) => inside[row] && (!classes.length || classes.includes(label))).length;
      return labels.length === total ? dots.toLocaleString("en") : `About ${(+(dots * total / labels.length).toPrecision(2)).toLocaleString("en")}`;
    };
    const detail = polygon.length ? { options: ` --axes ${axes()} --polygon '${text}'`, name: `region_${digest.toString(36)}`, count } : null;
    bar.dispatchEvent(new CustomEvent("region", { detail }));
  }

  function choose(corners) {
    polygon = corners;
    for (const limit of limits) limit.value = "";
    show();
  }

  plot.on("plotly_selected", event => {
    const { x, y } = event?.lassoPoints ?? {};
    // Plotly is still finishing its own selection.
    if (x?.length > 2) setTimeout(() => choose(simplified(x.map((value, at) => [value, y[at]]))));
  });
  for (const limit of limits) limit.addEventListener("input", () => {
    const [left, right, bottom, top] = limits.map((one, at) => one.value === "" ? (at % 2 ? 999 : -999) : +one.value);
    polygon = limits.some(one => one.value) ? [[left, bottom], [right, bottom], [right, top], [left, top]] : [];
    show();
  });
  for (const name of "xy") part(name).addEventListener("input", () => choose([]));
  document.getElementById("selection-clear").addEventListener("click", () => choose([]));
  setTimeout(show);  // once the bar listens
});
