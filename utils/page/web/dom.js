// Making elements. Text only ever enters the document as text nodes and properties.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);

  made.append(...children);
  return made;
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
export function part(id, type) {
  const found = document.getElementById(id);

  if (!(found instanceof type)) throw new Error(`the page lacks its #${id}`);
  return found;
}

/**
 * Give a canvas a pixel for each of the screen's, and clear it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepareCanvas(canvas, width, height) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const [across, down] = [width, height].map((pixels) => Math.round(pixels * devicePixelRatio));

  if (canvas.width !== across || canvas.height !== down)
    [canvas.width, canvas.height] = [across, down];
  canvas.style.height = `${height}px`;
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width + 1, height + 1);
  pen.textBaseline = "middle";
  return pen;
}

/**
 * Show a box beside the pointer.
 * @param {MouseEvent} event
 * @param {string} title
 * @param {(Node | string)[]} lines
 */
export function showTip(event, title, lines) {
  const tip = part("tip", HTMLElement);
  const gap = 14;

  tip.replaceChildren(element("b", {}, title), ...lines.map((line) => element("div", {}, line)));
  tip.hidden = false;

  const left = Math.min(event.clientX + gap, innerWidth - tip.offsetWidth - gap);
  const fitsBelow = event.clientY + gap + tip.offsetHeight < innerHeight;
  const top = event.clientY + (fitsBelow ? gap : -gap - tip.offsetHeight);

  tip.style.translate = `${Math.max(left, 0)}px ${Math.max(top, 0)}px`;
}

export function hideTip() {
  part("tip", HTMLElement).hidden = true;
}

/**
 * Act on the keys that have an action, and leave those with a modifier to the browser.
 * @param {KeyboardEvent} event
 * @param {Record<string, () => unknown>} actions
 */
export function takeKey(event, actions) {
  if (event.ctrlKey || event.altKey || event.metaKey || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  actions[event.key]();
}
