// Reading what blob.py packs.

const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float16: Uint16Array,
  float32: Float32Array,
};

export function unpack(bytes) {
  // The copy starts at offset 0, which typed arrays need for their alignment.
  const { buffer } = new Uint8Array(bytes);
  const length = new DataView(buffer).getUint32(0, true);
  const header = new TextDecoder().decode(new Uint8Array(buffer, 4, length));
  return JSON.parse(header, (_, value) =>
    value?.array ? new ARRAYS[value.array](buffer, 4 + length + value.offset, value.length) : value,
  );
}

export function decodePicture(jpeg) {
  return createImageBitmap(new Blob([jpeg], { type: "image/jpeg" }));
}
