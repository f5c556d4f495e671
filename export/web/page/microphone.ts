import { concatenate } from "../src/sound";

const POLL_MILLISECONDS = 100;
// Filters made for calls distort what a recogniser listens for.
const AS_RECORDED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

/** Mono sound at `rate`. Each piece is all since the last, so a slow reader loses nothing. */
export async function* microphone(rate: number, stopped: AbortSignal): AsyncIterable<Float32Array> {
  const stream = await navigator.mediaDevices
    .getUserMedia({ audio: AS_RECORDED })
    .catch((cause) => {
      throw new Error(`The microphone cannot be used: ${cause.message}`, { cause });
    });
  const [track] = stream.getAudioTracks();
  const context = new AudioContext({ sampleRate: rate });
  const waiting: Float32Array[] = [];
  const release = () => {
    track.stop();
    if (context.state !== "closed") context.close();
  };
  stopped.addEventListener("abort", release); // At once, though the reader may be busy or gone.
  try {
    await context.audioWorklet.addModule("worklet.js");
    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 } as const;
    const tap = new AudioWorkletNode(context, "tap", mono);
    tap.port.onmessage = ({ data }) => waiting.push(data);
    context.createMediaStreamSource(stream).connect(tap);
    while (waiting.length || (!stopped.aborted && track.readyState === "live")) {
      if (waiting.length) yield concatenate(...waiting.splice(0));
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    }
  } finally {
    release();
  }
}
