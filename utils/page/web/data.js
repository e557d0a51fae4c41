// The profile that html.c has put in the document, and the labels of its boxes.

/**
 * Rows are the samples of one stack, group and step. Their members are columns.
 * @typedef {object} Rows
 * @property {number[]} stack
 * @property {number[]} [place] for waits: the callers' stack whose last function counts as waiting
 * @property {number[]} group
 * @property {number[]} step
 * @property {number[]} samples
 * @property {number[]} weight in units of the event's scale
 *
 * @typedef {object} Track the samples of one event; flags are 0 or 1, and times in nanoseconds
 * @property {string} name
 * @property {number} isTime
 * @property {number} isWait
 * @property {number} hasCores
 * @property {number} hasStacks
 * @property {number} duration
 * @property {number[]} recorded for how long, in each step
 * @property {number} received
 * @property {number} lost
 * @property {number} [wholeWeight] of the stacks that lack no frame
 * @property {number} scale
 * @property {Rows} rows
 *
 * @typedef {object} Side one profile; times are ISO 8601, in the zone where the page was made
 * @property {number} isPartial some of a fleet's hosts are missing
 * @property {string} [since]
 * @property {string} [until]
 * @property {string[]} edges of its steps, if it has any
 * @property {string[]} notes on its quality
 * @property {Track[]} events
 *
 * @typedef {object} Data
 * @property {number} isServed
 * @property {string} notice
 * @property {string[]} words of the specification
 * @property {{name: string, values: string[]}[]} keys with their value for each group
 * @property {number} chosenKeys how many of the first keys were asked for
 * @property {{name: string[], kind: number[], inlined: number[], image: number[]}} functions
 * @property {string[]} images
 * @property {{back: number[], function: number[]}} stacks the caller is so far back, unless 0
 * @property {Side[]} sides one, or the old and the new
 *
 * @typedef {object} Label what a box stands for: a function, or a key's value
 * @property {string} id unique, and the same in a page of another time wherever possible
 * @property {string} name
 * @property {string} image or the key's name
 * @property {number} kind
 * @property {boolean} isInlined
 */

/** As enum flame_kind. */
export const Kind = { USER: 0, KERNEL: 1, MARK: 2, IMAGE: 3, GROUP: 4 };

export class Profile {
  /** @param {Data} data */
  constructor(data) {
    const { name, kind, inlined, image } = data.functions;

    this.data = data;
    this.oldest = data.sides[0];
    this.newest = data.sides[data.sides.length - 1];
    this.isPair = data.sides.length > 1;
    /** @type {Label[]} The functions come first. */
    this.labels = [];
    /** @type {Map<string, number>} */
    this.byId = new Map();
    name.forEach((_, i) => this.#add(name[i], data.images[image[i]], kind[i], inlined[i] > 0));
    /** @type {Map<string, Uint32Array>} For each key, the label of each group. */
    this.keys = new Map(data.keys.map((key) => [key.name, this.#addValues(key.name, key.values)]));
  }

  /**
   * @param {string} name
   * @param {string} image
   * @param {number} kind
   * @param {boolean} isInlined
   */
  #add(name, image, kind, isInlined) {
    let id = kind === Kind.GROUP ? `${image}:${name}` : name + (isInlined ? "~" : "");

    if (this.byId.has(id)) id += `@${image}`;
    if (this.byId.has(id)) id += `#${this.labels.length}`;
    this.byId.set(id, this.labels.length);
    return this.labels.push({ id, name, image, kind, isInlined }) - 1;
  }

  /**
   * @param {string} key
   * @param {string[]} values
   */
  #addValues(key, values) {
    const known = new Map();

    for (const value of new Set(values)) known.set(value, this.#add(value, key, Kind.GROUP, false));
    return Uint32Array.from(values, (value) => known.get(value));
  }

  /** The names of the keys that tell any samples apart, or were asked for. */
  usefulKeys() {
    return this.data.keys
      .filter(({ name, values }, i) =>
        i < this.data.chosenKeys || name === "app" || values.some((value) => value !== values[0]))
      .map((key) => key.name);
  }

  /**
   * The old side's samples of the new side's event with this number.
   * @param {number} event
   * @returns {Track | undefined}
   */
  oldTrack(event) {
    const track = this.newest.events[event];
    const alike = (/** @type {Side} */ side) => side.events.filter((it) => it.name === track.name);

    return alike(this.oldest)[alike(this.newest).indexOf(track)];
  }
}
