// From the form to a request. A control's name is the path of its field.

import { byId } from "./dom.js";

const RANKERS = ["muse2", "muse2-application", "muse2-hire", "muse1", "muse0", "preferences"];
const ORDERS = { DATE: "Newest first", DISTANCE: "Nearest first" };
const COORDINATES = /^(-?\d+(?:\.\d+)?)\s*,\s*(-?\d+(?:\.\d+)?)$/;

export const controls = byId("search").elements;

for (const select of [controls.first, controls.second]) {
  select.append(...RANKERS.map((name) => new Option(name)));
  select.append(...Object.entries(ORDERS).map(([order, label]) => new Option(label, order)));
}

function valueOf(control) {
  const text = control.value.trim();
  if (control.type === "checkbox") return control.checked || undefined;
  if (!text) return undefined;
  if (control.type === "number") return control.valueAsNumber;
  if ("boolean" in control.dataset) return text === "true";
  if ("list" in control.dataset) return text.split(",").map((item) => item.trim()).filter(Boolean);
  return text;
}

function fieldsOf(message) {
  const own = [...controls].filter((control) => control.name.startsWith(`${message}.`));
  const fields = own.map((control) => [control.name.split(".")[1], valueOf(control)]);
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

function typedSeeker() {
  const { place, ...seeker } = fieldsOf("seeker");
  const point = COORDINATES.exec(place ?? "");
  if (point) return { ...seeker, latitude: Number(point[1]), longitude: Number(point[2]) };
  return place ? { ...seeker, place } : seeker;
}

export function readRequest() {
  const request = { query: valueOf(controls.query), filter: fieldsOf("filter") };
  const seekerId = valueOf(controls.seekerId);
  const seeker = typedSeeker();
  if (seekerId) return { ...request, seekerId };
  return request.query && !Object.keys(seeker).length ? request : { ...request, seeker };
}

// One, or two to compare.
export function readRankings() {
  return [controls.first, controls.second]
    .filter((select) => select === controls.first || select.value)
    .map(({ value, selectedOptions }) => ({
      title: value ? selectedOptions[0].text : "Best matches",
      fields: value in ORDERS ? { order: value } : { ranker: value },
    }));
}

// So that a closed section does not hide that it shapes the answer.
export function markSetSections() {
  for (const section of document.querySelectorAll("aside details")) {
    const own = [...section.querySelectorAll("input, select, textarea")];
    section.toggleAttribute("data-set", own.some((control) => valueOf(control) !== undefined));
  }
}
