// The colours on the canvases, for the theme at hand. Those of the elements are in style.css.
import { Kind } from "./data.js";
import { baseName } from "./text.js";
/** @import { Label } from "./data.js" */

const SERIES = ["#ef8f55", "#5fa3dd", "#66bb8f", "#a98bdc", "#e3bd52", "#e2809f"];
/** svg.c has the same. */
const IMAGE_HUES = [4, 16, 28, 36, 43, 84, 140];

/** @param {string} text */
function spread(text) {
  let hash = 0;

  for (let i = 0; i < text.length; i++) hash = (hash * 31 + text.charCodeAt(i)) % 65521;
  return hash;
}

export class Palette {
  static SERIES = SERIES.length;
  /** @type {Map<Label, string>} */
  #ofLabels = new Map();

  /** @param {boolean} isDark as the document is by now */
  constructor(isDark) {
    const style = getComputedStyle(document.documentElement);

    this.isDark = isDark;
    this.ink = style.getPropertyValue("--ink");
    this.faint = style.getPropertyValue("--faint");
    this.accent = style.getPropertyValue("--accent");
    this.sans = style.getPropertyValue("--sans");
    /** Boxes are light in both themes, and this is written on them. */
    this.onBox = "#16181d";
    this.neutral = isDark ? "hsl(222 11% 64%)" : "hsl(220 14% 86%)";
    this.dimmed = isDark ? "hsl(222 12% 21%)" : "hsl(220 16% 93%)";
    this.rest = isDark ? "hsl(222 12% 32%)" : this.neutral;
    this.match = isDark ? "hsl(285 60% 71%)" : "hsl(288 78% 80%)";
  }

  /**
   * A hue for each image, and blue for the kernel. A name always has the same shade.
   * @param {Label} label
   */
  ofLabel(label) {
    let colour = this.#ofLabels.get(label);

    if (!colour) this.#ofLabels.set(label, (colour = this.#mix(label)));
    return colour;
  }

  /** @param {Label} label */
  #mix({ name, image, kind, isInlined }) {
    const shade = spread(name) % 10;
    const isKernel = kind === Kind.KERNEL;
    const hue = isKernel ? 198 : IMAGE_HUES[spread(baseName(image)) % IMAGE_HUES.length];
    const saturation = (isKernel || hue > 60 ? 52 : 86) * (this.isDark ? 0.72 : 1);
    const light = (this.isDark ? 63 : 70) + (isInlined ? 8 : 0) + shade * 0.7;

    return kind >= Kind.MARK ? this.neutral : `hsl(${hue + shade} ${saturation}% ${light}%)`;
  }

  /**
   * Red for more, blue for less, and grey for the same.
   * @param {number} trend from -1 to 1
   */
  ofTrend(trend) {
    const force = Math.sqrt(Math.abs(trend));
    const light = this.isDark ? 62 + 4 * force : 89 - 19 * force;

    return `hsl(${trend > 0 ? 6 : 214} ${(this.isDark ? 76 : 88) * force}% ${light}%)`;
  }

  /** @param {number} rank among a timeline's groups */
  ofSeries(rank) {
    return SERIES[rank];
  }
}
