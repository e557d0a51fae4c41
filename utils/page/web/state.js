// What the reader has chosen. All of it is in the URL's fragment, so a link shows the same view.
/** @import { Steps } from "./amounts.js" */
/** @import { Side } from "./data.js" */

/** Each is a text, and "" for the default. */
const CHOICES = /** @type {const} */ ([
  "event", "by", "view", "search", "range", "baseline", "compare", "function", "sort", "show",
  "theme",
]);

/** @type {Record<string, string[] | undefined>} The choices that do not depend on the profile. */
const FIXED = {
  view: ["inverted"], compare: ["rate"], show: ["graph", "table"], theme: ["light", "dark"],
};

/**
 * @typedef {Record<typeof CHOICES[number], string> & {zoom: string[]}} State
 *
 * @callback Update
 * @param {Partial<State>} changes
 * @param {"step" | "draft"} [kind] the back button undoes a step, and the URL waits out drafts
 * @returns {void}
 */

/** @param {string} fragment */
export function parseState(fragment) {
  const parameters = new URLSearchParams(fragment.slice(1));
  const choices = Object.fromEntries(CHOICES.map((name) => {
    const value = parameters.get(name) ?? "";

    return [name, FIXED[name]?.includes(value) === false ? "" : value];
  }));

  return /** @type {State} */ ({ ...choices, zoom: parameters.getAll("zoom") });
}

/** @param {State} state */
export function fragmentOf(state) {
  return `#${new URLSearchParams([
    ...CHOICES.filter((name) => state[name]).map((name) => [name, state[name]]),
    ...state.zoom.map((id) => ["zoom", id]),
  ])}`;
}

/**
 * Ranges are kept as times, in milliseconds, since a served page's steps move with the clock.
 * @param {Side} side
 * @param {Steps} steps
 */
export function rangeOf(side, steps) {
  return steps.map((step) => Date.parse(side.edges[step])).join("-");
}

/**
 * The steps that a range touches, if any.
 * @param {Side} side
 * @param {string} range
 * @returns {Steps | null}
 */
export function stepsOf(side, range) {
  const [since, until] = range.split("-").map(Number);
  const edges = side.edges.map(Date.parse);
  const first = edges.slice(1).filter((edge) => edge <= since).length;
  const end = edges.slice(0, -1).filter((edge) => edge < until).length;

  return first < end ? [first, end] : null;
}
