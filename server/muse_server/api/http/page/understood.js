// What was read from a query, as parts that can each be removed.

import { button, html } from "./dom.js";
import { km, spaced } from "./wording.js";

const RADIUS = "max_distance_km";
const LABELS = { [RADIUS]: "radius", min_wage: "pay", full_time: "hours", contracts: "contract" };

// The same letters may stand inside another word, or in quotes, where they are not this part.
function without(query, text) {
  const literal = text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const whole = `(?<![\\p{L}\\p{N}])${literal}(?![\\p{L}\\p{N}])`;
  const found = [...query.matchAll(new RegExp(`["«“„][^"»”“]*["»”“]|(${whole})`, "gu"))];
  const start = found.findLast((each) => each[1])?.index ?? query.lastIndexOf(text);
  const rest = start < 0 ? query : `${query.slice(0, start)} ${query.slice(start + text.length)}`;
  return rest.replace(/\s+/g, " ").trim();
}

// `search` is given the query that is left.
export function chips({ query, filter }, understood, search) {
  const { words, occupation, place, radiusKm } = understood;
  const position = ({ text }) => query.lastIndexOf(text);
  const parts = (understood.parts ?? []).toSorted((one, other) => position(one) - position(other));
  const chip = (label, text, left) =>
    button([html("small", {}, label), text], () => search(left), {
      class: "chip",
      "aria-label": `Remove ${label} ${text}`,
    });
  const byField = Map.groupBy(parts, ({ field }) => field);
  const overridden = Object.keys(filter).map(spaced);
  const wording = (field, typed) => {
    if (field === "place" && place) {
      return radiusKm && !byField.has(RADIUS) ? `${place.name}, ${km(radiusKm)}` : place.name;
    }
    if (overridden.includes(spaced(field))) return `${typed} (your filter wins)`;
    return field === RADIUS && radiusKm === undefined ? `${typed} (it needs a place)` : typed;
  };
  const job = occupation ? `${words} → ${occupation.label}` : words;
  return [
    words && chip(occupation ? "job" : "words", job, parts.map(({ text }) => text).join(" ")),
    ...[...byField].map(([field, own]) => {
      const texts = own.map(({ text }) => text);
      const label = LABELS[field] ?? spaced(field);
      return chip(label, wording(field, texts.join(", ")), texts.reduce(without, query));
    }),
  ];
}
