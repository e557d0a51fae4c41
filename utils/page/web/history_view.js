// For a page that is served: the ways to another time, each of which loads a new page.
import { element, part } from "./dom.js";
import { fragmentOf } from "./state.js";
/** @import { Scene } from "./scene.js" */

const RECENT = ["5m", "1h", "6h", "1d", "7d"];
const EVER = "@0";

/**
 * This page's address for another range, with the same view.
 * @param {Scene} scene
 * @param {string} since
 * @param {string} until
 */
function addressOf({ state }, since, until) {
  const query = new URLSearchParams(location.search);

  for (const [name, time] of Object.entries({ since, until })) {
    if (time) query.set(name, time);
    else query.delete(name);
  }
  return `?${query}${fragmentOf({ ...state, range: "", baseline: "" })}`;
}

/**
 * To the browser, the same query is the same page; but "the last hour" has moved on.
 * @param {string} address
 */
function reloadIfHere(address) {
  const isHere = new URL(address, location.href).search === location.search;

  if (isHere) location.reload();
  return isHere;
}

export function fillHistoryFields() {
  for (const name of ["since", "until"])
    part(name, HTMLInputElement).value = new URLSearchParams(location.search).get(name) ?? "";
}

/** @param {Scene} scene */
export function showHistory(scene) {
  const { edges, since = "", until = "" } = scene.profile.newest;
  const query = new URLSearchParams(location.search);
  const form = part("history", HTMLFormElement);
  // Slices end a hair before or after their round times.
  const [start, end] = [since, until].map((time) => Math.round(Date.parse(time) / 100) * 100);
  /** @type {(text: string, from: string, to?: string) => HTMLElement} */
  const link = (text, from, to = "") => element("a", {
    href: addressOf(scene, from, to),
    onclick: () => !reloadIfHere(addressOf(scene, from, to)),
    ariaCurrent: String(from === query.get("since") && to === (query.get("until") ?? "")),
  }, text);
  /** @type {(text: string, from: number, to: number) => HTMLElement[]} */
  const span = (text, from, to) => (from < Date.now()
    ? [link(text, new Date(from).toISOString(), new Date(to).toISOString())]
    : []);

  form.hidden = false;
  form.onsubmit = (event) => {
    const value = (/** @type {string} */ id) => part(id, HTMLInputElement).value.trim();
    const address = addressOf(scene, value("since"), value("until"));

    event.preventDefault();
    if (!reloadIfHere(address)) location.assign(address);
  };
  part("ranges", HTMLElement).replaceChildren(
    ...span("‹ Earlier", 2 * start - end, start),
    ...RECENT.map((length) => link(length, length)),
    link("All", EVER),
    ...(query.has("until") ? span("Later ›", end, 2 * end - start) : []));
  part("closer", HTMLElement).replaceChildren(...(scene.range
    ? [link("Load this range in finer steps", edges[scene.range[0]], edges[scene.range[1]])]
    : []));
}
