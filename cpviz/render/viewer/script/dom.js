// Building elements. Strings always become text nodes, so no name or prompt can turn into markup.

const SVG = "http://www.w3.org/2000/svg";

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export function element(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS(SVG, tag), attributes, children);
}

const ICONS = {
  back: "M10 3 5 8l5 5",
  forward: "m6 3 5 5-5 5",
  plus: "M3 8h10M8 3v10",
  minus: "M3 8h10",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  save: "M8 2v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  play: "M5 3v10l8-5z",
  pause: "M5.5 3v10M10.5 3v10",
  sliders: "M2 5h12M2 11h12M10.5 2.8v4.4M5.5 8.8v4.4",
  wipe: "M5.5 5l-3 3 3 3M10.5 5l3 3-3 3",
};

export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true };
  return shape("svg", attributes, shape("path", { d: ICONS[name] }));
}

export function iconButton(name, label, click) {
  const attributes = { class: "tool", type: "button", title: label, "aria-label": label, click };
  return element("button", attributes, icon(name));
}

/** Once a drag on it ends, the arrow keys and Space go back to the frames. */
export function yieldingKeys(control) {
  control.addEventListener("pointerup", () => setTimeout(() => control.blur()));
  return control;
}

export function rangeInput(attributes) {
  return yieldingKeys(element("input", { type: "range", min: 0, ...attributes }));
}

export function swatch(colour) {
  const node = element("span", { class: "swatch" });
  node.style.background = colour;
  return node;
}

/** Each colour among `roles` becomes a custom property, such as --accent. */
export function setColours(node, roles) {
  for (const [role, colour] of Object.entries(roles)) {
    if (typeof colour === "string") node.style.setProperty(`--${role}`, colour);
  }
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setSlider(slider, value) {
  slider.value = value;
  slider.style.setProperty(
    "--filled",
    `${(100 * (value - slider.min)) / (slider.max - slider.min)}%`,
  );
}

export function clamp(value, lowest, highest) {
  return Math.min(Math.max(value, lowest), highest);
}
