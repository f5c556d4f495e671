export { decodeAudio } from "./audio.js";
export { Conversation } from "./conversation.js";
export { FaultError, StatusError, type Fault } from "./errors.js";
export { ModelFile, type Execution, type OpenOptions } from "./file.js";
export {
  forecast,
  type Forecast,
  type ForecastOptions,
  type Prediction,
  type Reading,
  type Verdict,
} from "./forecast.js";
export { passes } from "./job.js";
export { readManifest, type Choices, type Manifest } from "./manifest.js";
export { listen, transcribe, type Listener, type Utterance, type Word } from "./speech.js";
export { readCsv, type Row } from "./table.js";
export { classify, generate, reply, tag } from "./text.js";
export { Additions, embed } from "./vectors.js";
