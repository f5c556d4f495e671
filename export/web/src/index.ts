export { decodeAudio } from "./audio";
export { ModelFile, StatusError } from "./file";
export { forecast, type Forecast, type Prediction, type Reading } from "./forecast";
export { readManifest, type Manifest } from "./manifest";
export { listen, transcribe, type Listener, type Utterance } from "./speech";
export { readCsv, type Row } from "./table";
export { classify, generate, reply, tag, type Generated, type Scored } from "./text";
