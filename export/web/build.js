// Builds the page and the bundled module as a static site: `node build.js [FOLDER]`.
import { execFileSync } from "node:child_process";
import { cp } from "node:fs/promises";
import { basename } from "node:path";
import * as esbuild from "esbuild";

const outdir = process.argv[2] ?? "dist";

// The page's samples are the tests' toy models, with the answers that Python gave.
const SAMPLES = [
  "v2/seq2seq.float.tflite",
  "v2/seq2seq.json",
  "v2/forecast.float.tflite",
  "v2/forecast.json",
  "v1/forecast.csv",
  "v2/speech_ctc.float.tflite",
  "v2/speech_ctc.json",
  "v1/high-middle-low.wav",
];
for (const path of SAMPLES) {
  await cp(`../../tests/stored/${path}`, `${outdir}/samples/${basename(path)}`);
}
await cp("../../kseq/tasks/forecast/weights/general.tflite", `${outdir}/samples/general.tflite`);
await cp("README.md", `${outdir}/manual.txt`);
execFileSync(process.execPath, ["copy-runtime.js", `${outdir}/litert`]);

const shared = { bundle: true, minify: true, sourcemap: true, target: "es2023", outdir };
await esbuild.build({ ...shared, entryPoints: { kseq: "src/index.ts" }, format: "esm" });

// These are classic scripts, since LiteRT.js starts in a worker with `importScripts`.
await esbuild.build({
  ...shared,
  entryPoints: ["index.html", "style.css", "main.ts", "worker.ts", "worklet.js"].map(
    (name) => `page/${name}`,
  ),
  loader: { ".html": "copy" },
});
