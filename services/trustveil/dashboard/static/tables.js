// One table's levels side by side, its ledger, and what pooling its copies gains.

import { api, byId, count, grid, make, notes, rounded, show } from "./page.js";
import { poolingCard } from "./pooling.js";
import { riskCard } from "./risk.js";

/** Fill the picker and show its table. The one that was picked stays picked. */
export function listTables() {
  show(byId("table"), async () => {
    const { tables } = await api("tables");
    const picker = byId("table-form").elements.table;
    const labels = tables.map(({ owner, table }) => `${table} (${owner})`);
    const picked = picker.value;
    picker.replaceChildren(...labels.map((label) => new Option(label, label, false, label === picked)));
    picker.form.hidden = !tables.length;
    if (!tables.length) return notes(["There are no tables yet; `trustveil table add` adds one."]);
    const chosen = () => overview(tables[picker.selectedIndex]);
    picker.onchange = () => show(byId("table"), chosen);
    return chosen();
  });
}

async function overview(chosen) {
  const table = await api("table", chosen);
  const identifiers = table.columns.filter(({ role }) => role === "identifier").map(({ name }) => name);
  const withheld = identifiers.length ? `; never released: ${identifiers.join(", ")}` : "";
  const truth = copy("home", "The true table", count(table.rows, "row") + withheld, "Stays with the owner", table.truth);
  const levels = table.levels.map((level) =>
    copy("first", level.name, settings(level, table.columns), holders(level), level.sample),
  );
  return [
    make("div.columns.copies", truth, levels),
    notes(table.notes),
    riskCard(chosen),
    make("div.columns", poolingCard(chosen), ledger(table)),
  ];
}

function settings({ noise, k, replace, epsilon }, columns) {
  if (epsilon) return `synthetic rows of nobody, at ε ${rounded(epsilon)}`;
  const parts = {
    numeric: `noise ${rounded(noise)}`,
    quasi: `groups of ${k} or more`,
    category: `${rounded(100 * replace)}% of categories redrawn`,
  };
  const used = Object.keys(parts).filter((role) => columns.some((column) => column.role === role));
  return used.map((role) => parts[role]).join(", ");
}

const holders = (level) => (level.holders.length ? `Held by ${level.holders.join(", ")}` : "Held by nobody");

/** The first rows run across, so that the same cell is at the same place in every card. */
function copy(ink, title, detail, holder, sample) {
  const rowNames = (sample[0]?.[1] ?? []).map((_, index) => `Row ${index + 1}`);
  return make(
    `div.card.copy.${ink}`,
    make("h3", title),
    make("p.muted", detail),
    make("p", make("span.tag", holder)),
    grid(`First rows of ${title}`, ["Column", ...rowNames], sample.map(([name, cells]) => [name, ...cells])),
  );
}

function ledger({ ledger: entries, ledger_length: length }) {
  const rows = entries.map((entry) => [
    entry.time.slice(0, 19).replace("T", " "),
    make(`span.tag.${entry.event === "refuse" ? "bad" : "first"}`, entry.event),
    entry.recipient || entry.caller,
    entry.level,
    entry.detail,
  ]);
  const extent = length > entries.length ? `The newest ${entries.length} of ${length}.` : "Newest first.";
  return make(
    "div.card",
    make("h3", "Ledger"),
    make("p.muted", `Every grant, release, erasure and refusal. ${extent}`),
    grid("Ledger", ["Time (UTC)", "Event", "Who", "Level", "Detail"], rows, "ledger"),
  );
}
