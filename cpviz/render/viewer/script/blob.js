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

/** `bytes` is an ArrayBuffer, or a part of one. */
export function unpack(bytes) {
  // A part is copied, so that it starts at offset 0, which typed arrays need for alignment.
  const { buffer } = new Uint8Array(bytes);
  const length = new DataView(buffer).getUint32(0, true);
  const header = new TextDecoder().decode(new Uint8Array(buffer, 4, length));
  return JSON.parse(header, (_, value) =>
    value?.array ? new ARRAYS[value.array](buffer, 4 + length + value.offset, value.length) : value,
  );
}

export async function inflate(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

/** Unpack bytes, or what an address or a function gives. Gives nothing if that is gone. */
export async function obtain(source) {
  if (typeof source === "function") return source().then(unpack, () => undefined);
  if (typeof source !== "string") return unpack(source);
  // Streamlit would compress a whole file first, which takes longer than sending it.
  const response = await fetch(source, { headers: { Range: "bytes=0-" } }).catch(() => null);
  return response?.ok ? unpack(await response.arrayBuffer()) : undefined;
}

export function decodePicture(jpeg) {
  return createImageBitmap(new Blob([jpeg], { type: "image/jpeg" }));
}
