// What every part of the page shares. Text enters the document only as text nodes.

const NOT_READY = 409;
const token = new URLSearchParams(location.search).get("token");

export const byId = (id) => document.getElementById(id);

/** An element such as make("p.muted", "text", child); children that are false or null are left out. */
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(2).filter((child) => child || child === 0);

export async function api(path, query = {}, body = undefined, signal = undefined) {
  let response;
  try {
    response = await fetch(`/api/${path}?${new URLSearchParams(query)}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal,
    });
  } catch {
    throw new Error("The dashboard is not answering; `trustveil up` starts it.");
  }
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Error(detail, { cause: response.status });
}

const latest = new WeakMap();

/** Fill `target` with what `load` gives, or with its error. An overtaken load is dropped. */
export async function show(target, load) {
  const turn = Symbol();
  const isLatest = () => latest.get(target) === turn;
  latest.set(target, turn);
  target.ariaBusy = "true";
  let content;
  try {
    content = await load(isLatest);
  } catch (error) {
    content = make(error.cause === NOT_READY ? "p.note" : "p.error", sentence(error.message));
  }
  if (!isLatest()) return;
  target.replaceChildren(...present([content]));
  target.ariaBusy = "false";
}

/** A service's message, with its `commands` set as code. */
export const sentence = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? make("code", part) : part));

export const notes = (texts) => texts.map((text) => make("p.note", sentence(text)));

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(form.elements);
  });
}

/** A table that scrolls, by keyboard too, when it outgrows its card. */
export function grid(label, headings, rows, kind = "plain") {
  const head = make("thead", make("tr", headings.map((heading) => make("th", heading))));
  const body = make("tbody", rows.map((cells) => make("tr", cells.map((cell) => make("td", cell)))));
  const frame = make(`div.scroll.${kind}`, make("table", head, body));
  return Object.assign(frame, { tabIndex: 0, role: "region", ariaLabel: label });
}

/** A bar between two positions on a track that runs from 0 to 1. */
export function bar(kind, from, to) {
  const [start, end] = [from, to].map((at) => Math.min(Math.max(at, 0), 1)).sort((a, b) => a - b);
  const fill = make(`span.fill.${kind}`);
  fill.style.left = `${100 * start}%`;
  fill.style.width = `${100 * (end - start)}%`;
  return make("span.track", fill);
}

/** A bar with a share from 0 to 1 beside it. */
export const gauge = (ink, share) => make("span.gauge", bar(ink, 0, share), make("span", percent(share)));

export const percent = (share) => `${Math.round(100 * share)}%`;

/** A card whose work takes seconds, and so waits until its button is pressed. */
export function onRequest(title, explanation, label, load) {
  const result = Object.assign(make("div.stack"), { ariaLive: "polite" });
  const button = make("button", label);
  button.onclick = () => show(result, load);
  return make("div.card", make("h3", title), make("p.muted", explanation), make("p", button), result);
}

export const count = (number, one, many = `${one}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

export const rounded = (number, digits = 3) =>
  number.toLocaleString("en", { maximumSignificantDigits: digits });
