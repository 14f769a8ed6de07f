// Karyograms to keep: as an SVG file, or through the browser's printing as a PDF.
import { download, one, svg } from "review/dom";
import { karyogramForPaper } from "review/karyogram";

const XLINK = "http://www.w3.org/1999/xlink";

export function saveSvg(cell) {
  const [root, [width, height]] = [karyogramForPaper(cell), cell.found.size];
  const picture = svg("image", { id: `picture-${cell.number}`, width, height, preserveAspectRatio: "none" });
  picture.setAttributeNS(XLINK, "xlink:href", one(`#picture-${cell.number}`).getAttribute("href"));
  root.prepend(svg("defs", {}, picture));
  const { width: across, height: down } = root.viewBox.baseVal;
  root.setAttribute("width", "180mm");
  root.setAttribute("height", `${(180 * down) / across}mm`);
  download(`karyogram_${cell.found.name}.svg`, "image/svg+xml", new XMLSerializer().serializeToString(root));
}

export function printKaryogramsOf(wanted) {
  addEventListener("beforeprint", () => one("#paper").replaceChildren(...wanted().map(karyogramForPaper)));
  addEventListener("afterprint", () => one("#paper").replaceChildren());
}
