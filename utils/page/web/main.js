// Ties the state to the URL, the keys and the views.
import { Palette } from "./colours.js";
import { Profile } from "./data.js";
import { part, takeKey } from "./dom.js";
import { FlameView } from "./flame_view.js";
import { connectHeader, showHeader, showQuality } from "./header_view.js";
import { fillHistoryFields, showHistory } from "./history_view.js";
import { Memory, makeScene } from "./scene.js";
import { fragmentOf, parseState } from "./state.js";
import { TableView } from "./table_view.js";
import { TimelineView } from "./timeline_view.js";
/** @import { Update } from "./state.js" */

/** Browsers ignore a page that changes its address as fast as a key repeats. */
const URL_DELAY_MS = 100;

class Page {
  #profile = new Profile(JSON.parse(part("data", HTMLElement).textContent ?? ""));
  #memory = new Memory();
  #state = parseState(location.hash);
  #recorded = location.hash;
  #timer = 0;
  #darkness = matchMedia("(prefers-color-scheme: dark)");

  constructor() {
    const scene = makeScene(this.#profile, this.#state, this.#memory);
    const palette = this.#palette();

    this.flame = new FlameView(this.update, scene, palette);
    this.table = new TableView(this.update, scene);
    this.timelines = this.#profile.data.sides.filter((side) => side.edges.length > 2)
      .map((side) => new TimelineView(this.update, scene, palette, side));
    connectHeader(this.update);
    fillHistoryFields();
    this.#connect();
    this.#show();
  }

  /** @type {Update} */
  update = (changes, kind) => {
    const before = fragmentOf(this.#state);

    this.#state = { ...this.#state, ...changes };
    if (fragmentOf(this.#state) !== before) this.#show();
    clearTimeout(this.#timer);
    if (kind === "step") this.#record("assign");
    else if (!kind) this.#timer = setTimeout(() => this.#record("replace"), URL_DELAY_MS);
  };

  /**
   * Not by history.replaceState(), which refuses an address that came with a password.
   * @param {"assign" | "replace"} how
   */
  #record(how) {
    if (fragmentOf(this.#state) !== (location.hash || "#")) location[how](fragmentOf(this.#state));
    this.#recorded = location.hash;
  }

  #isDark() {
    return this.#state.theme ? this.#state.theme === "dark" : this.#darkness.matches;
  }

  #palette() {
    const isDark = this.#isDark();

    document.documentElement.classList.toggle("dark", isDark);
    return this.#memory.recall("palette", [isDark], () => new Palette(isDark));
  }

  #show() {
    const scene = makeScene(this.#profile, this.#state, this.#memory);
    const palette = this.#palette();

    showHeader(scene);
    this.#memory.recall("quality", [scene.event], () => showQuality(scene));
    if (this.#profile.data.isServed) showHistory(scene);
    for (const timeline of this.timelines) timeline.show(scene, palette);
    this.flame.show(scene, palette);
    this.table.show(scene);
  }

  /** Undo the narrowest choice. */
  #backOut() {
    const { search, zoom, range } = this.#state;

    if (search) this.update({ search: "" });
    else if (zoom.length) this.update({ zoom: [], function: "" }, "step");
    else this.update(range ? { range: "" } : { baseline: "", function: "" }, "step");
  }

  #connect() {
    const search = part("search", HTMLInputElement);
    const help = part("help", HTMLDialogElement);
    /** @type {Record<string, () => void>} */
    const actions = {
      "/": () => search.select(),
      "?": () => help.showModal(),
      b: () => {
        if (!this.#profile.isPair) this.update({ baseline: this.#state.range, range: "" }, "step");
      },
      g: () => part("flame", HTMLElement).focus(),
      f: () => part("functions", HTMLElement).focus(),
      r: () => part("timelines", HTMLElement).querySelector("canvas")?.focus(),
      i: () => this.update({ view: this.#state.view ? "" : "inverted", zoom: [] }),
      t: () => this.update({ theme: this.#isDark() ? "light" : "dark" }),
      Escape: () => this.#backOut(),
    };

    part("set-baseline", HTMLElement).onclick = actions.b;
    part("theme", HTMLElement).onclick = actions.t;
    part("open-help", HTMLElement).onclick = actions["?"];
    search.onkeydown = (event) => takeKey(event, {
      Enter: () => {
        actions.f();
        this.table.step(0);
      },
      Escape: () => {
        this.update({ search: "" });
        actions.g();
      },
    });
    document.onkeydown = (event) => {
      if (!help.open && !document.activeElement?.matches("input, select")) takeKey(event, actions);
    };
    onhashchange = () => {
      if (location.hash !== this.#recorded) this.update(parseState(location.hash), "draft");
      this.#recorded = location.hash;
    };
    this.#darkness.onchange = () => this.#show();
  }
}

new Page();
