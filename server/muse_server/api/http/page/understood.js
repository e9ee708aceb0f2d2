// What was read from a query, as parts that can each be removed.

import { button, html } from "./dom.js";
import { km, spaced } from "./wording.js";

const LABELS = {
  max_distance_km: "radius", min_wage: "pay", full_time: "hours", contracts: "contract",
};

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
export function chips(query, understood, search) {
  const { words, occupation, place, radiusKm } = understood;
  const position = ({ text }) => query.lastIndexOf(text);
  const parts = (understood.parts ?? []).toSorted((one, other) => position(one) - position(other));
  const chip = (label, text, left) =>
    button([html("small", {}, label), text], () => search(left), {
      class: "chip",
      "aria-label": `Remove ${label} ${text}`,
    });
  const hasRadius = parts.some(({ field }) => field === "max_distance_km");
  const where = place && (radiusKm && !hasRadius ? `${place.name}, ${km(radiusKm)}` : place.name);
  const job = occupation ? `${words} → ${occupation.label}` : words;
  return [
    words && chip(occupation ? "job" : "words", job, parts.map(({ text }) => text).join(" ")),
    ...parts.map(({ field, text }) =>
      chip(LABELS[field] ?? spaced(field), (field === "place" && where) || text, without(query, text)),
    ),
  ];
}
