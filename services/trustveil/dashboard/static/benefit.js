// What each source of recommendations is worth on a peer's own users.

import { api, bar, count, grid, make, notes, onRequest } from "./page.js";

export const benefitCard = () =>
  onRequest(
    "Alone, and with each source",
    "nDCG@10 is 1 when every hidden item heads its user's list. Intervals are of 95%, over users.",
    "Measure the benefit",
    async () => (await api("benefit", {}, {})).map(peerBenefit),
  );

function peerBenefit({ peer, users, rows, notes: remarks }) {
  const longest = Math.max(...rows.map((row) => row.high), 1e-9);
  const cells = rows.map((row) => [
    row.description,
    make("span.gauge", bar(row.name === "all" ? "first" : "home", 0, row.ndcg / longest), make("span", fixed(row.ndcg))),
    `${fixed(row.low)} to ${fixed(row.high)}`,
    row.name === "alone" ? "" : `${signed(row.gain)} (${signed(row.gain_low)} to ${signed(row.gain_high)})`,
  ]);
  const headings = ["Ranking from", "nDCG@10", "Interval", "Gain over going alone"];
  return make(
    "div.stack",
    make("h4", `${peer}, on ${count(users, "user")}`),
    rows.length > 0 && grid(`The benefit to ${peer}`, headings, cells, "wrapped"),
    notes(remarks),
  );
}

const fixed = (number) => number.toFixed(3);
const signed = (number) => `${number < 0 ? "−" : "+"}${fixed(Math.abs(number))}`;
