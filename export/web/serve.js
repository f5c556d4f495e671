// Serves a built site on 127.0.0.1:$PORT, with the headers that threads need:
// `node serve.js [FOLDER]`.
import { createServer } from "node:http";
import sirv from "sirv";

const ISOLATION = new Map([
  ["Cross-Origin-Opener-Policy", "same-origin"],
  ["Cross-Origin-Embedder-Policy", "require-corp"],
]);

const serve = sirv(process.argv[2] ?? "dist", { dev: true, etag: true });
const server = createServer((request, response) => serve(request, response.setHeaders(ISOLATION)));
server.listen(Number(process.env.PORT ?? 8000), "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${server.address().port}/`),
);
