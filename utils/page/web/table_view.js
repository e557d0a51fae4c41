// The functions under the focus, and the callers and callees of one.
import { element, part, takeKey } from "./dom.js";
import { Memory } from "./scene.js";
import { changeText, countText, measureText, originText, percentText } from "./text.js";
/** @import { Amount } from "./amounts.js" */
/** @import { FunctionSum, Neighbour } from "./functions.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Update } from "./state.js" */

/**
 * @typedef {object} Column
 * @property {string} id in the URL, where a "-" before it reverses the order
 * @property {string} title
 * @property {(row: FunctionSum) => number | string} value numbers start with the largest
 * @property {(row: FunctionSum) => HTMLElement} cell
 */

const ROWS_AT_ONCE = 100;
const PAUSE_MS = 120;

export class TableView {
  #body = part("rows", HTMLElement);
  #memory = new Memory();
  /** @type {FunctionSum[]} */
  #sorted = [];
  #limit = ROWS_AT_ONCE;
  #timer = 0;
  /** @type {Scene["focus"] | null} */
  #summed = null;

  /**
   * @param {Update} update
   * @param {Scene} scene
   */
  constructor(update, scene) {
    this.update = update;
    this.scene = scene;
    part("functions", HTMLElement).onkeydown = (event) =>
      takeKey(event, { ArrowDown: () => this.step(1), ArrowUp: () => this.step(-1) });
    part("more", HTMLElement).onclick = () => {
      this.#limit *= 4;
      this.#catchUp();
    };
  }

  /**
   * Summing all frames takes longer than drawing, so it waits for a pause in the changes.
   * @param {Scene} scene
   */
  show(scene) {
    const mustSum = scene.focus !== this.#summed;

    this.scene = scene;
    clearTimeout(this.#timer);
    part("tables", HTMLElement).ariaBusy = "true";
    if (mustSum) this.#timer = setTimeout(() => this.#catchUp(), PAUSE_MS);
    else this.#catchUp();
  }

  #catchUp() {
    const { state, matches, selected, focus, choice } = this.scene;

    part("tables", HTMLElement).ariaBusy = "false";
    if (state.show === "graph") return;
    this.#summed = focus;
    this.#memory.recall("titles", [state.sort, choice.isDiff, choice.track],
      () => this.#showTitles());
    this.#sorted = this.#memory.recall("sorted", [focus, matches, state.sort], () => this.#sort());
    this.#memory.recall("rows", [this.#sorted, this.#limit], () => this.#showRows());
    this.#sorted.slice(0, this.#limit).forEach(({ label }, i) => {
      this.#body.children[i].ariaSelected = String(label === selected);
    });
    this.#memory.recall("relatives", [focus, selected], () => this.#showRelatives());
  }

  /**
   * Select the row that is so far below the selected one, or the first.
   * @param {number} by
   */
  step(by) {
    this.#catchUp();

    const at = this.#sorted.findIndex(({ label }) => label === this.scene.selected);
    const next = at < 0 ? 0 : at + by;

    if (!this.#sorted[next]) return;
    if (next >= this.#limit) this.#limit = 2 * next;
    this.#select(this.#sorted[next].label);
    this.#body.children[next]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} label */
  #select(label) {
    this.update({ function: this.scene.profile.labels[label].id });
  }

  /** @param {Amount} amount */
  #shareCell(amount) {
    const share = this.scene.choice.share(amount);
    const cell = element("td", { className: "number share" }, percentText(share));

    cell.style.setProperty("--share", `${100 * share}%`);
    return cell;
  }

  /** @param {Amount} amount */
  #measureCell(amount) {
    const text = measureText(this.scene.choice.track, amount);

    return element("td", { className: "number faint" }, text);
  }

  /** @param {Amount} amount */
  #changeCell(amount) {
    const trend = this.scene.choice.trend(amount);
    const mood = Math.abs(trend) < 0.1 ? "faint" : trend > 0 ? "more" : "less";

    return element("td", { className: `number ${mood}` }, changeText(this.scene.choice, amount));
  }

  /** @returns {Column[]} */
  #columns() {
    const { choice, profile: { labels } } = this.scene;
    /** @type {(id: "self" | "total", title: string) => Column[]} */
    const pair = (id, title) => [
      { id, title, value: (row) => row[id].weight, cell: (row) => this.#shareCell(row[id]) },
      choice.isDiff
        ? {
          id: `${id}-change`,
          title: "Change",
          value: (row) => Math.abs(choice.change(row[id])),
          cell: (row) => this.#changeCell(row[id]),
        }
        : {
          id: `${id}-count`,
          title: choice.track.isWait ? "Time" : "Samples",
          value: (row) => (choice.track.isWait ? row[id].weight : row[id].samples),
          cell: (row) => this.#measureCell(row[id]),
        },
    ];

    return [...pair("self", "Self"), ...pair("total", "Total"), {
      id: "name",
      title: "Function",
      value: ({ label }) => labels[label].name,
      cell: ({ label }) =>
        element("td", { className: "name", title: labels[label].name }, labels[label].name),
    }, {
      id: "image",
      title: "Image",
      value: ({ label }) => originText(labels[label]),
      cell: ({ label }) => element("td", { className: "faint", title: labels[label].image },
        originText(labels[label])),
    }];
  }

  #order() {
    const { state: { sort }, choice } = this.scene;
    const columns = this.#columns();
    const column = columns.find(({ id }) => id === sort.replace(/^-/, "")) ??
      columns[choice.isDiff ? 1 : 0];
    const isText = column.id === "name" || column.id === "image";

    return { column, isReversed: sort[0] === "-", ascends: isText !== (sort[0] === "-") };
  }

  #sort() {
    const { matches, functions } = this.scene;
    const { column, ascends } = this.#order();
    const sign = ascends ? 1 : -1;

    return functions()
      .filter(({ label }) => !matches || matches[label])
      .map((row) => ({ row, value: column.value(row) }))
      .sort((a, b) => (a.value === b.value
        ? b.row.total.weight - a.row.total.weight
        : a.value < b.value ? -sign : sign))
      .map(({ row }) => row);
  }

  #showTitles() {
    const { column, isReversed, ascends } = this.#order();
    const hadFocus = document.activeElement?.id ?? "";

    part("titles", HTMLElement).replaceChildren(...this.#columns().map(({ id, title }) =>
      element("th", { ariaSort: id !== column.id ? null : ascends ? "ascending" : "descending" },
        element("button", {
          id: `sort-${id}`,
          onclick: () => this.update({ sort: id === column.id && !isReversed ? `-${id}` : id }),
        }, title))));
    document.getElementById(hadFocus)?.focus();
  }

  #showRows() {
    const columns = this.#columns();
    const more = part("more", HTMLElement);

    this.#body.replaceChildren(...this.#sorted.slice(0, this.#limit).map((row) =>
      element("tr", { onclick: () => this.#select(row.label) },
        ...columns.map(({ cell }) => cell(row)))));
    more.hidden = this.#sorted.length <= this.#limit;
    more.textContent = `Show more of the ${countText(this.#sorted.length)} functions`;
  }

  /**
   * @param {string} id
   * @param {string} title
   * @param {Neighbour[]} neighbours
   */
  #list(id, title, neighbours) {
    const { choice, profile: { labels } } = this.scene;
    const rest = neighbours.length - ROWS_AT_ONCE;
    const rows = neighbours.slice(0, ROWS_AT_ONCE).map(({ label, amount }) => element("tr", {},
      this.#shareCell(amount),
      choice.isDiff ? this.#changeCell(amount) : this.#measureCell(amount),
      element("td", { className: "name" },
        element("button", { title: labels[label].name, onclick: () => this.#select(label) },
          labels[label].name))));

    return [
      element("h3", {}, rows.length ? title : `${title}: none`),
      element("table", { id }, ...rows),
      ...(rest > 0 ? [element("p", {}, `And ${countText(rest)} smaller ones.`)] : []),
    ];
  }

  #showRelatives() {
    const { profile, selected, neighbours, choice } = this.scene;
    const panel = part("relatives", HTMLElement);
    const label = profile.labels[selected];

    if (panel.contains(document.activeElement)) panel.focus();
    if (!choice.track.hasStacks || !label) {
      panel.replaceChildren(element("p", {}, choice.track.hasStacks
        ? "Choose a function to see its callers and callees."
        : "These samples have no call stacks. Record with --callgraph for callers and callees."));
      return;
    }

    const [callers, callees] = neighbours();

    panel.replaceChildren(element("h2", { className: "name" }, label.name),
      element("p", {}, label.image), ...this.#list("callers", "Callers", callers),
      ...this.#list("callees", "Callees", callees));
  }
}
