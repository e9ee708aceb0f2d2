// A stored seeker's profile. It takes the `seekers` scope, and recommending does without it.

import { call } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { spaced } from "./wording.js";

const LONGEST = 300;

export async function offerSeekers() {
  const listing = call("CatalogueService/ListSeekers", { pageSize: 20 });
  const { seekers = [] } = await listing.catch(() => ({}));
  const options = seekers.map(({ seeker }) => new Option(seeker.title ?? "", seeker.seekerId));
  fill(byId("seeker-ids"), options);
}

// The profile, or why it cannot be shown.
export async function readSeeker(seekerId) {
  try {
    return (await call("CatalogueService/GetSeeker", { seekerId })).seeker;
  } catch (failure) {
    return { profile: `It cannot be shown: ${failure.message}.` };
  }
}

export function showSeeker(stored) {
  byId("typed").hidden = Boolean(stored);
  byId("stored").hidden = !stored;
  const { seekerId, latitude, longitude, ...fields } = stored ?? {};
  if (latitude !== undefined) fields.place ??= `${latitude.toFixed(2)}, ${longitude.toFixed(2)}`;
  const rows = Object.entries(fields).flatMap(([name, value]) => {
    const text = [value].flat().join(", ");
    const short = text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text;
    return [html("dt", {}, spaced(name)), html("dd", { dir: "auto" }, short)];
  });
  fill(byId("stored"), rows);
}
