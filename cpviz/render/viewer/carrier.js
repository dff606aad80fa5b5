// An invisible Streamlit component that holds one blob: its key, and then its bytes.

import { SHELF_EVENT, shelf } from "./shelf.js";

const KEY_LENGTH = 16;

export default function ({ data, parentElement }) {
  const key = new TextDecoder().decode(data.subarray(0, KEY_LENGTH));
  shelf.set(parentElement, { key, bytes: data.subarray(KEY_LENGTH) });
  dispatchEvent(new Event(SHELF_EVENT));
  // Streamlit may clean up between two quick updates, while the element is still in use.
  return () => parentElement.isConnected || shelf.delete(parentElement);
}
