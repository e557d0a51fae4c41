// The tree behind the flame graph. A branch finds its children when they are first wanted, so the
// work follows what is wide enough to be seen.
import { Amounts } from "./amounts.js";
/** @import { Amount, Choice } from "./amounts.js" */
/** @import { Entries } from "./data.js" */

/**
 * @typedef {object} Branch
 * @property {number} label -1 for the root
 * @property {Branch | null} parent
 * @property {number} depth
 * @property {Amount} amount
 * @property {number} start
 * @property {number} size
 * @property {Uint32Array} members its entries
 * @property {Branch[] | null} children
 */

/** The order in which an entry's labels are read: its group's, and then its functions. */
export class Reading {
  /**
   * @param {Entries} entries
   * @param {string[]} keys
   * @param {boolean} isInverted from the innermost function
   */
  constructor(entries, keys, isInverted) {
    this.entries = entries;
    this.levels = keys.flatMap((key) => entries.profile.keys.get(key) ?? []);
    this.isInverted = isInverted;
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
}

export class Tree {
  /**
   * @param {Choice} choice
   * @param {Reading} reading
   */
  constructor(choice, reading) {
    this.choice = choice;
    this.reading = reading;
    /** For each label, one more than its number among the children at hand. */
    this.slots = new Uint32Array(choice.entries.profile.labels.length);
    /** @type {Branch} */
    this.root = {
      label: -1,
      parent: null,
      depth: 0,
      amount: choice.total,
      start: 0,
      size: choice.size(choice.total),
      members: choice.members.slice(),
      children: null,
    };
  }

  /**
   * The largest first.
   * @param {Branch} branch
   */
  children(branch) {
    if (branch.children) return branch.children;

    const children = this.#split(branch).sort((a, b) => b.size - a.size || a.label - b.label);
    let start = branch.start;

    for (const child of children) {
      child.start = start;
      start += child.size;
    }
    return (branch.children = children);
  }

  /**
   * Sort the members by their next label, in place, and give each label its part of them.
   * @param {Branch} parent
   * @returns {Branch[]}
   */
  #split(parent) {
    const { slots, choice, reading } = this;
    const members = parent.members.slice();
    const slotOf = new Uint32Array(members.length);
    const labels = [-1];
    const counts = [0];

    for (let i = 0; i < members.length; i++) {
      const label = reading.label(members[i], parent.depth);

      if (label >= 0) {
        if (!slots[label]) slots[label] = labels.push(label) - 1;
        slotOf[i] = slots[label];
      }
      counts[slotOf[i]] = (counts[slotOf[i]] ?? 0) + 1;
    }

    const amounts = new Amounts(labels.length);
    const next = [0];

    counts.forEach((count, slot) => next.push(next[slot] + count));
    for (let i = 0; i < members.length; i++) {
      parent.members[next[slotOf[i]]++] = members[i];
      amounts.add(slotOf[i], choice.amounts, members[i]);
    }
    return labels.slice(1).map((label, i) => {
      const amount = amounts.get(i + 1);

      slots[label] = 0;
      return {
        label,
        parent,
        depth: parent.depth + 1,
        amount,
        start: 0,
        size: choice.size(amount),
        members: parent.members.subarray(next[i], next[i + 1]),
        children: null,
      };
    });
  }

  /**
   * The branch that is furthest along a path of labels.
   * @param {number[]} path
   */
  follow(path) {
    let branch = this.root;

    for (const label of path) {
      const child = this.children(branch).find((it) => it.label === label);

      if (!child) break;
      branch = child;
    }
    return branch;
  }
}

/**
 * The branches from the root to this one.
 * @param {Branch} branch
 */
export function lineage(branch) {
  const all = [branch];

  for (let at = branch.parent; at; at = at.parent) all.push(at);
  return all.reverse();
}
