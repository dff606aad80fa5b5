// Where carriers leave blobs for the viewers on the page, which are separate modules.

export const SHELF_EVENT = "cpviz-shelf";
export const shelf = (globalThis.cpvizShelf ??= new Map());

export function findBlob(key) {
  return [...shelf.values()].find((blob) => blob.key === key)?.bytes;
}
