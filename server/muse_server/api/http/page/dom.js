// Builds elements. A child that is a string is always a text node, so an ad's text stays text.

export const byId = (id) => document.getElementById(id);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
  return element;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// It ignores the second half of a double click, which would land on whatever took its place.
export const button = (text, act, attributes = {}) =>
  html("button", { type: "button", click: (event) => event.detail > 1 || act(), ...attributes }, text);
