// Searching, and acting on a match. Only Apply and Dismiss record anything.

import { askForToken, call, onNewToken } from "./api.js";
import { showCluster, watchCluster } from "./cluster.js";
import { byId, fill } from "./dom.js";
import { controls, markSetSections, readRankings, readRequest } from "./form.js";
import { List } from "./list.js";
import { isPlaced } from "./plot.js";
import { offerSeekers, readSeeker, showSeeker } from "./seeker.js";
import { chips } from "./understood.js";

const EVENTS = { Apply: ["APPLIED", "an application to"], Dismiss: ["DISMISSED", "a dismissal of"] };
const lists = [new List(), new List()];
let turn = 0;
let likeThis; // The match whose similar ads are shown, if any.

async function search({ news = "", size } = {}) {
  const own = ++turn;
  const request = readRequest();
  markSetSections();
  byId("news").textContent = news;
  likeThis = undefined;
  for (const list of lists) list.hold();
  await new Promise((resume) => setTimeout(resume)); // Enter in a field both changes and submits.
  if (own !== turn) return;
  const stored = request.seekerId && (await readSeeker(request.seekerId));
  if (own !== turn) return;
  showSeeker(stored);
  const seeker = stored || request.seeker;
  const views = readRankings().map(({ title, fields }) => ({
    title,
    method: "RecommendationService/Recommend",
    request: { ...request, ...fields, includeReasons: true },
    centre: isPlaced(seeker) ? { ...seeker, name: "the seeker" } : undefined,
    actions: (list) => actionsFor(list, request.seekerId),
    widen: (km) => searchWith("filter.maxDistanceKm", km),
  }));
  await show(views, size);
}

function searchWith(name, value) {
  controls[name].value = value;
  controls.query.focus();
  search();
}

async function showSimilar({ adId, ad }) {
  ++turn;
  likeThis = { adId, ad };
  byId("news").textContent = "";
  const back = () => search().then(() => lists[0].focus(1));
  await show([{
    title: `Ads like ${ad.title ?? adId}`,
    method: "RecommendationService/RecommendSimilar",
    request: { adId, filter: readRequest().filter },
    centre: isPlaced(ad) ? { ...ad, name: "that ad" } : undefined,
    actions: () => ({ Similar: showSimilar }),
    back,
  }]);
  lists[0].focus();
}

async function show(views, size) {
  const shown = lists.slice(0, views.length);
  const onChange = (list, understood) => {
    shown.forEach((each, index) => each.compareWith(shown[1 - index]));
    if (list !== lists[0]) return;
    const again = (query) => searchWith("query", query);
    fill(byId("understood"), understood && chips(list.view.request, understood, again));
  };
  fill(byId("lists"), shown.map((list) => list.element));
  await Promise.all(views.map((view, index) => shown[index].show({ ...view, onChange }, size)));
}

function actionsFor(list, seekerId) {
  const actions = {};
  for (const [text, [kind, noun]] of seekerId ? Object.entries(EVENTS) : []) {
    actions[text] = async ({ adId, ad, requestId }, position) => {
      if (list.isBusy) return;
      if (seekerId !== readRequest().seekerId) return search(); // Another id has been typed since.
      list.hold();
      const events = [{ seekerId, adId, kind, requestId, position }];
      try {
        await call("CatalogueService/RecordEvents", { events });
      } catch (failure) {
        list.element.ariaBusy = "false";
        byId("news").textContent = `That was not confirmed: ${failure.message}.`;
        if (failure.needsToken) askForToken(failure);
        else byId("news").scrollIntoView({ block: "nearest" });
        return;
      }
      const news = `Recorded ${noun} “${ad.title ?? adId}” for ${seekerId}.`;
      await search({ news, size: list.matches.length });
      list.focus(position);
    };
  }
  return { ...actions, Similar: showSimilar };
}

function start() {
  search();
  offerSeekers();
  showCluster();
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!(likeThis && document.activeElement.name?.startsWith("filter."))) search();
});
const aside = document.querySelector("aside");
aside.addEventListener("change", ({ target }) => {
  // A field that is left for a button of the list must not redraw the list under the pointer.
  if (document.querySelector("#lists button:hover") && !target.matches(":focus")) return;
  if (likeThis && target.name.startsWith("filter.")) showSimilar(likeThis);
  else byId("search").requestSubmit();
  markSetSections();
});
aside.addEventListener("invalid", ({ target }) => (target.closest("details").open = true), true);
const isWide = matchMedia("(min-width: 46.01rem)").matches;
byId("seeker").open = byId("ranking").open = isWide;
onNewToken(start);
watchCluster();
start();
