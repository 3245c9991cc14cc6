// @ts-check
// Elements, numbers and charts. All text goes in as text, and never as markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {number | null | undefined} Figure */

const SVG = "http://www.w3.org/2000/svg";

/** @param {string} tag @param {string} classes @param {...Child} children @returns {HTMLElement} */
export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  for (const child of children) if (child) made.append(child);
  return made;
}

/** @param {number} value @returns {string} */
const rounded = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

/** @param {Figure} value @param {[number, string][]} units @returns {string} */
function inUnits(value, units) {
  if (value == null) return "\u2013";
  const [size, name] = units.find(([least]) => value >= least) ?? units[units.length - 1];
  return rounded(value / size) + name;
}

/** @param {Figure} seconds @returns {string} */
export const span = (seconds) =>
  inUnits(seconds, [[86400, " d"], [3600, " h"], [60, " min"], [1, " s"], [0.001, " ms"]]);

/** As the configuration counts them. @param {Figure} bytes @returns {string} */
export const size = (bytes) =>
  inUnits(bytes, [[2 ** 40, " TB"], [2 ** 30, " GB"], [2 ** 20, " MB"], [1024, " kB"], [1, " B"]]);

/** @param {Figure} value @returns {string} */
export const count = (value) => inUnits(value, [[1e6, "M"], [1e3, "k"], [1, ""]]);

/** @param {[string, number][]} parts Each has its class, and its share of the width. @returns {HTMLElement} */
export function bar(parts) {
  return element("div", "bar", ...parts.map(([tone, share]) => {
    const part = element("span", tone);
    part.style.width = `${100 * Math.min(share, 1)}%`;
    return part;
  }));
}

/** @typedef {{label: string, tone: string, values: Figure[]}} Line */

/** A value that is not known leaves a gap.
 * @param {number[]} times @param {Line} line @param {number} length @param {number} top @returns {SVGElement} */
function trace(times, line, length, top) {
  const steps = line.values.map((value, index) => {
    if (value == null || times[index] < -length) return "";
    const place = `${(1000 * (1 + times[index] / length)).toFixed(1)} ${(100 * (1 - value / top)).toFixed(1)}`;
    return line.values[index - 1] == null || times[index - 1] < -length ? `M${place}h0` : `L${place}`;
  });
  const path = document.createElementNS(SVG, "path");
  path.setAttribute("class", line.tone);
  path.setAttribute("d", steps.join(""));
  return path;
}

/** Times are in seconds from now, and the chart goes back by `length`.
 * @param {string} title @param {number[]} times @param {number} length @param {Line[]} lines
 * @param {(value: Figure) => string} format @returns {HTMLElement} */
export function chart(title, times, length, lines, format) {
  const top = Math.max(0, ...lines.flatMap((line) => line.values.map((value) => value ?? 0)));
  const plot = document.createElementNS(SVG, "svg");
  plot.setAttribute("viewBox", "0 0 1000 100");
  plot.setAttribute("preserveAspectRatio", "none");
  plot.setAttribute("role", "img");
  plot.setAttribute("aria-label", `${title}, at most ${format(top)}`);
  plot.append(...lines.map((line) => trace(times, line, length, top || 1)));
  return element("div", "",
    element("h3", "", title),
    element("div", "plot",
      element("div", "scale", element("span", "", top > 0 && format(top)), element("span", "", "0")),
      plot,
      element("div", "times", element("span", "", `${span(length)} ago`), element("span", "", "now"))),
    element("div", "legend", ...lines.map((line) => element("span", line.tone, line.label))));
}
