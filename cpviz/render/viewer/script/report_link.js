// A report's link: #VIEW?alpha=0.05&layers=boxes, with what differs from the view's usual state.

import { content } from "./report_assets.js";

function linkTexts({ alpha, layers, opacities, wipe }) {
  const opacity = opacities.map((pair) => pair.join(":")).toSorted();
  return { alpha, layers: layers.toSorted().join() || "none", opacity: opacity.join(), wipe };
}

export function writeLink(name, state, usual) {
  const usualTexts = linkTexts(usual);
  const changed = Object.entries(linkTexts(state)).filter(([at, text]) => text !== usualTexts[at]);
  const query = changed.map((pair) => pair.join("=")).join("&");
  history.replaceState(null, "", `#${name}${query && `?${query}`}`);
}

/** What cannot be read stays as usual. */
export function linkedState(query, usual) {
  const { alpha, layers, opacity, wipe } = Object.fromEntries(new URLSearchParams(query));
  const isLayer = (name) => Object.hasOwn(content.design.opacities, name);
  const isShare = (text) => Boolean(text) && text >= 0 && text <= 1;
  const nearer = (a, b) => (Math.abs(b - alpha) < Math.abs(a - alpha) ? b : a);
  const named = layers?.split(",") ?? [];
  const pairs = opacity?.split(",").map((pair) => pair.split(":"));
  const readable = pairs?.filter(([name, share]) => isLayer(name) && isShare(share));
  return {
    alpha: isShare(alpha) ? content.design.alphas.reduce(nearer) : usual.alpha,
    layers: layers === "none" || named.some(isLayer) ? named.filter(isLayer) : usual.layers,
    opacities: readable?.map(([name, share]) => [name, Number(share)]) ?? usual.opacities,
    wipe: isShare(wipe) ? Number(wipe) : usual.wipe,
  };
}
