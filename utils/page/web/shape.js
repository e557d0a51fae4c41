// How an event's entries branch, whatever their time. A fork is split when it is first looked into,
// so the work follows what is wide enough to be seen.
/** @import { Entries } from "./entries.js" */

/**
 * The entries that start with the same labels.
 * @typedef {object} Fork
 * @property {number} label the last of those, or -1 for the root
 * @property {number} first where they are in the shape's order
 * @property {number} end
 * @property {Fork[] | null} parts once it has been split
 */

export class Shape {
  /**
   * An entry's labels are its group's values for the keys, and then its functions.
   * @param {Entries} entries
   * @param {string[]} keys
   * @param {boolean} isInverted from the innermost function
   */
  constructor(entries, keys, isInverted) {
    this.entries = entries;
    /** For each key, the label of each group. */
    this.levels = keys.flatMap((key) => entries.profile.keys.get(key) ?? []);
    this.isInverted = isInverted;
    this.order = new Uint32Array(entries.count).map((_, entry) => entry);
    /** While splitting: the number of each label's part. Part 0 has the entries that end. */
    this.slots = new Uint32Array(entries.profile.labels.length);
    /** @type {Fork} */
    this.root = { label: -1, first: 0, end: entries.count, parts: null };
  }

  /**
   * -1 beyond the last.
   * @param {number} entry
   * @param {number} level
   */
  label(entry, level) {
    const { groups, starts, frames } = this.entries;
    const frame = level - this.levels.length;

    if (frame < 0) return this.levels[level][groups[entry]];
    if (frame >= starts[entry + 1] - starts[entry]) return -1;
    return frames[this.isInverted ? starts[entry + 1] - 1 - frame : starts[entry] + frame];
  }

  /**
   * Sort a fork's stretch of the order by the labels at a level, and give each label its part.
   * @param {Fork} fork
   * @param {number} level
   */
  split(fork, level) {
    const { slots, order } = this;
    const members = order.slice(fork.first, fork.end);
    const slotOf = new Uint32Array(members.length);
    const labels = [-1];
    const counts = [0];
    const next = [fork.first];

    for (let i = 0; i < members.length; i++) {
      const label = this.label(members[i], level);

      if (label >= 0 && !slots[label]) {
        slots[label] = labels.push(label) - 1;
        counts.push(0);
      }
      counts[(slotOf[i] = label < 0 ? 0 : slots[label])]++;
    }
    counts.forEach((count, slot) => next.push(next[slot] + count));
    for (let i = 0; i < members.length; i++) order[next[slotOf[i]]++] = members[i];
    return (fork.parts = labels.slice(1).map((label, i) => {
      slots[label] = 0;
      return { label, first: next[i], end: next[i + 1], parts: null };
    }));
  }
}
