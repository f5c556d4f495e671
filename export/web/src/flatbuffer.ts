// Reads the parts of a .tflite file that LiteRT.js does not show.

// The ids of fields in LiteRT's schema.
const MODEL = { buffers: 4, metadata: 6 };
const METADATA = { name: 0, buffer: 1 };
const BUFFER = { data: 0 };

/** Returns the content of a metadata entry. An offset out of the file throws a RangeError. */
export function metadata(bytes: Uint8Array, name: string): Uint8Array | undefined {
  const model = new Table(bytes, 0);
  for (const entry of model.tables(MODEL.metadata)) {
    if (entry.text(METADATA.name) !== name) continue;
    return model.tables(MODEL.buffers)[entry.number(METADATA.buffer)].bytes(BUFFER.data);
  }
}

class Table {
  private readonly view: DataView;
  private readonly start: number;

  /** @param reference Where the offset that leads to the table lies. */
  constructor(
    private readonly file: Uint8Array,
    reference: number,
  ) {
    this.view = new DataView(file.buffer, file.byteOffset, file.byteLength);
    this.start = reference + this.uint(reference);
  }

  number(id: number): number {
    return this.field(id) && this.uint(this.field(id));
  }

  bytes(id: number): Uint8Array {
    const { start, length } = this.vector(id, 1);
    return this.file.subarray(start, start + length);
  }

  text(id: number): string {
    return new TextDecoder().decode(this.bytes(id));
  }

  tables(id: number): Table[] {
    const { start, length } = this.vector(id, 4);
    return Array.from({ length }, (_, index) => new Table(this.file, start + 4 * index));
  }

  private vector(id: number, itemSize: number): { start: number; length: number } {
    if (!this.field(id)) return { start: 0, length: 0 };
    const start = this.field(id) + this.number(id) + 4;
    const length = this.uint(start - 4);
    if (start + length * itemSize > this.file.length) throw new RangeError("The file ends early.");
    return { start, length };
  }

  /** Returns where a field lies, or 0 if it is absent. */
  private field(id: number): number {
    const [vtable, slot] = [this.start - this.view.getInt32(this.start, true), 4 + 2 * id];
    const isListed = slot < this.view.getUint16(vtable, true);
    const offset = isListed ? this.view.getUint16(vtable + slot, true) : 0;
    return offset && this.start + offset;
  }

  private uint(at: number): number {
    return this.view.getUint32(at, true);
  }
}
