/** Any recording that the browser plays, as mono at `rate`. Workers lack Web Audio. */
export async function decodeAudio(content: ArrayBuffer, rate: number): Promise<Float32Array> {
  const sound = await new OfflineAudioContext(1, 1, rate)
    .decodeAudioData(content)
    .catch((cause) => {
      throw new Error("This recording is damaged, or in a format that this browser lacks.", {
        cause,
      });
    });
  const mono = new Float32Array(sound.length);
  for (let channel = 0; channel < sound.numberOfChannels; channel++) {
    const samples = sound.getChannelData(channel);
    for (let at = 0; at < mono.length; at++) mono[at] += samples[at] / sound.numberOfChannels;
  }
  return mono;
}
