// Where matches lie, with north up. There is no map, since one would have to come from elsewhere.

import { html, svg } from "./dom.js";
import { counted, km } from "./wording.js";

const EARTH_KM = 6371;
const RADIUS = 88;
const DOT = 7;

export const isPlaced = (point) => point?.latitude !== undefined;

// The great-circle distance in km, and the bearing from north.
export function course(from, to) {
  const { sin, cos } = Math;
  const [a, b, turn] = [from.latitude, to.latitude, to.longitude - from.longitude].map(
    (degrees) => (degrees * Math.PI) / 180,
  );
  const [east, north] = [sin(turn) * cos(b), cos(a) * sin(b) - sin(a) * cos(b) * cos(turn)];
  const arc = Math.atan2(Math.hypot(east, north), sin(a) * sin(b) + cos(a) * cos(b) * cos(turn));
  return { km: EARTH_KM * arc, bearing: Math.atan2(east, north) };
}

// `centre` is where the search is from, if anywhere. A dot has the best rank among those under it.
export function plot(matches, centre) {
  const ranked = matches.map(({ ad }, index) => ({ ad, rank: index + 1 }));
  const placed = ranked.filter(({ ad }) => isPlaced(ad) && !ad.remote);
  if (!placed.length) return null;
  const courses = placed.map(({ ad, rank }) => ({ rank, ...course(centre ?? placed[0].ad, ad) }));
  const reach = Math.max(1, ...courses.map((each) => each.km));
  const dots = [];
  for (const { rank, bearing, km: away } of courses) {
    const length = (RADIUS * away) / reach;
    const [x, y] = [length * Math.sin(bearing), -length * Math.cos(bearing)];
    const near = dots.find((dot) => Math.hypot(dot.x - x, dot.y - y) < 1.5 * DOT);
    if (near) near.ranks.push(rank);
    else dots.push({ x, y, ranks: [rank] });
  }
  const middle = centre?.name ?? `match ${placed[0].rank}`;
  const others = matches.length - placed.length;
  const caption = `The circle is ${km(reach)} around ${middle}. Larger dots hold several matches.`;
  return html(
    "figure", {},
    svg(
      "svg", { viewBox: "-102 -102 204 204", role: "img", "aria-label": "Where the matches lie" },
      svg("circle", { class: "reach", r: RADIUS }),
      centre && svg("path", { class: "centre", d: "M-15 0H15M0-15V15" }),
      dots.reverse().map(({ x, y, ranks }) =>
        svg(
          "g", { class: "dot", transform: `translate(${x} ${y})` },
          svg("title", {}, `Matches ${ranks.join(", ")}`),
          svg("circle", { r: DOT + Math.min(Math.log2(ranks.length) * 2, 6) }),
          svg("text", {}, String(ranks[0])),
        ),
      ),
    ),
    html("figcaption", {}, caption, others && ` It leaves out ${counted(others, "ad")}.`),
  );
}
