// Starts the system's Chromium, with the packages that scripts/test installs into build/node.
import { createRequire } from "node:module";

const require = createRequire(new URL("../../build/node/", import.meta.url));

/** @param {string} executablePath */
export function launch(executablePath) {
  return require("playwright-core").chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
      "--disable-component-update", "--disable-sync"],
  });
}

/** The texts of the cells in one of the page's tables, once it is up to date. */
export async function readTable(page, id = "rows") {
  await page.waitForFunction(() => document.getElementById("tables").ariaBusy === "false");
  return page.evaluate((table) => [...document.getElementById(table).rows]
    .map((row) => [...row.cells].map((cell) => cell.textContent)), id);
}
