// Numbers, times and names, as people read them.
import { Kind } from "./data.js";
/** @import { Amount, Choice } from "./amounts.js" */
/** @import { Label, Track } from "./data.js" */

const WHOLE_NUMBERS = new Intl.NumberFormat("en");
const ONE_DIGIT = new Intl.NumberFormat("en", { maximumSignificantDigits: 1 });
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} count */
export const countText = (count) => WHOLE_NUMBERS.format(count);

/** @param {number} share */
export const percentText = (share) => `${(100 * share).toFixed(2)}%`;

/** @param {number} nanoseconds */
export function lengthText(nanoseconds) {
  /** @type {[number, number, string][]} From which length on, a unit's length, and its name. */
  const units = [[1728e11, 864e11, "days"], [72e11, 36e11, "h"], [12e10, 6e10, "min"],
    [1e9, 1e9, "s"], [1e6, 1e6, "ms"], [1e3, 1e3, "µs"]];
  const [, length, name] = units.find(([least]) => nanoseconds >= least) ?? [0, 1, "ns"];

  return `${THREE_DIGITS.format(nanoseconds / length)} ${name}`;
}

/**
 * @param {Track} track
 * @param {number} rate weight for each nanosecond
 */
export function rateText(track, rate) {
  if (!track.isTime) return `${THREE_DIGITS.format(rate * 1e9)}/s`;
  if (!track.hasCores) return `${THREE_DIGITS.format(rate)} s/s`;

  // Over a day, a minute of work is less than a thousandth of a core.
  const number = rate && rate < 0.001 ? ONE_DIGIT.format(rate) : rate.toFixed(rate < 1 ? 3 : 2);

  return `${number} ${track.isWait ? "threads" : "cores"}`;
}

/**
 * What is counted in a column: samples, or the time of waits.
 * @param {Track} track
 * @param {Amount} amount
 */
export function measureText(track, amount) {
  return track.isWait ? lengthText(amount.weight) : countText(amount.samples);
}

/**
 * @param {Choice} choice
 * @param {Amount} amount
 */
export function changeText(choice, amount) {
  const change = choice.change(amount);
  const size = Math.abs(change);
  const sign = change < 0 ? "−" : change > 0 ? "+" : "";

  return sign + (choice.byRate ? rateText(choice.track, size) : percentText(size));
}

/**
 * @param {Track} track
 * @param {number} weight
 * @param {number} samples
 * @param {number} duration
 */
export function sumText(track, weight, samples, duration) {
  const spent = track.isWait ? " of waiting" : track.hasCores ? " of CPU" : "";

  return [
    ...(track.isWait ? [] : [`${countText(samples)} ${samples === 1 ? "sample" : "samples"}`]),
    track.isTime ? lengthText(weight) + spent : `${countText(weight)} events`,
    ...(duration ? [rateText(track, weight / duration)] : []),
  ].join(" · ");
}

/**
 * A line, or in a comparison three.
 * @param {Choice} choice
 * @param {Amount} amount
 */
export function amountLines(choice, amount) {
  const { track, duration, oldDuration } = choice;
  const now = sumText(track, amount.weight, amount.samples, duration);
  const before = sumText(track, amount.oldWeight, amount.oldSamples, oldDuration);
  const line = `${percentText(choice.share(amount))} · ${now}`;

  return choice.isDiff
    ? [line, `was ${percentText(choice.oldShare(amount))} · ${before}`, changeText(choice, amount)]
    : [line];
}

/**
 * The times stay in their own zone, where they read as in the other reports.
 * @param {string} since
 * @param {string} until
 */
export function spanText(since, until) {
  const end = Date.parse(until) - Date.parse(since) < 2000 ? 21 : 19;
  const [from, to] = [since, until].map((time) => time.slice(0, end).replace("T", " "));

  return `${from} to ${from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to}`;
}

/** @param {string} path */
export const baseName = (path) => (path[0] === "/" ? path.slice(path.lastIndexOf("/") + 1) : path);

/** @param {Label} label */
export function originText({ kind, image, isInlined }) {
  return (kind === Kind.GROUP ? image : baseName(image)) + (isInlined ? ", inlined" : "");
}

/**
 * The end of a qualified name says more than its start.
 * @param {string} name
 */
export function withoutScope(name) {
  let start = 0;

  for (let i = 0, depth = 0; i < name.length; i++) {
    if ("<({".includes(name[i])) depth++;
    else if (">)}".includes(name[i])) depth--;
    else if (!depth && name.startsWith("::", i)) start = i + 2;
  }
  return name.slice(start) || name;
}
