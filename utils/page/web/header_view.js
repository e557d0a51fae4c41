// The totals, the controls, and the line on how far the data can be trusted.
import { element, part } from "./dom.js";
import { eventIds } from "./scene.js";
import { countText, lengthText, percentText, spanText, sumText } from "./text.js";
/** @import { Side, Track } from "./data.js" */
/** @import { Scene } from "./scene.js" */
/** @import { State, Update } from "./state.js" */

/** @type {Record<string, string | undefined>} */
const KEY_TITLES = { app: "application", comm: "thread name", none: "nothing" };

/** @param {string} name */
function buttonsOf(name) {
  return [...document.querySelectorAll("button")].filter((button) => button.name === name);
}

/**
 * @param {string} id
 * @param {string[]} values
 * @param {string} chosen
 * @param {(value: string) => string} titleOf
 */
function fillSelect(id, values, chosen, titleOf) {
  const select = part(id, HTMLSelectElement);

  if ([...select.options].map((option) => option.value).join() !== values.join())
    select.replaceChildren(...values.map((value) => element("option", { value }, titleOf(value))));
  select.value = chosen;
}

/**
 * @param {Side} side
 * @param {Track | undefined} track
 */
function qualityText({ notes, isPartial }, track) {
  if (!track) return "the event was not recorded";

  const weight = track.rows.weight.reduce((a, b) => a + b, 0) * track.scale;
  const lost = track.lost / Math.max(track.received, track.lost);

  return [
    ...(isPartial ? ["PARTIAL: some hosts are missing"] : []),
    track.lost ? `${countText(track.lost)} samples lost (${percentText(lost)})` : "no samples lost",
    ...(!track.hasStacks ? ["no call stacks"] : []),
    ...(track.hasStacks && track.wholeWeight !== undefined && weight
      ? [`${percentText(track.wholeWeight / weight)} of the stacks whole`]
      : []),
    ...(notes.length ? [notes.length > 1 ? `${notes.length} warnings` : "1 warning"] : []),
  ].join(" · ");
}

/** @param {Scene} scene */
export function showQuality({ profile, choice: { entries } }) {
  const { sides } = profile.data;
  const tracks = profile.isPair ? [entries.oldTrack, entries.track] : [entries.track];
  const prefixes = profile.isPair ? ["Old: ", "New: "] : [""];
  const notes = sides.flatMap((side, i) => side.notes.map((note) => prefixes[i] + note));

  part("quality", HTMLElement).classList.toggle("warns", notes.length > 0);
  part("quality-line", HTMLElement).textContent =
    sides.map((side, i) => prefixes[i] + qualityText(side, tracks[i])).join("  |  ");
  part("notes", HTMLElement).replaceChildren(...(notes.length ? notes : ["There are no warnings."])
    .map((note) => element("li", {}, note)));
}

/** @param {Scene} scene */
function showTotals({ profile, choice, marks, matches }) {
  const { track, total, duration, oldDuration } = choice;
  const { since, until, edges } = profile.newest;
  const { words, notice } = profile.data;
  const span = since && until ? spanText(since, until) : "";
  /** @type {(weight: number, samples: number, length: number) => string} */
  const sum = (weight, samples, length) =>
    sumText(track, weight, samples, length) + (length ? ` over ${lengthText(length)}` : "");
  const before = `, against ${sum(total.oldWeight, total.oldSamples, oldDuration)}`;
  const found = matches && marks && choice.amounts.sum(marks);

  document.title = ["Opsight", track.name, span].filter(Boolean).join(" · ");
  part("totals", HTMLElement).textContent =
    sum(total.weight, total.samples, duration) + (choice.isDiff ? before : "");
  part("subject", HTMLElement).textContent =
    [edges.length > 2 ? "" : span, words.join(" "), notice].filter(Boolean).join(" · ");
  part("found", HTMLElement).textContent = found ? percentText(choice.share(found)) : "";
}

/** @param {Scene} scene */
export function showHeader(scene) {
  const { profile, state, event, keys, choice, range, baseline, focus } = scene;
  const events = eventIds(profile);
  const by = keys.join() || "none";
  const useful = profile.usefulKeys();
  const nested = ["host", "unit", "container", "pod"].filter((key) => useful.includes(key));
  const search = part("search", HTMLInputElement);

  showTotals(scene);
  fillSelect("event", events, events[event], (id) => id);
  fillSelect("by", [...new Set([...useful, ...nested.map((key) => `${key},app`), "none", by])], by,
    (value) => value.split(",").map((key) => KEY_TITLES[key] ?? key).join(" › "));
  part("compare", HTMLSelectElement).value = choice.byRate ? "rate" : "";
  part("compare", HTMLSelectElement).disabled = !choice.hasRates;
  part("comparison", HTMLElement).hidden = !choice.isDiff;
  part("set-baseline", HTMLElement).hidden = profile.isPair || !range;
  part("whole-time", HTMLElement).hidden = !range && !baseline;
  part("unzoom", HTMLElement).hidden = !focus.parent;
  if (search.value !== state.search) search.value = state.search;
  for (const name of /** @type {const} */ (["view", "show"]))
    for (const button of buttonsOf(name)) button.ariaPressed = String(state[name] === button.value);
  document.body.dataset.show = state.show;
  document.body.classList.toggle("compares", choice.isDiff);
  document.body.classList.toggle("by-rate", choice.isDiff && choice.byRate);
}

/** @param {Update} update */
export function connectHeader(update) {
  /** @type {(name: keyof State, also?: Partial<State>) => void} */
  const connect = (name, also) => {
    const select = part(name, HTMLSelectElement);

    select.onchange = () => update({ [name]: select.value, ...also });
  };
  const search = part("search", HTMLInputElement);

  connect("event");
  connect("by", { zoom: [] });
  connect("compare");
  search.oninput = () => update({ search: search.value });
  part("whole-time", HTMLElement).onclick = () => update({ range: "", baseline: "" }, "step");
  part("unzoom", HTMLElement).onclick = () => update({ zoom: [] }, "step");
  for (const button of buttonsOf("show")) button.onclick = () => update({ show: button.value });
  for (const button of buttonsOf("view"))
    button.onclick = () => update({ view: button.value, zoom: [] });
}
