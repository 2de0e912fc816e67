// What an attacker gains by joining every level's copy, beside a control in which it does gain.

import { api, gauge, grid, make, notes, onRequest } from "./page.js";

export const poolingCard = (chosen) =>
  onRequest(
    "What if the recipients pool their copies?",
    "An attacker joins all the copies row by row and estimates the true values. Nothing is released.",
    "Run the attack",
    async () => findings(await api("audit", chosen, {})),
  );

function findings({ rows, guessed_without_copy: baseline, notes: remarks }) {
  const pooled = rows.at(-1);
  const smallest = (row) => row.smallest_class_with_kept ?? row.smallest_class;
  const attackers = [
    ...rows.map((row) => [
      "first",
      row === pooled ? "All copies pooled" : `One copy: ${row.level}`,
      row.aware_error,
      row.guessed,
      smallest(row),
    ]),
    ["bad", "Control: independent noise", pooled.independent_aware_error, pooled.independent_guessed, null],
    ["home", "No copy at all", pooled.aware_error === null ? null : 1, baseline, null],
  ].map(([ink, name, error, guessed, group]) => ({
    Attacker: name,
    "Numbers recovered": error === null ? null : gauge(ink, Math.max(1 - error, 0)),
    "Categories guessed": guessed === null ? null : gauge(ink, guessed),
    "Smallest group": group,
  }));
  const headings = Object.keys(attackers[0]).filter((heading) => attackers[0][heading] !== null);
  return [
    grid("The pooling attack", headings, attackers.map((row) => headings.map((key) => row[key])), "wrapped"),
    make(
      "p.muted",
      "Pooling should do no better than the most trusted copy alone. The control is the same " +
        "attack had each copy's noise been drawn by itself. Numbers recovered is the share of " +
        "their variance that the attacker explains.",
    ),
    notes(remarks),
  ];
}
