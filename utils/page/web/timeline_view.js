// One side's rate over time, by group, on which ranges are chosen.
import { Palette } from "./colours.js";
import { element, hideTip, part, prepareCanvas, showTip, takeKey } from "./dom.js";
import { Memory } from "./scene.js";
import { rangeOf } from "./state.js";
import { lengthText, rateText, spanText } from "./text.js";
/** @import { Steps } from "./amounts.js" */
/** @import { Side } from "./data.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Update } from "./state.js" */

/** @typedef {{name: string, colour: string, rates: Float64Array}} Series */

const BARS_PIXELS = 60;
const AXIS_PIXELS = 18;
const TICK_PIXELS = 110;
const TICKS_MS = [
  ...[1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].map((seconds) => seconds * 1e3),
  ...[1, 2, 3, 6, 12, 24, 48, 168].map((hours) => hours * 36e5),
];

export class TimelineView {
  #canvas = element("canvas", { tabIndex: 0, role: "group" });
  #caption = element("span", { ariaLive: "polite" });
  #legend = element("span", { className: "legend" });
  #memory = new Memory();
  /** @type {Series[]} */
  #series = [];
  /** @type {{target: "range" | "baseline", from: number, hasMoved: boolean} | null} */
  #drag = null;

  /**
   * @param {Update} update
   * @param {Scene} scene
   * @param {Palette} palette
   * @param {Side} side with steps
   */
  constructor(update, scene, palette, side) {
    this.update = update;
    this.scene = scene;
    this.palette = palette;
    this.side = side;
    this.count = side.edges.length - 1;
    this.isOld = side !== scene.profile.newest;
    /** @type {"range" | "baseline"} */
    this.target = this.isOld ? "baseline" : "range";

    this.#canvas.ariaLabel = "Timeline. The arrows choose a range, and with Shift widen it";
    this.#canvas.onpointerdown = (event) => this.#press(event);
    this.#canvas.onpointermove = (event) => this.#move(event);
    this.#canvas.onpointerup = this.#canvas.onpointercancel = () => this.#release();
    this.#canvas.onpointerleave = hideTip;
    this.#canvas.onkeydown = (event) => this.#takeKey(event);
    part("timelines", HTMLElement).append(
      element("div", { className: "caption" }, this.#caption, this.#legend), this.#canvas);
    new ResizeObserver(() => this.#paint()).observe(this.#canvas);
  }

  /**
   * @param {Scene} scene
   * @param {Palette} palette
   */
  show(scene, palette) {
    const { profile, tree, marks } = scene;
    const steps = scene[this.target];
    const { edges, since = "", until = "" } = this.side;
    const length = lengthText((Date.parse(edges[1]) - Date.parse(edges[0])) * 1e6);

    this.scene = scene;
    this.palette = palette;
    this.#series = this.#memory.recall("series", [tree.shape, marks, palette], () => this.#sum());
    this.#caption.textContent = (profile.isPair ? (this.isOld ? "Old: " : "New: ") : "") + (steps
      ? spanText(edges[steps[0]], edges[steps[1]])
      : `${spanText(since, until)}, in steps of ${length}`);
    this.#legend.replaceChildren(...this.#series.map((series) => swatch(series, series.name)));
    this.#paint();
  }

  #track() {
    const { entries } = this.scene.choice;

    return this.isOld ? entries.oldTrack : entries.track;
  }

  /**
   * The largest groups of the first key; or what the zoom and the search have singled out.
   * @returns {Series[]}
   */
  #sum() {
    const { profile, tree, marks, matches } = this.scene;
    const { entries, levels } = tree.shape;
    const track = this.#track();
    const ofRow = this.isOld ? entries.ofOldRow : entries.ofRow;

    if (!track) return [];

    const { rows, scale } = track;
    const leaders = marks || !levels.length ? [] : this.#leaders(levels[0]);
    const series = leaders.map((label, rank) =>
      ({ name: profile.labels[label].name, colour: this.palette.ofSeries(rank) }));

    if (marks) series.push(matches
      ? { name: "matches", colour: this.palette.match }
      : { name: "zoomed to", colour: this.palette.ofSeries(0) });
    series.push(series.length
      ? { name: "other", colour: this.palette.rest }
      : { name: "all", colour: this.palette.ofSeries(0) });

    const rates = series.map(() => new Float64Array(this.count));
    const rankOf = levels[0]?.map((label) => [...leaders, label].indexOf(label));

    for (let row = 0; row < ofRow.length; row++) {
      const rank = marks ? 1 - marks[ofRow[row]] : (rankOf?.[rows.group[row]] ?? 0);
      const recorded = track.recorded[rows.step[row]];

      if (recorded) rates[rank][rows.step[row]] += (rows.weight[row] * scale) / recorded;
    }
    return series.map((it, i) => ({ ...it, rates: rates[i] }))
      .filter((it) => it.rates.some(Boolean));
  }

  /**
   * By the weight on both sides, so that they have the same colours.
   * @param {Uint32Array} labelOf each group
   */
  #leaders(labelOf) {
    const { track, oldTrack } = this.scene.choice.entries;
    const weights = new Float64Array(this.scene.profile.labels.length);

    for (const { rows, scale } of new Set([track, oldTrack ?? track]))
      rows.group.forEach((group, row) => (weights[labelOf[group]] += rows.weight[row] * scale));
    return [...new Set(labelOf)].sort((a, b) => weights[b] - weights[a]).slice(0, Palette.SERIES);
  }

  #paint() {
    const { choice, profile, baseline } = this.scene;
    const width = this.#canvas.clientWidth;
    const pen = prepareCanvas(this.#canvas, width, BARS_PIXELS + AXIS_PIXELS);
    const pitch = width / this.count;
    const chosen = [this.scene[this.target], profile.isPair ? null : baseline];
    const times = this.#track()?.recorded ?? [];
    const peak = Math.max(0, ...times.map((_, step) =>
      this.#series.reduce((sum, { rates }) => sum + rates[step], 0)));

    times.forEach((recorded, step) => {
      const isChosen = !chosen[0] || chosen.some((it) => it && step >= it[0] && step < it[1]);
      let top = BARS_PIXELS;

      pen.globalAlpha = isChosen ? 1 : 0.35;
      for (const { colour, rates } of this.#series) {
        const height = (rates[step] / peak) * (BARS_PIXELS - 14);

        pen.fillStyle = colour;
        pen.fillRect(step * pitch, (top -= height), pitch - Math.min(1, pitch / 4), height);
      }
      // A break in the line is a time when nothing was recorded.
      pen.fillStyle = this.palette.faint;
      if (recorded) pen.fillRect(step * pitch, BARS_PIXELS, pitch, 1);
    });
    pen.globalAlpha = 1;
    pen.font = `11px ${this.palette.sans}`;
    pen.fillStyle = this.palette.faint;
    pen.textAlign = "right";
    if (peak) pen.fillText(`peak ${rateText(choice.track, peak)}`, width - 4, 7);
    pen.textAlign = "left";
    this.#paintAxis(pen, pitch);
    chosen.forEach((steps, i) => {
      if (steps) this.#paintRange(pen, steps[0] * pitch, steps[1] * pitch, i > 0);
    });
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {number} pitch of the steps
   */
  #paintAxis(pen, pitch) {
    const { edges } = this.side;
    const length = Date.parse(edges[1]) - Date.parse(edges[0]);
    const least = length * Math.ceil(TICK_PIXELS / pitch);
    const interval = TICKS_MS.find((tick) => tick >= least && tick % length === 0) ?? least;

    edges.slice(0, -1).forEach((edge, step) => {
      const time = edge.slice(11, interval < 6e4 ? 19 : 16);

      // The local time, read as if it were universal, is round where the clock's is.
      if (Date.parse(`${edge.slice(0, 23)}Z`) % interval >= length) return;
      pen.fillRect(Math.round(step * pitch), BARS_PIXELS, 1, 5);
      pen.fillText(time === "00:00" || interval >= 864e5 ? edge.slice(0, 10) : time,
        step * pitch + 4, BARS_PIXELS + 11);
    });
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {number} left
   * @param {number} right
   * @param {boolean} isBaseline
   */
  #paintRange(pen, left, right, isBaseline) {
    pen.fillStyle = pen.strokeStyle = isBaseline ? this.palette.faint : this.palette.accent;
    pen.setLineDash(isBaseline ? [4, 3] : []);
    pen.strokeRect(left + 0.5, 0.5, right - left - 1, BARS_PIXELS);
    if (isBaseline) pen.fillText("baseline", left + 5, 8);
    pen.globalAlpha = 0.09;
    pen.fillRect(left, 0, right - left, BARS_PIXELS);
    pen.globalAlpha = 1;
  }

  /** @param {PointerEvent} event */
  #stepAt(event) {
    const step = Math.floor((event.offsetX / this.#canvas.clientWidth) * this.count);

    return Math.max(0, Math.min(step, this.count - 1));
  }

  /** @param {PointerEvent} event */
  #press(event) {
    const target = event.shiftKey && !this.scene.profile.isPair ? "baseline" : this.target;

    if (event.button) return;
    this.#drag = { target, from: this.#stepAt(event), hasMoved: false };
    this.#canvas.setPointerCapture(event.pointerId);
    hideTip();
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const step = this.#stepAt(event);
    const { edges } = this.side;

    if (this.#drag) {
      const { target, from } = this.#drag;
      const range = rangeOf(this.side, [Math.min(from, step), Math.max(from, step) + 1]);

      this.#drag.hasMoved ||= step !== from;
      if (this.#drag.hasMoved) this.update({ [target]: range }, "draft");
      return;
    }
    showTip(event, spanText(edges[step], edges[step + 1]), this.#track()?.recorded[step]
      ? this.#series.filter(({ rates }) => rates[step]).map((series) =>
        swatch(series, `${rateText(this.scene.choice.track, series.rates[step])}  ${series.name}`))
      : ["Nothing was recorded."]);
  }

  /** A click chooses one step, or ends the range that there is. */
  #release() {
    if (!this.#drag) return;

    const { target, from, hasMoved } = this.#drag;
    const clicked = this.scene[target] ? "" : rangeOf(this.side, [from, from + 1]);

    this.#drag = null;
    this.update(hasMoved ? {} : { [target]: clicked }, "step");
  }

  /** @param {KeyboardEvent} event */
  #takeKey(event) {
    const steps = this.scene[this.target];
    const choose = (/** @type {Steps} */ [first, end]) => {
      if (first >= 0 && first < end && end <= this.count)
        this.update({ [this.target]: rangeOf(this.side, [first, end]) });
    };
    const shift = (/** @type {number} */ by, /** @type {Steps} */ otherwise) =>
      choose(steps ? [steps[0] + (event.shiftKey ? 0 : by), steps[1] + by] : otherwise);

    takeKey(event, {
      ArrowLeft: () => shift(-1, [this.count - 1, this.count]),
      ArrowRight: () => shift(1, [0, 1]),
      Backspace: () => this.update({ [this.target]: "" }),
    });
  }
}

/**
 * @param {Series} series
 * @param {string} text
 */
function swatch({ colour }, text) {
  const square = element("i", { className: "swatch" });

  square.style.background = colour;
  return element("span", {}, square, text);
}
