// Opening what payload.py sends of a scene. Its large extras are fetched only when needed.

import { decodePicture, inflate, obtain, unpack } from "./blob.js";

const RETRY_MILLISECONDS = 1000;

/** By fill, the extra that it is painted from. */
export const FILL_EXTRAS = { entropy: "entropy", "set-size": "grid" };

export async function openScene({ blob }) {
  const content = unpack(await inflate(blob));
  return { ...content, picture: await decodePicture(content.picture), requests: new Map() };
}

export function lacks(scene, extra) {
  return extra in scene.extras && !scene.pixels[extra];
}

/** Add an extra to `scene.pixels`. Resolves to whether that worked. */
export function fetchExtra({ extras, pixels, requests }, extra) {
  const request = async () => {
    Object.assign(pixels, await obtain(extras[extra]));
    if (!pixels[extra]) setTimeout(() => requests.delete(extra), RETRY_MILLISECONDS);
    return Boolean(pixels[extra]);
  };
  if (!requests.has(extra)) requests.set(extra, request());
  return requests.get(extra);
}
