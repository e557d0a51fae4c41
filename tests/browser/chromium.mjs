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
