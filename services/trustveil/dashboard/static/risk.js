// The figures of `trustveil table report`: each level's attacks, beside a control.

import { api, grid, make, notes, onRequest, percent } from "./page.js";

const ATTACKS = { singling_out: "Singling out", linkage: "Linkage", inference: "Inference" };

export const riskCard = (chosen) =>
  onRequest(
    "What does each copy give away?",
    "Each attack is tried on people in the table and on a control who were left out. Nothing is released.",
    "Assess the risks",
    async () => findings(await api("report", chosen, {})),
  );

function findings({ levels, notes: remarks }) {
  const rows = levels.map(({ level, guarantee, classes, attacks }) => [
    level.name,
    guarantee,
    classes ? classes.smallest : "",
    ...Object.keys(ATTACKS).map((name) => outcome(attacks?.[name])),
  ]);
  return [
    make("p.note", "These are true statistics of the table. They are not for its recipients."),
    grid("Each level's risks", ["Level", "Guarantee", "Smallest group", ...Object.values(ATTACKS)], rows, "wrapped"),
    notes([...levels.flatMap((each) => each.notes.map((note) => `${each.level.name}: ${note}`)), ...remarks]),
  ];
}

function outcome(attack) {
  if (!attack) return "";
  const { risk, members, control } = attack;
  return [
    make("p", make("b", percent(risk.value)), ` (${percent(risk.low)} to ${percent(risk.high)})`),
    make("p.muted", `${percent(members.value)} of members, ${percent(control.value)} of the control`),
  ];
}
