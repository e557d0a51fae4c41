// How much of the chosen time belongs to each entry, and what that comes to.
/** @import { Track } from "./data.js" */
/** @import { Entries } from "./entries.js" */

/**
 * @typedef {[number, number]} Steps from the first up to, and not including, the second
 *
 * @typedef {object} Amount the old members are 0 unless there is a comparison
 * @property {number} weight
 * @property {number} samples
 * @property {number} oldWeight
 * @property {number} oldSamples
 */

/** A change of so many standard deviations is no noise, as in opreport's comparisons. */
const DEVIATIONS = 3;

/** Many amounts in one array. */
export class Amounts {
  /** @param {number} count */
  constructor(count) {
    this.numbers = new Float64Array(4 * count);
  }

  /**
   * Add the amount with the number `from` in `others` to that with the number `to`.
   * @param {number} to
   * @param {Amounts} others
   * @param {number} from
   */
  add(to, others, from) {
    const sums = this.numbers;
    const more = others.numbers;

    sums[4 * to] += more[4 * from];
    sums[4 * to + 1] += more[4 * from + 1];
    sums[4 * to + 2] += more[4 * from + 2];
    sums[4 * to + 3] += more[4 * from + 3];
  }

  /** @param {number} i */
  has(i) {
    return this.numbers[4 * i + 1] + this.numbers[4 * i + 3] > 0;
  }

  /**
   * @param {number} i
   * @returns {Amount}
   */
  get(i) {
    const numbers = this.numbers;

    return {
      weight: numbers[4 * i],
      samples: numbers[4 * i + 1],
      oldWeight: numbers[4 * i + 2],
      oldSamples: numbers[4 * i + 3],
    };
  }

  /**
   * Make each amount after `first`, up to `last`, the one before it plus the next of `others`.
   * @param {Amounts} others
   * @param {Uint32Array} order in which those are taken
   * @param {number} first
   * @param {number} last
   */
  accumulate(others, order, first, last) {
    const sums = this.numbers;

    for (let i = first; i < last; i++)
      for (let member = 0; member < 4; member++)
        sums[4 * i + 4 + member] = sums[4 * i + member] + others.numbers[4 * order[i] + member];
  }

  /**
   * The difference of two running sums. Weights may have been rounded, but counts are exact.
   * @param {number} first
   * @param {number} end
   * @returns {Amount}
   */
  between(first, end) {
    const sums = this.numbers;
    const samples = sums[4 * end + 1] - sums[4 * first + 1];
    const oldSamples = sums[4 * end + 3] - sums[4 * first + 3];

    return {
      weight: samples && sums[4 * end] - sums[4 * first],
      samples,
      oldWeight: oldSamples && sums[4 * end + 2] - sums[4 * first + 2],
      oldSamples,
    };
  }

  /** @param {Uint8Array} [marks] 1 for each that counts, unless all do */
  sum(marks) {
    const total = new Amounts(1);

    for (let i = 0; 4 * i < this.numbers.length; i++) if (!marks || marks[i]) total.add(0, this, i);
    return total.get(0);
  }
}

/**
 * @param {Track | undefined} track
 * @param {Steps | null} steps
 */
function durationOf(track, steps) {
  if (!track) return 0;
  return steps ? track.recorded.slice(...steps).reduce((a, b) => a + b, 0) : track.duration;
}

/** The samples of a range of time, and of the range or the profile that it is compared to. */
export class Choice {
  /**
   * @param {Entries} entries
   * @param {Steps | null} range all, if null
   * @param {Steps | null} baseline
   * @param {boolean} byRate rather than by share, where both sides have a duration
   */
  constructor(entries, range, baseline, byRate) {
    const { profile, track, oldTrack } = entries;

    this.entries = entries;
    this.track = track;
    this.isDiff = profile.isPair || baseline !== null;
    this.amounts = new Amounts(entries.count);
    this.#take(track, entries.ofRow, range, 0);
    if (this.isDiff && oldTrack) this.#take(oldTrack, entries.ofOldRow, baseline, 2);
    this.total = this.amounts.sum();
    this.duration = durationOf(track, range);
    this.oldDuration = durationOf(oldTrack, baseline);
    this.hasRates = this.duration > 0 && this.oldDuration > 0;
    this.byRate = byRate && this.hasRates;

    const [whole, oldWhole] = this.byRate
      ? [this.duration, this.oldDuration]
      : [this.total.weight, this.total.oldWeight];

    /** What the sides' weights are multiplied by, to compare them. */
    this.factor = whole ? 1 / whole : 0;
    this.oldFactor = oldWhole ? 1 / oldWhole : 0;
  }

  /**
   * @param {Track} track
   * @param {Uint32Array} ofRow
   * @param {Steps | null} steps
   * @param {number} offset within each amount
   */
  #take({ rows, scale }, ofRow, steps, offset) {
    const [first, end] = steps ?? [0, Infinity];
    const numbers = this.amounts.numbers;

    for (let row = 0; row < ofRow.length; row++) {
      if (rows.step[row] < first || rows.step[row] >= end) continue;
      numbers[4 * ofRow[row] + offset] += rows.weight[row] * scale;
      numbers[4 * ofRow[row] + offset + 1] += rows.samples[row];
    }
  }

  /**
   * What it is drawn by. Both sides count, so that what has gone still shows.
   * @param {Amount} amount
   */
  size(amount) {
    return amount.weight * this.factor + amount.oldWeight * this.oldFactor;
  }

  /** @param {Amount} amount */
  share(amount) {
    return this.total.weight ? amount.weight / this.total.weight : 0;
  }

  /** @param {Amount} amount */
  oldShare(amount) {
    return this.total.oldWeight ? amount.oldWeight / this.total.oldWeight : 0;
  }

  /**
   * In the share, or in the weight for each nanosecond.
   * @param {Amount} amount
   */
  change(amount) {
    return amount.weight * this.factor - amount.oldWeight * this.oldFactor;
  }

  /**
   * From -1 for gone to 1 for new, and less where sampling could explain the change.
   * @param {Amount} amount
   */
  trend(amount) {
    const now = amount.weight * this.factor;
    const before = amount.oldWeight * this.oldFactor;
    const variance = now ** 2 / (amount.samples || 1) + before ** 2 / (amount.oldSamples || 1);
    const certainty = Math.min(1, (now - before) ** 2 / (DEVIATIONS ** 2 * variance));

    return now === before ? 0 : (certainty * (now - before)) / Math.max(now, before);
  }
}
