// One user's true ratings beside their disguised row, and what they get in return.

import { missing } from "./network.js";
import { api, bar, byId, count, grid, make, notes, onSubmit, rounded, show } from "./page.js";

const LARGEST_Z = 4;
const SHARES = {
  rows: "all that the operator grants",
  pairs: "noised sums and pair counts",
  sums: "noised sums only",
  none: "nothing",
};

let engines = [];
let user = "";
export const currentUser = () => user;

/** Gives a function that shows the first user, unless one is picked already. */
export function setUpUsers(offered, onPick) {
  engines = offered;
  byId("engines").append(
    ...engines.map(({ name, summary }) =>
      make("div", make("h4", name), make("p.muted", summary), Object.assign(make("div"), { id: `by-${name}` })),
    ),
  );
  const [userForm, rateForm] = [byId("user-form"), byId("rate-form")];
  const pick = async (name) => {
    user = name;
    byId("rated").replaceChildren();
    const profile = await refresh();
    if (profile && user === name) onPick(profile.cells.some((cell) => "seen" in cell));
  };
  onSubmit(userForm, (fields) => pick(fields.user.value));
  onSubmit(rateForm, rate);
  suggest(userForm.elements.user, async (prefix) =>
    (await api("users", { prefix })).users.map((name) => new Option(name, name)),
  );
  suggest(rateForm.elements.title, async (text) =>
    (await api("items", { text })).items.map(({ item, title }) => new Option(title, item)),
  );
  const pickFirst = async () => {
    const [first] = (await api("users")).users;
    if (first && !user) pick((userForm.elements.user.value = first));
    return notes(["There are no users yet; `trustveil import FILE` adds them."]);
  };
  return () => user || show(byId("row"), pickFirst);
}

function suggest(input, find) {
  for (const event of ["focus", "input"]) {
    input.addEventListener(event, () => show(input.list, () => find(input.value)));
  }
}

async function refresh() {
  const profile = api("user", { user });
  const ifKnown = (draw) => () => profile.then(draw, () => null);
  await Promise.all([
    show(byId("row"), async () => row(await profile)),
    show(byId("budget"), ifKnown(budget)),
    ...engines.map(({ name }) => show(byId(`by-${name}`), ifKnown(() => recommended(name)))),
  ]);
  return profile.catch(() => null);
}

function rate({ title, rating, private: secret }) {
  show(byId("rated"), async () => {
    const given = { user, item: title.value, rating: +rating.value, private: secret.checked };
    await api("rate", {}, given);
    const effect = given.private
      ? "It counts at home only."
      : "It counts at home now. Where rows are shared, new items join the user's row five at a time.";
    if (title.value === given.item) title.value = "";
    refresh();
    return make("p.muted", "Stored for ", make("b", given.user), `. ${effect}`);
  });
}

function row({ cells, scale, peer, share, extra_noise: extra, notes: reasons }) {
  Object.assign(byId("rate-form").elements.rating, { min: scale.low, max: scale.high });
  const rated = cells.filter(isReal).length;
  const seen = cells.filter((cell) => "seen" in cell).length;
  const figure = (kind, number, text) => make(`div.figure.${kind}`, make("b", number), text);
  const choice = `lets it share ${SHARES[share]}${extra ? `, with extra noise of ${extra}` : ""}`;
  return [
    make("h3", make("span.muted", "User "), user, make("span.muted", ` lives on ${peer} and ${choice}`)),
    make(
      "div.figures",
      figure("home", rated, "true items, at home"),
      figure("first", seen, "noisy values that others see"),
      figure("decoy", cells.length - rated, "of those are decoys"),
    ),
    notes(reasons),
    grid(
      "True ratings beside what others see",
      ["Item", "At home", "Others see"],
      cells.map((cell) => [cell.title || cell.item, truth(cell, scale), disguised(cell)]),
      "cells",
    ),
    seen > 0 &&
      make(
        "p.muted",
        "Others see how far a rating is above or below this user's average, in deviations, plus " +
          "noise, and are not told which values are decoys. That lets the user deny any one rating; " +
          "it does not make the row anonymous.",
      ),
  ];
}

const isReal = (cell) => "rating" in cell || "events" in cell;

function truth(cell, { low, high }) {
  if (!isReal(cell)) return make("span.tag.decoy", "none: decoy");
  if (!("rating" in cell)) return make("span", count(cell.events, "event"));
  const step = (high - low) / 4;
  const length = (cell.rating - low + step) / (high - low + step);
  return make("span.gauge", bar("home", 0, length), make("span", rounded(cell.rating)));
}

function disguised(cell) {
  if (!("seen" in cell)) return make("span.muted", cell.private ? "nothing: private" : "nothing");
  const track = bar("rating" in cell ? "first" : "decoy", 0.5, 0.5 + cell.seen / (2 * LARGEST_Z));
  track.classList.add("centred");
  const signed = `${cell.seen < 0 ? "−" : "+"}${Math.abs(cell.seen).toFixed(2)}`;
  return make("span.gauge", track, make("span", signed));
}

async function recommended(engine) {
  const answer = await api("recommend", {}, { user, engine });
  const items = answer.items.map(({ item, title }) => make("li", title || item));
  return [make("ol", items), missing(answer), notes(answer.notes)];
}

function budget({ budget: status }) {
  const { epsilon_spent: spent, epsilon_lifetime: lifetime, trainings_allowed: allowed } = status;
  const used = `${status.trainings} of ${count(allowed, "training")}`;
  return [
    make("span.gauge.tall", bar("first", 0, spent / lifetime), make("b", `ε ${rounded(spent)} of ${rounded(lifetime)}`)),
    make(
      "p.muted",
      `This user has been in ${used} of the model engine, at ε ${rounded(status.epsilon_per_training)} ` +
        `and δ ${status.delta.toExponential()} each. A smaller ε reveals less. Disguised rows are not counted here.`,
    ),
  ];
}
