// Usage: node tables.mjs CHROMIUM PAGE
// Prints, as JSON, each function's own percentage of each event, as the page's table has it.
import { pathToFileURL } from "node:url";

import { launch, readTable } from "./chromium.mjs";

const browser = await launch(process.argv[2]);
const page = await browser.newPage();
const tables = {};

await page.goto(pathToFileURL(process.argv[3]).href);
for (const event of await page.locator("#event option").allTextContents()) {
  await page.selectOption("#event", event);
  await readTable(page);
  while (await page.isVisible("#more")) await page.click("#more");
  tables[event] = {};
  for (const [self, , , , name] of await readTable(page))
    tables[event][name] = (tables[event][name] ?? 0) + parseFloat(self);
}
console.log(JSON.stringify(tables));
await browser.close();
