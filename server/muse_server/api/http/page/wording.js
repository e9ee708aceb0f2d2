// The API's values, in English.

const DAY_MS = 86_400_000;

export const number = (value, digits = 0) =>
  Number(value).toLocaleString("en", { maximumFractionDigits: digits });

export const km = (value) => `${number(value, value < 10 ? 1 : 0)} km`;

export const pay = (wage) => `${wage.toFixed(2)} an hour`;

export const counted = (count, one, many = `${one}s`) =>
  `${number(count)} ${count === 1 ? one : many}`;

export const sentence = (text) => text.replace(/^./, (c) => c.toUpperCase()).replace(/\.?$/, ".");

// `maxDistanceKm` and `max_distance_km` are both "max distance km".
export const spaced = (name) => name.replace(/_|(?=[A-Z])/g, " ").toLowerCase();

export function age(opens) {
  const days = Math.floor((Date.now() - new Date(`${opens}T00:00`)) / DAY_MS);
  return days < 0 ? `opens ${opens}` : days ? `${counted(days, "day")} old` : "new today";
}

export function region(name) {
  return { _anywhere: "remote and placeless ads", _default: "ads with no region" }[name] ?? name;
}

// Each is [whether it is met, a sentence]. What is unknown is left out.
export function* inWords({ distance, wage, contract, skills, licences }) {
  const isKnown = (criterion) => ["MET", "MISSED"].includes(criterion?.verdict);
  const either = ({ verdict }, met, missed) => [verdict === "MET", verdict === "MET" ? met : missed];
  if (distance?.remote) {
    yield [true, "The job can be done from anywhere."];
  } else if (isKnown(distance)) {
    const limit = `the ${km(distance.maxKm)} that they would travel.`;
    yield either(distance, `It is within ${limit}`, `It is beyond ${limit}`);
  }
  if (isKnown(wage)) {
    const asked = `the ${pay(wage.wanted)} that they ask.`;
    yield either(wage, `It pays at least ${asked}`, `It pays less than ${asked}`);
  }
  if (isKnown(contract)) {
    const wanted = contract.wanted.join(" or ");
    yield either(contract, "It has a contract that they want.", `They want ${wanted}.`);
  }
  for (const [name, items = {}] of Object.entries({ skills, licences })) {
    const which = items.adInferred ? `the ${name} found in its text` : `its ${name}`;
    const has = items.seekerInferred ? "their CV shows" : "they have";
    if (items.inCommon) yield [true, `Of ${which}, ${has} ${items.inCommon.join(", ")}.`];
    if (items.lacking) yield [false, `Of ${which}, they lack ${items.lacking.join(", ")}.`];
  }
}

// What a query alone can say for an ad, since it has no seeker's criteria.
export function* queryInWords({ occupation, place, radiusKm, words = "" }, ad, away) {
  const plain = (text = "") => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const typed = words.split(" ").filter((word) => word.length > 2);
  const inTitle = typed.filter((word) => plain(ad.title).includes(plain(word)));
  if (occupation && ad.occupation === occupation.code) {
    yield [true, `It is coded as ${occupation.label}.`];
  } else if (inTitle.length) {
    yield [true, `Its title has “${inTitle.join("” and “")}”.`];
  }
  if (place && away <= radiusKm) yield [true, `It is within ${km(radiusKm)} of ${place.name}.`];
}

// What an answer lacks.
export function* gaps(answer) {
  const listed = (names) => names.map(region).join(", ");
  if (answer.unavailableRegions) {
    yield `This answer is partial. Nothing came from ${listed(answer.unavailableRegions)}.`;
  }
  if (answer.staleRegions) yield `These may be out of date: ${listed(answer.staleRegions)}.`;
  if (answer.adFieldsUnavailable) yield "The catalogue did not answer, so the ads have only ids.";
  else if (answer.reasonsUnavailable) yield "The reasons are unavailable just now.";
}
