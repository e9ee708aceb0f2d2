// One match, as a card.

import { button, html } from "./dom.js";
import { course, isPlaced } from "./plot.js";
import { age, counted, inWords, km, number, pay, queryInWords } from "./wording.js";

// `actions` maps a button's text to what it does with the match and its rank.
export function card(match, rank, { understood, centre, actions }) {
  const { ad, reasons = {} } = match;
  const title = ad.title ?? match.adId;
  const away =
    reasons.distance?.km ?? (centre && isPlaced(ad) ? course(centre, ad).km : undefined);
  const facts = [
    ad.employer,
    ad.place ?? ad.region?.replace(/^\d/, "region $&"),
    ad.remote ? "remote" : away !== undefined && km(away),
    ad.contract,
    ad.hours !== undefined && `${number(ad.hours, 1)} hours`,
    ad.wage !== undefined && pay(ad.wage),
    ad.opens && age(ad.opens),
    match.copies && counted(match.copies, "copy", "copies"),
  ];
  const why = [...(understood ? queryInWords(understood, ad, away) : []), ...inWords(reasons)];
  const facets = Object.entries(reasons.facetScores ?? {}).sort();
  const shares = facets.map(([facet, score]) => `${facet} ${number(score, 2)}`).join(", ");
  return html(
    "li", { class: "match", "data-ad": match.adId, tabindex: -1 },
    html("span", { class: "rank" }, String(rank)),
    html("h3", { dir: "auto" }, title),
    html("p", { class: "facts" }, facts.filter(Boolean).map((fact) => html("bdi", {}, fact))),
    html(
      "ul", { class: "reasons" },
      why.map(([isMet, text]) => html("li", { class: isMet ? "met" : "missed" }, text)),
    ),
    html(
      "details", { class: "extra" },
      html("summary", {}, ad.text ? "Text and score" : "Score"),
      ad.text && html("p", { dir: "auto" }, ad.text),
      html(
        "p", {},
        `Ad ${match.adId} scores ${number(match.score ?? 0, 2)}.`,
        shares && ` The first tier's score is the sum of ${shares}.`,
      ),
    ),
    html(
      "div", { class: "actions" },
      Object.entries(actions).map(([text, act]) =>
        button(text, () => act(match, rank), { "aria-label": `${text}: ${title}` }),
      ),
      html("span", { class: "elsewhere" }),
    ),
  );
}
