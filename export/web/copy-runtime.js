#!/usr/bin/env node
// Copies LiteRT's WebAssembly into a folder that a site serves.
import { cp } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";

const [folder, ...others] = process.argv.slice(2);
if (!folder || folder.startsWith("-") || others.length) {
  console.error("Name one folder that your site serves, as in: kseq-copy-runtime public/litert");
  process.exit(2);
}
const litert = createRequire(import.meta.url).resolve("@litertjs/core/package.json");
await cp(join(litert, "../wasm"), folder, { recursive: true });
