// One ranking's pages, and its loading, empty, partial and failed states.

import { askForToken, call } from "./api.js";
import { button, fill, html } from "./dom.js";
import { card } from "./match.js";
import { plot } from "./plot.js";
import { counted, gaps, km } from "./wording.js";

const PAGE_SIZE = 10;
const MOST_WITH_REASONS = 100;

export class List {
  element = html("section", { class: "list" });
  matches = [];
  #answer = {};
  #gaps = new Set();
  #turn = 0;

  // `view` has the title, the method and its request, and what main.js does for the list.
  async show(view, size = PAGE_SIZE) {
    this.view = view;
    await this.#load("", Math.min(Math.max(size, PAGE_SIZE), MOST_WITH_REASONS));
  }

  get isBusy() {
    return this.element.ariaBusy === "true";
  }

  // Until the next `show`, it takes no answer that is on its way, and no action.
  hold() {
    this.#turn++;
    this.element.ariaBusy = "true";
  }

  // Puts the keyboard on the match of that rank, or else on the heading, if drawing has lost it.
  focus(rank = 0) {
    if (document.activeElement !== document.body) return;
    const cards = this.element.querySelectorAll(".match");
    (cards[Math.min(rank, cards.length) - 1] ?? this.element.querySelector("h2")).focus();
  }

  compareWith(other) {
    const ranks = new Map(other?.matches.map((match, index) => [match.adId, index + 1]));
    for (const each of this.element.querySelectorAll(".match")) {
      const rank = ranks.get(each.dataset.ad);
      const note = rank ? `${rank} in the other list` : "Only in this list";
      each.querySelector(".elsewhere").textContent = other?.matches.length ? note : "";
    }
  }

  async #load(pageToken, pageSize) {
    this.hold();
    const turn = this.#turn;
    const { method, request, onChange } = this.view;
    if (!this.matches.length) this.#draw("", html("p", { class: "empty" }, "Searching…"));
    else this.element.querySelector(".count").textContent = "Searching…";
    const started = performance.now();
    let answer = {}, failure;
    try {
      answer = await call(method, { ...request, adMask: "*", pageSize, pageToken });
    } catch (error) {
      failure = error;
    }
    if (turn !== this.#turn || !this.element.isConnected) return; // A later search has the floor.
    if (!pageToken) [this.matches, this.#gaps, this.#answer] = [[], new Set(), {}];
    if (!failure) this.#answer = answer;
    const { requestId, matches = [] } = answer;
    for (const match of matches) {
      // An ad that only names its place takes that place's coordinates.
      this.matches.push({ ...match, requestId, ad: { ...match.place, ...match.ad } });
    }
    for (const gap of gaps(answer)) this.#gaps.add(gap);
    const took = `${Math.round(performance.now() - started)} ms`;
    const count = failure ? "" : `${counted(this.matches.length, "match", "matches")} · ${took}`;
    const retry = () => this.#loadNext(pageToken, pageSize);
    this.#draw(count, this.#results(), failure ? this.#failed(failure, retry) : this.#ending());
    this.element.ariaBusy = "false";
    onChange(this, this.#answer.understood);
  }

  async #loadNext(pageToken, pageSize) {
    if (this.isBusy) return;
    const next = this.matches.length + 1;
    await this.#load(pageToken, pageSize);
    this.focus(next);
  }

  #draw(count, ...content) {
    const { title, back } = this.view;
    const { arm, experiment } = this.#answer;
    fill(
      this.element,
      html(
        "header", {},
        html("h2", { tabindex: -1 }, title),
        html("span", { class: "count", role: "status" }, count, arm && ` · ${experiment}: ${arm}`),
        back && button("Back to the search", back),
      ),
      [...this.#gaps].map((gap) => html("p", { class: "notice", role: "status" }, gap)),
      ...content,
    );
  }

  #results() {
    if (!this.matches.length) return null;
    const { understood, seekerPlace } = this.#answer;
    const centre = understood?.place ?? seekerPlace ?? this.view.centre;
    const context = { understood, centre, actions: this.view.actions(this) };
    const cards = this.matches.map((match, index) => card(match, index + 1, context));
    return html("div", { class: "results" }, html("ol", {}, cards), plot(this.matches, centre));
  }

  #ending() {
    const { nextPageToken, nearestKm } = this.#answer;
    if (!this.matches.length) {
      const widen = () => this.view.widen(Math.ceil(nearestKm));
      return html(
        "p", { class: "empty" },
        "No open ad fits. ",
        nearestKm ? `The nearest is ${km(nearestKm)} away.` : "Try other words, or fewer filters.",
        nearestKm && button(`Search within ${Math.ceil(nearestKm)} km`, widen),
      );
    }
    const more = () => this.#loadNext(nextPageToken, PAGE_SIZE);
    return nextPageToken && button("More matches", more, { class: "more" });
  }

  #failed(failure, retry) {
    if (failure.needsToken) {
      askForToken(failure);
      return html("p", { class: "empty" }, "Matches will show here once you have given a token.");
    }
    const isLasting = ["invalid_argument", "not_found"].includes(failure.code);
    return html(
      "p", { class: "notice error", role: "alert" },
      html("span", {}, `The search failed: ${failure.message}`.replace(/\.?$/, ".")),
      !isLasting && button("Try again", retry),
    );
  }
}
