// Sums by function, and the search. Recursion counts a sample once.
import { Amounts } from "./amounts.js";
import { Kind } from "./data.js";
/** @import { Amount, Choice } from "./amounts.js" */
/** @import { Label } from "./data.js" */
/** @import { Shape } from "./shape.js" */

/**
 * @typedef {{label: number, self: Amount, total: Amount}} FunctionSum
 * @typedef {{label: number, amount: Amount}} Neighbour
 */

/** Amounts by label, in which an entry counts at most once for each. */
class Tally {
  /** @param {Choice} choice */
  constructor(choice) {
    const count = choice.entries.profile.labels.length;

    this.choice = choice;
    this.amounts = new Amounts(count);
    this.lastEntry = new Int32Array(count).fill(-1);
  }

  /**
   * @param {number} label
   * @param {number} entry
   */
  add(label, entry) {
    if (this.lastEntry[label] === entry) return;
    this.lastEntry[label] = entry;
    this.amounts.add(label, this.choice.amounts, entry);
  }

  /** @returns {Neighbour[]} */
  list() {
    return this.choice.entries.profile.labels.flatMap(({ kind }, label) =>
      kind !== Kind.IMAGE && this.amounts.has(label)
        ? { label, amount: this.amounts.get(label) }
        : []);
  }
}

/**
 * @param {Choice} choice
 * @param {Uint32Array} members the entries to take
 * @returns {FunctionSum[]}
 */
export function sumFunctions(choice, members) {
  const { starts, frames, places } = choice.entries;
  const self = new Tally(choice);
  const total = new Tally(choice);

  for (const entry of members) {
    self.add(places[entry], entry);
    for (let at = starts[entry]; at < starts[entry + 1]; at++) total.add(frames[at], entry);
  }
  return total.list().map(({ label, amount }) =>
    ({ label, self: self.amounts.get(label), total: amount }));
}

/**
 * A function's callers and callees, the largest first.
 * @param {Choice} choice
 * @param {Uint32Array} members
 * @param {number} label
 */
export function findNeighbours(choice, members, label) {
  const { starts, frames } = choice.entries;
  const callers = new Tally(choice);
  const callees = new Tally(choice);

  for (const entry of members) {
    for (let at = starts[entry]; at < starts[entry + 1]; at++) {
      if (frames[at] !== label) continue;
      if (at > starts[entry]) callers.add(frames[at - 1], entry);
      if (at + 1 < starts[entry + 1]) callees.add(frames[at + 1], entry);
    }
  }
  return [callers, callees].map((tally) =>
    tally.list().sort((a, b) => choice.size(b.amount) - choice.size(a.amount)));
}

/**
 * 1 for each label whose name has the text; or if none has, that it matches as a regular
 * expression. As one, "[unknown]" or "operator||" would match nearly all. Case matters only if the
 * text has capitals.
 * @param {Label[]} labels
 * @param {string} text
 */
export function searchLabels(labels, text) {
  const flags = text === text.toLowerCase() ? "i" : "";
  const literal = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags);
  let pattern = literal;

  try {
    if (!labels.some(({ name }) => literal.test(name))) pattern = new RegExp(text, flags);
  } catch {
    // It is no regular expression either, so nothing is found.
  }
  return Uint8Array.from(labels, ({ name }) => Number(pattern.test(name)));
}

/**
 * 1 for each entry that starts with a path, and has one of the matches if there are any.
 * @param {Shape} shape
 * @param {number[]} path
 * @param {Uint8Array | null} matches by label
 */
export function markEntries(shape, path, matches) {
  const { count, groups, starts, frames } = shape.entries;
  const marks = new Uint8Array(count);

  for (let entry = 0; entry < count; entry++) {
    let level = 0;

    while (level < path.length && shape.label(entry, level) === path[level]) level++;
    if (level < path.length) continue;

    let found = matches ? 0 : 1;

    if (matches) {
      for (const labels of shape.levels) found |= matches[labels[groups[entry]]];
      for (let at = starts[entry]; !found && at < starts[entry + 1]; at++)
        found = matches[frames[at]];
    }
    marks[entry] = found;
  }
  return marks;
}
