// Usage: node speed.mjs CHROMIUM PAGE
// Prints the CPU time of the page's thread for each kind of change, drawing included: up to the
// first frame that shows it, and until the tables have caught up.
import { pathToFileURL } from "node:url";

import { launch } from "./chromium.mjs";

const ROUNDS = 5;

const browser = await launch(process.argv[2]);
const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
const tools = await page.context().newCDPSession(page);

async function milliseconds() {
  const { metrics } = await tools.send("Performance.getMetrics");

  return 1000 * metrics.find(({ name }) => name === "ThreadTime").value;
}

async function measure(name, change, rounds = ROUNDS) {
  const times = [[], []];

  for (let round = 0; round < rounds; round++) {
    const start = await milliseconds();

    await change(round);
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
    times[0].push((await milliseconds()) - start);
    await page.waitForFunction(() => document.getElementById("tables").ariaBusy === "false", null,
      { polling: 100 });
    times[1].push((await milliseconds()) - start);
  }

  const [first, all] = times.map((some) => some.sort((a, b) => a - b)[rounds >> 1].toFixed(0));

  console.log(`  ${name}: ${first} ms, and with the tables ${all} ms`);
}

const go = (fragment) => page.evaluate((text) => new Promise((done) => {
  addEventListener("hashchange", done, { once: true });
  location.hash = text;
}), fragment);

await tools.send("Performance.enable");
await measure("loading", () => page.goto(pathToFileURL(process.argv[3]).href), 1);

const box = await page.locator("#flame").boundingBox();
const edges = await page.evaluate(() =>
  JSON.parse(document.getElementById("data").textContent).sides[0].edges.map(Date.parse));

await page.emulateMedia({ reducedMotion: "reduce" });
await measure("pointing", (round) => page.mouse.move(box.x + 100 * round + 10, box.y + 30));
await measure("zooming", (round) => page.mouse.click(box.x + 10, box.y + 30 - (round % 2) * 20));
await measure("searching", (round) => go(`search=function_${round}`));
await measure("inverting", (round) => go(`view=${round % 2 ? "" : "inverted"}`));
await measure("a range of nearly all", (round) => go(`range=${edges[round + 1]}-${edges.at(-1)}`));
await browser.close();
