// scripts/lint installs the packages of package.json into build/node.
import { createRequire } from "node:module";

const require = createRequire(new URL("build/node/", import.meta.url));
const globals = require("globals");

export default [
  require("@eslint/js").configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "max-len": ["error", 100],
      "no-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-syntax": ["error", {
        selector: "Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]",
        message: "Names are other people's text; make elements with dom.js.",
      }],
    },
  },
  { files: ["utils/**"], languageOptions: { globals: globals.browser } },
  // Some of their functions run in the page.
  {
    files: ["tests/**", "*.mjs"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
