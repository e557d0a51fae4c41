// All that the views show, worked out from the state. Each stage is kept until its inputs change.
import { Choice } from "./amounts.js";
import { Entries } from "./entries.js";
import { findNeighbours, markEntries, searchLabels, sumFunctions } from "./functions.js";
import { Shape } from "./shape.js";
import { stepsOf } from "./state.js";
import { Tree, lineage } from "./tree.js";
/** @import { Profile } from "./data.js" */
/** @import { State } from "./state.js" */

/** @typedef {ReturnType<typeof makeScene>} Scene */

export class Memory {
  /** @type {Map<string, {inputs: unknown[], value: unknown}>} */
  #kept = new Map();

  /**
   * What `make` gave under this name, unless the inputs differ from those of that time.
   * @template T
   * @param {string} name
   * @param {unknown[]} inputs
   * @param {() => T} make
   */
  recall(name, inputs, make) {
    let kept = this.#kept.get(name);

    if (!kept || kept.inputs.some((input, i) => input !== inputs[i]))
      this.#kept.set(name, (kept = { inputs, value: make() }));
    return /** @type {T} */ (kept.value);
  }
}

/**
 * The events' names, with a number after one that comes again.
 * @param {Profile} profile
 */
export function eventIds(profile) {
  const names = profile.newest.events.map((track) => track.name);

  return names.map((name, i) => (names.indexOf(name) === i ? name : `${name} (${i + 1})`));
}

/**
 * @param {Profile} profile
 * @param {string} by
 */
function keysOf({ data, keys }, by) {
  const chosen = data.keys.slice(0, data.chosenKeys).map((key) => key.name);
  const named = [...new Set(by.split(","))].filter((key) => keys.has(key));

  if (named.length || by === "none") return named;
  return chosen.length ? chosen : ["app"];
}

/**
 * @param {Profile} profile
 * @param {State} state
 * @param {Memory} memory
 */
export function makeScene(profile, state, memory) {
  const named = eventIds(profile).indexOf(state.event);
  const sampled = profile.newest.events.findIndex((track) => track.rows.stack.length);
  const event = named >= 0 ? named : Math.max(sampled, 0);
  const keys = keysOf(profile, state.by);
  const range = stepsOf(profile.newest, state.range);
  const baseline = stepsOf(profile.oldest, state.baseline);

  const entries = memory.recall("entries", [event], () => new Entries(profile, event));
  const choice = memory.recall("choice", [entries, `${range}/${baseline}`, state.compare], () =>
    new Choice(entries, range, baseline, state.compare === "rate"));
  const shape = memory.recall("shape", [entries, state.by, state.view], () =>
    new Shape(entries, keys, state.view === "inverted"));
  const tree = memory.recall("tree", [choice, shape], () => new Tree(choice, shape));
  const focus = tree.follow(state.zoom.map((id) => profile.byId.get(id) ?? -1));
  const path = lineage(focus).slice(1).map((branch) => branch.label);
  const matches = memory.recall("matches", [state.search], () =>
    (state.search ? searchLabels(profile.labels, state.search) : null));
  const marks = memory.recall("marks", [shape, path.join(), matches], () =>
    (path.length || matches ? markEntries(shape, path, matches) : null));
  const selected = profile.byId.get(state.function) ?? -1;

  return {
    profile,
    state,
    event,
    keys,
    range,
    baseline,
    choice,
    tree,
    /** The branch that has been zoomed to. */
    focus,
    /** By label, during a search. */
    matches,
    /** By entry, whatever its time: it is under the focus, and matches. */
    marks,
    /** The label whose callers and callees are shown, or -1. */
    selected,
    functions: () => memory.recall("functions", [focus], () =>
      sumFunctions(choice, tree.members(focus))),
    neighbours: () => memory.recall("neighbours", [focus, selected], () =>
      findNeighbours(choice, tree.members(focus), selected)),
  };
}
