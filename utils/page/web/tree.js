// The tree behind the flame graph: a shape with the amounts of a choice. Those come from running
// sums, so another range of time costs one pass over the entries.
import { Amounts } from "./amounts.js";
/** @import { Amount, Choice } from "./amounts.js" */
/** @import { Fork, Shape } from "./shape.js" */

/**
 * @typedef {object} Branch
 * @property {Fork} fork
 * @property {number} label -1 for the root
 * @property {Branch | null} parent
 * @property {number} depth
 * @property {Amount} amount
 * @property {number} start
 * @property {number} size
 * @property {Branch[] | null} children
 */

/** Only the newest tree of a shape can be used, since splitting changes the order. */
export class Tree {
  /**
   * @param {Choice} choice
   * @param {Shape} shape
   */
  constructor(choice, shape) {
    this.choice = choice;
    this.shape = shape;
    /** For each position in the shape's order, the sum of the entries before it. */
    this.sums = new Amounts(shape.order.length + 1);
    this.sums.accumulate(choice.amounts, shape.order, 0, shape.order.length);
    this.root = this.#grow(shape.root, null);
  }

  /**
   * @param {Fork} fork
   * @param {Branch | null} parent
   * @returns {Branch}
   */
  #grow(fork, parent) {
    const amount = this.sums.between(fork.first, fork.end);
    const size = this.choice.size(amount);
    const depth = parent ? parent.depth + 1 : 0;

    return { fork, label: fork.label, parent, depth, amount, start: 0, size, children: null };
  }

  /**
   * Those with samples, the largest first.
   * @param {Branch} branch
   * @returns {Branch[]}
   */
  children(branch) {
    if (branch.children) return branch.children;

    let { start, fork: { parts } } = branch;

    if (!parts) {
      parts = this.shape.split(branch.fork, branch.depth);
      this.sums.accumulate(this.choice.amounts, this.shape.order, branch.fork.first,
        branch.fork.end - 1);
    }
    branch.children = parts.map((fork) => this.#grow(fork, branch))
      .filter(({ amount }) => amount.samples || amount.oldSamples)
      .sort((a, b) => b.size - a.size || a.label - b.label);
    for (const child of branch.children) {
      child.start = start;
      start += child.size;
    }
    return branch.children;
  }

  /**
   * A branch's entries that have samples.
   * @param {Branch} branch
   */
  members({ fork }) {
    return this.shape.order.subarray(fork.first, fork.end)
      .filter((entry) => this.choice.amounts.has(entry)).sort();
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
