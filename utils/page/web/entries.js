// An event's distinct pairs of group and stack, on both sides. Those with the same callers are
// neighbours, so that the sums over them run through memory in order.
/** @import { Profile, Rows } from "./data.js" */

/**
 * Each stack's depth, and its rank in a walk that takes callees straight after their caller.
 * @param {number[]} back
 */
function walkStacks(back) {
  const depths = new Uint32Array(back.length);
  const ranks = new Uint32Array(back.length);
  const sizes = new Uint32Array(back.length).fill(1);
  /** The rank of each stack's next callee, and last of the next outermost function. */
  const next = new Uint32Array(back.length + 1);

  for (let stack = back.length; stack--;)
    if (back[stack]) sizes[stack - back[stack]] += sizes[stack];
  for (let stack = 0; stack < back.length; stack++) {
    const caller = back[stack] ? stack - back[stack] : back.length;

    depths[stack] = back[stack] ? depths[caller] + 1 : 1;
    ranks[stack] = next[caller];
    next[stack] = ranks[stack] + 1;
    next[caller] += sizes[stack];
  }
  return { depths, ranks };
}

/**
 * Where a number is among sorted ones.
 * @param {Float64Array} sorted
 * @param {number} number
 */
function positionOf(sorted, number) {
  let low = 0;

  for (let high = sorted.length - 1; low < high;) {
    const middle = (low + high) >>> 1;

    if (sorted[middle] < number) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class Entries {
  /**
   * @param {Profile} profile
   * @param {number} event
   */
  constructor(profile, event) {
    const { back, function: functions } = profile.data.stacks;
    const { depths, ranks } = walkStacks(back);
    const groupCount = profile.data.keys[0].values.length;
    const keyOf = (/** @type {Rows} */ rows, /** @type {number} */ row) =>
      ranks[rows.stack[row]] * groupCount + rows.group[row];

    this.profile = profile;
    this.track = profile.newest.events[event];
    this.oldTrack = profile.oldTrack(event);

    const sides = [...new Set([this.track.rows, (this.oldTrack ?? this.track).rows])];
    const keys = new Float64Array(
      sides.flatMap((rows) => rows.stack.map((_, row) => keyOf(rows, row))))
      .sort().filter((key, i, all) => !i || key !== all[i - 1]);
    const stacks = new Uint32Array(keys.length);

    this.count = keys.length;
    this.groups = new Uint32Array(this.count);
    /** The function that has the entry's samples as its own. */
    this.places = new Uint32Array(this.count);

    const ofRows = sides.map((rows) => new Uint32Array(rows.stack).map((stack, row) => {
      const entry = positionOf(keys, keyOf(rows, row));

      stacks[entry] = stack;
      this.groups[entry] = rows.group[row];
      this.places[entry] = functions[rows.place ? rows.place[row] : stack];
      return entry;
    }));

    /** The entry of each row. */
    this.ofRow = ofRows[0];
    this.ofOldRow = ofRows[ofRows.length - 1];

    /** An entry's frames, outermost first, are from its start up to that of the next. */
    this.starts = new Uint32Array(this.count + 1);
    stacks.forEach((stack, i) => (this.starts[i + 1] = this.starts[i] + depths[stack]));
    this.frames = new Uint32Array(this.starts[this.count]);
    stacks.forEach((stack, i) => {
      for (let at = this.starts[i + 1]; at > this.starts[i]; stack -= back[stack])
        this.frames[--at] = functions[stack];
    });
  }
}
