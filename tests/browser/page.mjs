// Usage: node page.mjs CHROMIUM, among the pages that tests/system/test_page.py has written. That
// has the stacks from which the figures here follow.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { launch, readTable } from "./chromium.mjs";

const MARKUP = "</script><img src=x onerror=alert(1)>";
const ROW_PIXELS = 20;
const STEPS = 4;

const browser = await launch(process.argv[2]);
const viewport = { width: 1000, height: 600 };
const page = await browser.newPage({ viewport, reducedMotion: "reduce" });
const mishaps = [];

page.on("pageerror", (error) => mishaps.push(error.stack));
page.on("console", (message) => mishaps.push(message.text()));
page.on("dialog", (dialog) => mishaps.push(dialog.message()));
page.on("request", (request) => request.isNavigationRequest() || mishaps.push(request.url()));
after(() => browser.close());

/** A test on a page that has just been loaded, which must neither complain nor fetch anything. */
function on(name, title, steps) {
  test(title, async () => {
    await page.goto(`${pathToFileURL(`${name}.html`)}?${encodeURIComponent(title)}=`);
    await steps();
    assert.deepEqual(mishaps.splice(0), []);
  });
}

const text = (id) => page.textContent(`#${id}`);
const samples = async () => parseInt((await text("totals")).replace(",", ""));
const status = async () => `${await text("status-name")} ${await text("status-amount")}`;
const names = async () => (await readTable(page)).map((row) => row[4]);

async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** The middle of a row of the graph, at this fraction of its width. */
async function placeOf(depth, fraction) {
  const { x, y, width } = await page.locator("#flame-canvas").boundingBox();

  return [x + fraction * width, y + (depth + 0.5) * ROW_PIXELS];
}

async function nameAt(depth, fraction) {
  await page.mouse.move(...await placeOf(depth, fraction));
  return (await page.isVisible("#tip")) ? page.textContent("#tip b") : null;
}

function colourAt(depth, fraction) {
  return page.evaluate(([y, across]) => {
    const canvas = document.getElementById("flame-canvas");
    const copy = new OffscreenCanvas(1, 1).getContext("2d");

    copy.drawImage(canvas, -Math.round(across * canvas.width), -y);
    return [...copy.getImageData(0, 0, 1, 1).data];
  }, [depth * ROW_PIXELS + 2, fraction]);
}

async function drag(first, last) {
  const { x, y, width } = await page.locator("#timelines canvas").boundingBox();

  await page.mouse.move(x + ((first + 0.5) / STEPS) * width, y + 30);
  await page.mouse.down();
  await page.mouse.move(x + ((last + 0.5) / STEPS) * width, y + 30);
  await page.mouse.up();
}

on("invented", "a click zooms, and the back button returns", async () => {
  assert.equal(await text("totals"), "1,000 samples · 10 s of CPU · 0.333 cores over 30 s");
  assert.deepEqual([await nameAt(4, 0.58), await nameAt(4, 0.62)], ["sort", "parse"]);
  await page.mouse.click(...await placeOf(4, 0.62));
  assert.match(await status(), /^parse 25.00% · 250 samples/);
  assert.equal(await page.evaluate(() => document.getElementById("flame").scrollTop), 0);
  assert.deepEqual([await nameAt(6, 0.02), await nameAt(6, 0.98)], ["allocate", "allocate"]);
  assert.deepEqual((await names()).sort(), ["allocate", "parse", "query", "serve"]);
  await page.goBack();
  await page.waitForSelector("#unzoom", { state: "hidden" });
  assert.equal(await nameAt(4, 0.58), "sort");
});

on("invented", "a search marks boxes, and counts each stack once", async () => {
  const before = await colourAt(4, 0.7);

  await page.fill("#search", "PARSE");
  assert.equal(await text("found"), "0.00%");
  await page.fill("#search", "parse|alloc");
  assert.equal(await text("found"), "30.00%");
  assert.deepEqual(await names(), ["allocate", "parse"]);
  assert.notDeepEqual(await colourAt(4, 0.7), before);
  assert.deepEqual(await colourAt(4, 0.7), await colourAt(6, 0.7));
  assert.notDeepEqual(await colourAt(4, 0.7), await colourAt(4, 0.3));
  await page.fill("#search", "alert(1");
  assert.equal(await text("found"), "8.00%");
});

on("invented", "dragging chooses a range, and with Shift a baseline", async () => {
  await drag(1, 0);
  assert.equal(await text("totals"), "520 samples · 5.2 s of CPU · 0.260 cores over 20 s");
  assert.equal(await nameAt(4, 0.3), "parse");
  await drag(2, 3);
  assert.equal(await text("totals"), "480 samples · 4.8 s of CPU · 0.480 cores over 10 s");
  await page.keyboard.down("Shift");
  await drag(0, 1);
  await page.keyboard.up("Shift");
  await assertComparison();
  await page.click("#whole-time");
  assert.equal(await samples(), 1000);
  await drag(2, 2);
  assert.deepEqual([await samples(), await names()], [0, []]);
});

/** Of the last slice to the first two. */
async function assertComparison() {
  const changes = async () => (await readTable(page)).slice(0, 2).map((row) => [row[4], row[1]]);
  const [more, gone] = [await colourAt(4, 0.3), await colourAt(4, 0.8)];

  assert.match(await text("totals"), /^480 samples.*against 520 samples/);
  assert.deepEqual([await nameAt(4, 0.3), await nameAt(4, 0.8)], ["sort", "parse"]);
  assert.ok(more[0] > more[2] + 50 && gone[2] > gone[0] + 50, `${more} and ${gone}`);
  assert.deepEqual(await changes(), [["allocate", "−57.69%"], ["sort", "+44.87%"]]);
  await page.selectOption("#compare", "rate");
  assert.deepEqual(await changes(), [["sort", "+0.300 cores"], ["allocate", "−0.150 cores"]]);
}

on("pair", "two profiles compare as two ranges do", assertComparison);

on("invented", "the keyboard reaches the graph, the timeline and the table", async () => {
  await press("g", "ArrowDown", "ArrowRight", "ArrowDown", "Enter");
  assert.match(await status(), /^listen 15.00%/);
  assert.equal(await nameAt(2, 0.1), "listen");
  await press("Backspace");
  assert.match(await status(), /^web /);
  await press("Escape", "i", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowDown");
  assert.match(await status(), /^parse 25.00%/);
  await press("r", "ArrowRight", "ArrowRight");
  assert.equal(await samples(), 170);
  await press("Shift+ArrowRight", "Shift+ArrowRight");
  assert.equal(await samples(), 650);
  await press("b", "ArrowRight");
  assert.match(await text("totals"), /^350 samples.*against 650/);
  await press("Escape", "Escape", "/", "r", "t", "Enter");
  assert.equal(await page.textContent("#relatives h2"), "sort");
  await press("Escape", "ArrowDown");
  assert.equal(await page.textContent("#relatives h2"), "allocate");
});

on("invented", "the table sorts, and has callers and callees", async () => {
  const relatives = async (id) => (await readTable(page, id)).map((row) => `${row[2]} ${row[1]}`);

  assert.deepEqual((await readTable(page)).find((row) => row[4] === "parse").slice(0, 4),
    ["0.00%", "0", "25.00%", "250"]);
  await page.click("#sort-total");
  assert.deepEqual((await names()).slice(2, 4), ["sort", "allocate"]);
  await page.click("#sort-name");
  await page.click("#sort-name");
  assert.deepEqual((await names()).slice(0, 3), ["sort", "serve", "query"]);
  await page.click("#rows td:text-is('allocate')");
  assert.deepEqual(await relatives("callers"), ["parse 250", "listen 50"]);
  await page.click("#callers button");
  assert.deepEqual((await relatives("callees")).sort(), ["allocate 250", "parse 250"]);
});

on("invented", "samples are grouped by unit, container or application", async () => {
  for (const [by, depth, fraction, name] of [["unit", 1, 0.5, "db.service"],
    ["container", 1, 0.9, "0123456789ab"], ["unit,app", 2, 0.9, "web"],
    ["none", 1, 0.5, "serve"]]) {
    await page.selectOption("#by", by);
    assert.equal(await nameAt(depth, fraction), name);
  }
});

on("invented", "the address brings the view back", async () => {
  const view = async () => [await readTable(page), await status(), await text("totals"),
    await page.inputValue("#search"), await page.inputValue("#by"), await colourAt(2, 0.5)];

  await page.selectOption("#by", "unit");
  await page.click("button[value=inverted]");
  await drag(0, 1);
  await page.mouse.click(...await placeOf(2, 0.1));
  await page.click("#sort-name");
  await page.click("#theme");
  await page.fill("#search", "e|&#%");
  await page.waitForURL(/%25/);

  const before = await view();

  assert.match(before[1], /^allocate 48.08%/);
  await page.reload();
  assert.deepEqual(await view(), before);
  await page.goto(`${pathToFileURL("invented.html")}#event=x&by=x&range=x&zoom=x&sort=x`);
  assert.equal(await samples(), 1000);
  for (const by of ["x", "app,,app"]) {
    await page.goto(`${pathToFileURL("invented.html")}?${by}#view=x&show=x&by=${by}`);
    assert.equal(await page.inputValue("#by"), "app");
    assert.deepEqual(await page.locator("[aria-pressed=true]").allTextContents(),
      ["Top down", "Both"]);
  }
});

on("pair", "a narrow window cuts no figure, and leaves room for names", async () => {
  await page.selectOption("#compare", "rate");
  await page.click("#rows td:text-is('sort')");
  for (const width of [400, 700, viewport.width]) {
    await page.setViewportSize({ ...viewport, width });
    await readTable(page);
    assert.deepEqual(await page.locator("th, .number, #status-name").evaluateAll((cells) => cells
      .filter((cell) => cell.scrollWidth > cell.clientWidth).map((cell) => cell.textContent)), []);
    assert.ok((await page.locator("#rows .name").first().boundingBox()).width > 150);
  }
});

on("rare", "a name is no pattern, and a small rate is not zero", async () => {
  await press("g", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight");
  assert.equal(await status(), "operator|| 1.00% · 1 sample · 10 ms of CPU · 0.0005 cores");
  await page.fill("#search", "operator||");
  assert.deepEqual(await names(), ["operator||"]);
});

on("invented", "the theme follows the system's until it is chosen", async () => {
  const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);

  assert.equal(await paper(), "rgb(255, 255, 255)");
  await page.emulateMedia({ colorScheme: "dark" });
  await page.waitForSelector("html.dark");
  assert.notEqual(await paper(), "rgb(255, 255, 255)");
  await press("t");
  assert.equal(await paper(), "rgb(255, 255, 255)");
  await page.emulateMedia({ colorScheme: "light" });
});

on("invented", "a name that is markup stays text", async () => {
  assert.equal(await nameAt(3, 0.9), MARKUP);
  await page.mouse.click(...await placeOf(3, 0.9));
  await page.reload();
  assert.equal(await text("status-name"), MARKUP);
  assert.equal((await names())[0], MARKUP);
  assert.equal(await page.textContent("#relatives h2"), MARKUP);
  assert.equal(await page.locator("img").count(), 0);
});

on("invented", "the policy lets nothing be fetched", async () => {
  const refused = await page.evaluate(() => new Promise((done) => {
    document.onsecuritypolicyviolation = (event) => done(event.effectiveDirective);
    fetch("data:,").then(() => done("nothing"), () => {});
  }));

  assert.equal(refused, "connect-src");
  await page.reload();
  mishaps.length = 0;
});

on("stored", "there are several events, and a line on their quality", async () => {
  assert.match(await text("quality-line"), /^18 samples lost .* 90.00% of the stacks whole · 5 w/);
  assert.match(await text("notes"), /ring was full/);
  await page.selectOption("#event", "page-faults");
  assert.equal(await text("totals"), "4 samples · 26 events · 1.3/s over 20 s");
  assert.match(await text("quality-line"), /^no samples lost/);
});

on("oprofile", "a flat session without times has its functions under their images", async () => {
  assert.equal(await samples(), 40);
  assert.equal(await page.locator("#timelines canvas").count(), 0);
  assert.equal(await nameAt(3, 0.9), "main");
  assert.deepEqual(await names(), ["work", "main"]);
  assert.match(await text("quality-line"), /no call stacks/);
});

writeFileSync("served.html",
  readFileSync("invented.html", "utf8").replace('"isServed":0', '"isServed":1'));

on("served", "a served page leads to other times", async () => {
  const query = () => [...new URL(page.url()).searchParams.values()].slice(1);

  await press("i");
  await drag(0, 1);
  await page.click("#closer a");
  await page.waitForURL(/until=/);
  assert.deepEqual(query(), ["2023-11-14T22:13:20.000+00:00", "2023-11-14T22:13:40.000+00:00"]);
  assert.equal(new URL(page.url()).hash, "#view=inverted");
  await page.fill("#since", "03:12");
  await page.fill("#until", "");
  await press("Enter");
  await page.waitForURL(/since=03/);
  assert.deepEqual(query(), ["03:12"]);
});
