// Builds the module and the page into dist/. With --serve, serves them on localhost:$PORT.
import { cp } from "node:fs/promises";
import * as esbuild from "esbuild";

await cp("node_modules/@litertjs/core/wasm", "dist/litert", {
  recursive: true,
  filter: (path) => !/jspi|threaded/.test(path),
});

const shared = { bundle: true, minify: true, sourcemap: true, target: "es2023", outdir: "dist" };
await esbuild.build({ ...shared, entryPoints: { kseq: "src/index.ts" }, format: "esm" });

// Classic scripts, since LiteRT.js starts in a worker with `importScripts`.
const page = await esbuild.context({
  ...shared,
  entryPoints: ["index.html", "style.css", "main.ts", "worker.ts", "worklet.js"].map(
    (name) => `page/${name}`,
  ),
  loader: { ".html": "copy" },
});
await page.rebuild();

if (process.argv.includes("--serve")) {
  const wanted = Number(process.env.PORT ?? 8000);
  const { port } = await page.serve({ servedir: "dist", host: "127.0.0.1", port: wanted });
  console.log(`http://127.0.0.1:${port}/`);
} else {
  await page.dispose();
}
