import { benefitCard } from "./benefit.js";
import { trace, watchNetwork } from "./network.js";
import { api, byId, onSubmit } from "./page.js";
import { listTables } from "./tables.js";
import { currentUser, setUpUsers } from "./users.js";

const engines = await api("engines");
const traceForm = byId("trace-form");
traceForm.elements.engine.append(...engines.map(({ name }) => new Option(name)));
const traceUser = () => trace(currentUser(), traceForm.elements.engine.value);
onSubmit(traceForm, traceUser);

function traceNewUser(hasRow) {
  // The last engine asks the most services, but only for a user who has a disguised row.
  traceForm.elements.engine.value = engines.at(hasRow ? -1 : 0).name;
  traceUser();
}

byId("benefit").append(benefitCard());

const sections = { peer: setUpUsers(engines, traceNewUser), owner: listTables };
const lastSeen = {};

// A section loads when the operator's own services in its role change, if one of them is up.
watchNetwork((services) => {
  for (const [role, load] of Object.entries(sections)) {
    const own = services.filter((service) => service.own && service.role === role);
    for (const part of document.querySelectorAll(`[data-needs=${role}]`)) part.hidden = !own.length;
    const state = JSON.stringify(own);
    if (state !== lastSeen[role] && own.some((service) => service.healthy)) load();
    lastSeen[role] = state;
  }
});
