// The flame graph. Its canvas is as large as the window on it, and only what shows there is drawn.
import { Kind } from "./data.js";
import { hideTip, part, prepareCanvas, showTip, takeKey } from "./dom.js";
import { amountLines, originText } from "./text.js";
import { lineage } from "./tree.js";
/** @import { Palette } from "./colours.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Update } from "./state.js" */
/** @import { Branch } from "./tree.js" */

const ROW_PIXELS = 20;
const NARROWEST_PIXELS = 1;
const PADDING_PIXELS = 5;
const GLIDE_MS = 160;

export class FlameView {
  #window = part("flame", HTMLElement);
  #canvas = part("flame-canvas", HTMLCanvasElement);
  /** @type {Branch[][]} Those that are wide enough, by depth. */
  #rows = [];
  #width = 0;
  /** While it glides to a new focus: from which, and since when. */
  #glide = { start: 0, size: 0, time: -Infinity };
  #frame = 0;
  /** @type {Branch | undefined} */
  #pointed;

  /**
   * @param {Update} update
   * @param {Scene} scene
   * @param {Palette} palette
   */
  constructor(update, scene, palette) {
    this.update = update;
    this.scene = scene;
    this.palette = palette;
    /** Where the keyboard is. */
    this.cursor = scene.focus;

    this.#window.onscroll = this.#window.onfocus = this.#window.onblur = () => this.#paint();
    this.#window.onkeydown = (event) => this.#takeKey(event);
    this.#canvas.onpointermove = (event) => this.#point(event, this.#branchAt(event));
    this.#canvas.onpointerleave = (event) => this.#point(event, undefined);
    this.#canvas.onclick = (event) => this.#zoom(this.#branchAt(event));
    new ResizeObserver(() => this.show(this.scene, this.palette)).observe(this.#window);
  }

  /**
   * @param {Scene} scene
   * @param {Palette} palette
   */
  show(scene, palette) {
    const { tree, focus } = this.scene;
    const hasMoved = scene.focus !== focus;

    this.scene = scene;
    this.palette = palette;
    if (hasMoved || this.#width !== this.#window.clientWidth) this.#layOut();
    if (hasMoved) this.cursor = scene.focus;
    if (scene.tree !== tree) this.#glide.time = -Infinity;
    if (hasMoved && scene.tree === tree && !matchMedia("(prefers-reduced-motion)").matches)
      this.#glide = { start: focus.start, size: focus.size, time: performance.now() };
    if (hasMoved && scene.focus.depth !== focus.depth)
      this.#window.scrollTop = (scene.focus.depth - 3) * ROW_PIXELS;
    this.#describe(this.cursor);
    this.#paint();
  }

  #leastSize() {
    return (this.scene.focus.size * NARROWEST_PIXELS) / this.#width;
  }

  #layOut() {
    const { tree, focus } = this.scene;

    this.#width = this.#window.clientWidth;
    this.#rows = lineage(focus).map((branch) => [branch]);

    const least = this.#leastSize();

    for (let row = [focus]; row.length;) {
      row = row.flatMap((branch) => tree.children(branch).filter((child) => child.size >= least));
      if (row.length) this.#rows.push(row);
    }
    part("flame-extent", HTMLElement).style.height = `${this.#rows.length * ROW_PIXELS}px`;
  }

  #paint() {
    const { focus, tree } = this.scene;
    const { scrollTop, clientHeight } = this.#window;
    const pen = prepareCanvas(this.#canvas, this.#width, clientHeight);
    const remaining = Math.max(0, 1 - (performance.now() - this.#glide.time) / GLIDE_MS) ** 2;
    const start = focus.start + (this.#glide.start - focus.start) * remaining;
    const scale = this.#width / (focus.size + (this.#glide.size - focus.size) * remaining);
    const shown = this.#rows.slice(Math.max(0, Math.floor(scrollTop / ROW_PIXELS)),
      Math.ceil((scrollTop + clientHeight) / ROW_PIXELS) + 1);

    pen.font = `12px ${this.palette.sans}`;
    pen.translate(0, -scrollTop);
    for (const branch of focus.size ? shown.flat() : []) {
      const left = (branch.start - start) * scale;
      const right = left + branch.size * scale;

      this.#paintBox(pen, branch, Math.max(left, 0), Math.min(right, this.#width));
      if (branch.depth < focus.depth) continue;

      // Children that are too narrow still show as a stub.
      const children = tree.children(branch);
      const first = children.find((child) => child.size < this.#leastSize());
      const last = children[children.length - 1];

      pen.fillStyle = this.palette.rest;
      if (first)
        pen.fillRect((first.start - start) * scale, first.depth * ROW_PIXELS,
          (last.start + last.size - first.start) * scale, ROW_PIXELS / 3);
    }
    if (!focus.size) {
      pen.fillStyle = this.palette.faint;
      pen.fillText("There are no samples of this event in this range.", PADDING_PIXELS, ROW_PIXELS);
    }
    cancelAnimationFrame(this.#frame);
    if (remaining) this.#frame = requestAnimationFrame(() => this.#paint());
  }

  /** @param {Branch} branch */
  #colour(branch) {
    const { profile, choice, matches } = this.scene;

    if (matches && !matches[branch.label]) return this.palette.dimmed;
    if (choice.isDiff) return this.palette.ofTrend(choice.trend(branch.amount));
    if (matches) return this.palette.match;
    if (!branch.parent) return this.palette.neutral;
    return this.palette.ofLabel(profile.labels[branch.label]);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Branch} branch
   * @param {number} left
   * @param {number} right
   */
  #paintBox(pen, branch, left, right) {
    const { focus, matches, selected } = this.scene;
    const top = branch.depth * ROW_PIXELS;
    const width = right - left - Math.min((right - left) / 4, 1);
    const hasCursor = branch === this.cursor && this.#window.matches(":focus-visible");

    pen.globalAlpha = branch.depth < focus.depth ? 0.7 : 1;
    pen.fillStyle = this.#colour(branch);
    pen.beginPath();
    pen.roundRect(left, top, width, ROW_PIXELS - 1, width > 6 ? 2 : 0);
    pen.fill();
    pen.globalAlpha = 1;
    if (hasCursor || branch === this.#pointed || (branch.parent && branch.label === selected)) {
      pen.strokeStyle = hasCursor ? this.palette.accent : this.palette.ink;
      pen.lineWidth = hasCursor ? 2 : 1;
      pen.strokeRect(left + 0.5, top + 0.5, width - 1, ROW_PIXELS - 2);
    }
    if (width < 6 * PADDING_PIXELS) return;
    pen.fillStyle = matches && !matches[branch.label] ? this.palette.faint : this.palette.onBox;
    pen.fillText(shorten(pen, this.#name(branch), width - 2 * PADDING_PIXELS),
      left + PADDING_PIXELS, top + ROW_PIXELS / 2);
  }

  /** @param {Branch} branch */
  #name(branch) {
    return branch.parent ? this.scene.profile.labels[branch.label].name : "all";
  }

  /** @param {Branch} branch */
  #describe(branch) {
    part("status-name", HTMLElement).textContent = this.#name(branch);
    part("status-amount", HTMLElement).textContent =
      amountLines(this.scene.choice, branch.amount).join("  |  ");
  }

  /** @param {MouseEvent} event */
  #branchAt(event) {
    const { focus } = this.scene;
    const place = focus.start + (event.offsetX / this.#width) * focus.size;
    const row = this.#rows[Math.floor((event.offsetY + this.#window.scrollTop) / ROW_PIXELS)];

    return row?.find(({ start, size }) => place >= start && place < start + size);
  }

  /**
   * @param {MouseEvent} event
   * @param {Branch | undefined} branch
   */
  #point(event, branch) {
    const { profile, choice } = this.scene;

    if (branch) {
      const origin = branch.parent ? originText(profile.labels[branch.label]) : "";

      showTip(event, this.#name(branch), [origin, ...amountLines(choice, branch.amount)]);
    } else {
      hideTip();
    }
    if (branch === this.#pointed) return;
    this.#pointed = branch;
    this.#canvas.style.cursor = branch ? "pointer" : "";
    this.#paint();
  }

  /** @param {Branch | null | undefined} branch */
  #zoom(branch) {
    if (!branch) return;

    const labels = lineage(branch).slice(1).map(({ label }) => this.scene.profile.labels[label]);
    const last = labels.at(-1);

    hideTip();
    this.update({
      zoom: labels.map((label) => label.id),
      function: last && last.kind < Kind.IMAGE ? last.id : "",
    }, "step");
  }

  /** @param {Branch | null | undefined} branch */
  #moveTo(branch) {
    if (!branch) return;

    const { scrollTop, clientHeight } = this.#window;
    const top = branch.depth * ROW_PIXELS;

    this.cursor = branch;
    this.#window.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_PIXELS - clientHeight));
    this.#describe(branch);
    this.#paint();
  }

  /** @param {KeyboardEvent} event */
  #takeKey(event) {
    const { cursor } = this;
    const [row = [], below = []] = this.#rows.slice(cursor.depth);

    takeKey(event, {
      ArrowUp: () => this.#moveTo(cursor.parent),
      ArrowDown: () => this.#moveTo(below.find((it) => it.parent === cursor)),
      ArrowLeft: () => this.#moveTo(row[row.indexOf(cursor) - 1]),
      ArrowRight: () => this.#moveTo(row[row.indexOf(cursor) + 1]),
      Enter: () => this.#zoom(cursor),
      Backspace: () => this.#zoom(this.scene.focus.parent),
    });
  }
}

/**
 * As much of a text as fits a width.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} room
 */
function shorten(pen, text, room) {
  let shown = text;

  for (let length = text.length, width; length && (width = pen.measureText(shown).width) > room;) {
    length = Math.min(length - 1, Math.floor((length * room) / width));
    shown = `${text.slice(0, length)}…`;
  }
  return shown;
}
