// What report_assets.py packs: it lies in the page or, for a site, in a script beside it.

import { inflate } from "./blob.js";
import { element } from "./dom.js";

export const content = JSON.parse(document.getElementById("content").textContent);
const arrivals = new Map();
globalThis.cpvizAsset = (key, base64) => arrivals.set(key, base64);

async function loadAsset(key) {
  const script = element("script", { src: `${content.folder}/cpviz-${key}.js` });
  await new Promise((resolve) => {
    script.onload = script.onerror = resolve;
    document.head.append(script);
  });
  script.remove();
  if (!arrivals.has(key)) throw new Error(`${script.src} cannot be loaded.`);
  return arrivals.get(key);
}

/** Resolves to an ArrayBuffer. */
export async function asset(key) {
  const embedded = document.getElementById(`asset-${key}`)?.textContent;
  const base64 = embedded ?? arrivals.get(key) ?? (await loadAsset(key));
  const response = await fetch(`data:application/octet-stream;base64,${base64}`);
  return inflate(await response.blob());
}

export async function assetText(key) {
  return new TextDecoder().decode(await asset(key));
}

/** Calls `action` once, when the node is about to come into view. */
export function whenNear(node, action) {
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((each) => each.isIntersecting)) return;
      observer.disconnect();
      action();
    },
    { rootMargin: "100px" },
  );
  observer.observe(node);
}

export function styledRoot(id) {
  const root = document.getElementById(id).attachShadow({ mode: "open" });
  root.append(element("style", {}, content.viewerStyle));
  return root;
}
