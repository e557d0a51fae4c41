// The flame graph. Its canvas is as large as the window on it, and only what shows there is drawn.
import { Kind } from "./data.js";
import { hideTip, part, prepareCanvas, showTip, takeKey } from "./dom.js";
import { amountLines, countText, originText, withoutScope } from "./text.js";
import { lineage } from "./tree.js";
/** @import { Palette } from "./colours.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Update } from "./state.js" */
/** @import { Branch } from "./tree.js" */

const ROW_PIXELS = 20;
const NARROWEST_PIXELS = 1;
const PADDING_PIXELS = 5;
const CALLERS_IN_SIGHT = 3;
const GLIDE_MS = 160;

export class FlameView {
  #window = part("flame", HTMLElement);
  #canvas = part("flame-canvas", HTMLCanvasElement);
  /** @type {Branch[][]} Those that are wide enough, by depth, as far as has been seen. */
  #rows = [];
  #width = 0;
  /** While it glides to a new focus: from which, and since when. */
  #glide = { start: 0, size: 0, time: -Infinity };
  #frame = 0;
  #isPlaced = false;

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
    if (hasMoved || this.#width !== this.#window.clientWidth) {
      this.#width = this.#window.clientWidth;
      this.#rows = lineage(scene.focus).map((branch) => [branch]);
      this.cursor = scene.focus;
      this.#outline(undefined);
    }
    if (scene.tree !== tree) this.#glide.time = -Infinity;
    if (hasMoved && scene.tree === tree && !matchMedia("(prefers-reduced-motion)").matches)
      this.#glide = { start: focus.start, size: focus.size, time: performance.now() };
    if (!this.#isPlaced || scene.focus.depth !== focus.depth) {
      this.#reach(scene.focus.depth + Math.ceil(this.#window.clientHeight / ROW_PIXELS));
      this.#window.scrollTop = (scene.focus.depth - CALLERS_IN_SIGHT) * ROW_PIXELS;
      this.#isPlaced = true;
    }
    this.#describe(this.cursor);
    this.#paint();
  }

  #leastSize() {
    return (this.scene.focus.size * NARROWEST_PIXELS) / this.#width;
  }

  /**
   * Lay out the rows down to this depth, and let the window scroll further if there may be more.
   * @param {number} depth
   */
  #reach(depth) {
    const { tree } = this.scene;
    const rows = this.#rows;
    const least = this.#leastSize();

    for (let row = rows[rows.length - 1]; row.length && rows.length <= depth; rows.push(row))
      row = row.flatMap((branch) => tree.children(branch).filter((child) => child.size >= least));

    const more = rows[rows.length - 1].length ? this.#window.clientHeight : 0;

    part("flame-extent", HTMLElement).style.height = `${rows.length * ROW_PIXELS + more}px`;
  }

  #paint() {
    if (!this.#width) return;

    const { focus } = this.scene;
    const { scrollTop, clientHeight } = this.#window;
    const pen = prepareCanvas(this.#canvas, this.#width, clientHeight);
    const remaining = Math.max(0, 1 - (performance.now() - this.#glide.time) / GLIDE_MS) ** 2;
    const start = focus.start + (this.#glide.start - focus.start) * remaining;
    const scale = this.#width / (focus.size + (this.#glide.size - focus.size) * remaining);
    const first = Math.max(0, Math.floor(scrollTop / ROW_PIXELS) - 1);
    const end = Math.ceil((scrollTop + clientHeight) / ROW_PIXELS);

    this.#reach(end - 1);
    pen.font = `12px ${this.palette.sans}`;
    pen.translate(0, -scrollTop);
    for (const branch of focus.size ? this.#rows.slice(first, end).flat() : []) {
      const left = (branch.start - start) * scale;
      const right = left + branch.size * scale;

      this.#paintBox(pen, branch, Math.max(left, 0), Math.min(right, this.#width));
      if (branch.depth >= focus.depth && branch.depth + 1 < end)
        this.#paintNarrow(pen, branch, left, scale);
    }
    if (!focus.size) {
      pen.fillStyle = this.palette.faint;
      pen.fillText("There are no samples of this event in this range.", PADDING_PIXELS, ROW_PIXELS);
    }
    cancelAnimationFrame(this.#frame);
    if (remaining) this.#frame = requestAnimationFrame(() => this.#paint());
  }

  /**
   * One box for all the children that are too narrow for their own.
   * @param {CanvasRenderingContext2D} pen
   * @param {Branch} parent
   * @param {number} parentLeft
   * @param {number} scale
   */
  #paintNarrow(pen, parent, parentLeft, scale) {
    const children = this.scene.tree.children(parent);
    const first = children.findIndex((child) => child.size < this.#leastSize());

    if (first < 0) return;

    const { start, depth } = children[first];
    const last = children[children.length - 1];
    const left = parentLeft + (start - parent.start) * scale;
    const width = (last.start + last.size - start) * scale;
    const text = `${countText(children.length - first)} more`;

    pen.fillStyle = this.palette.dimmed;
    pen.fillRect(left, depth * ROW_PIXELS, width, ROW_PIXELS - 1);
    pen.fillStyle = this.palette.faint;
    if (width > 6 * PADDING_PIXELS && width > pen.measureText(text).width + 2 * PADDING_PIXELS)
      pen.fillText(text, left + PADDING_PIXELS, (depth + 0.5) * ROW_PIXELS);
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
    if (width < 2 * PADDING_PIXELS) {
      pen.fillRect(left, top, width, ROW_PIXELS - 1);
    } else {
      pen.beginPath();
      pen.roundRect(left, top, width, ROW_PIXELS - 1, 2);
      pen.fill();
    }
    pen.globalAlpha = 1;
    if (hasCursor || (branch.parent && branch.label === selected)) {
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
    this.#outline(branch);
  }

  /**
   * With an element, so that pointing costs no painting.
   * @param {Branch | undefined} branch
   */
  #outline(branch) {
    const { focus } = this.scene;
    const outline = part("flame-outline", HTMLElement);

    outline.hidden = !branch;
    this.#canvas.style.cursor = branch ? "pointer" : "";
    if (!branch) return;
    outline.style.top = `${branch.depth * ROW_PIXELS}px`;
    outline.style.height = `${ROW_PIXELS - 1}px`;
    outline.style.left = `${100 * Math.max(0, (branch.start - focus.start) / focus.size)}%`;
    outline.style.width = `${100 * Math.min(1, branch.size / focus.size)}%`;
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

    this.#reach(cursor.depth + 1);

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
 * As much of a name as fits a width.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} name
 * @param {number} room
 */
function shorten(pen, name, room) {
  const fits = pen.measureText(name).width <= room;
  const text = fits ? name : withoutScope(name);
  let shown = text;

  for (let length = fits ? 0 : text.length, width; length > 0;) {
    if ((width = pen.measureText(shown).width) <= room) break;
    length = Math.min(length - 1, Math.floor((length * room) / width));
    shown = `${text.slice(0, length)}…`;
  }
  return shown;
}
