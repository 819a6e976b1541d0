"""The HTML page's script. It only adds search, filters and sorting."""

from __future__ import annotations

SCRIPT = """
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const form = document.getElementById("filters"), search = document.getElementById("search");
const selects = all("select", form), boxes = all("[type=checkbox]", form), number = n => n.toLocaleString("en");
// Each entry stands for some lines of the CSV file, also those that this page leaves out.
const counts = JSON.parse(form.dataset.counts), plurals = JSON.parse(form.dataset.plurals);
const rows = all("details tbody tr").map(row => ({row, text: null}));
const sum = some => some.reduce((n, one) => n + one.n, 0);
const spaced = name => name.replaceAll("_", " ");
for (const select of selects) {
  const values = [...counts, ...rows.map(({row}) => row.dataset)].map(one => one[select.name]).filter(Boolean);
  for (const value of [...new Set(values)].sort()) {
    select.add(new Option(select.name === "kind" ? spaced(value) : value, value));
  }
}
function filter() {
  const words = search.value.toLowerCase().split(/\\s+/).filter(Boolean);
  const chosen = selects.filter(one => one.value), ticked = boxes.filter(one => one.checked);
  const fits = one => chosen.every(select => one[select.name] === select.value) && ticked.every(box => one[box.name]);
  const active = words.length + chosen.length + ticked.length > 0;
  for (const entry of rows) {
    if (words.length) entry.text ??= entry.row.textContent.toLowerCase();
    entry.row.hidden = !(fits(entry.row.dataset) && words.every(word => entry.text.includes(word)));
  }
  const shown = all(".findings tbody tr:not([hidden])").map(row => ({...row.dataset, n: 1}));
  const matches = words.length ? shown : counts.filter(fits);
  for (const line of all("[data-kinds]")) {
    const kinds = new Map();
    for (const {group, kind, n} of matches) {
      if (group === line.dataset.kinds) kinds.set(kind, (kinds.get(kind) ?? 0) + n);
    }
    const texts = [...kinds].sort((one, other) => other[1] - one[1])
      .map(([kind, n]) => `${number(n)} ${n === 1 ? spaced(kind) : plurals[kind]}`);
    line.textContent = texts.length ? `${texts.join(", ")}.` : "";
  }
  for (const list of all("details")) {
    const fitting = all("tbody tr:not([hidden])", list).length;
    list.hidden = !fitting;
    list.open = fitting <= Number(list.dataset.openUpTo);
    list.querySelector("summary span").textContent = number(fitting);
  }
  for (const part of all("section")) {
    part.hidden = active && !part.querySelector("details:not([hidden]), [data-kinds]:not(:empty)");
  }
  document.body.classList.toggle("filtered", active);
  const unlisted = sum(counts.filter(fits)) - all(".findings tbody tr").filter(row => fits(row.dataset)).length;
  const where = words.length ? "more were not searched: they are" : "of them are";
  const rest = unlisted ? ` ${number(unlisted)} ${where} only in the CSV file.` : "";
  const status = `${number(sum(matches))} of ${number(sum(counts))} findings match.${rest}`;
  document.getElementById("shown").textContent = active ? status : "";
}
function filterAndShow() {
  filter();
  const first = document.querySelector(".filtered section:not([hidden])");
  const place = (first?.querySelector("details[open] tbody tr:not([hidden])") ?? first)?.getBoundingClientRect();
  if (place && (place.top < form.offsetHeight || place.bottom > innerHeight)) {
    scrollTo(0, document.querySelector("header").getBoundingClientRect().bottom + scrollY);
  }
}
function clearAll() {
  form.reset();
  filter();
}
form.addEventListener("input", filterAndShow);
form.addEventListener("submit", event => event.preventDefault());
document.getElementById("clear").addEventListener("click", clearAll);
for (const link of all("header a[href^='#']")) link.addEventListener("click", clearAll);
// The browser restores the controls after Back, and does so only after this event.
const isSet = () => [search, ...selects].some(one => one.value) || boxes.some(one => one.checked);
addEventListener("pageshow", () => setTimeout(() => isSet() && filter()));
addEventListener("beforeprint", () => all("details").forEach(list => list.open = true));
const order = new Intl.Collator("en", {numeric: true}).compare;
for (const head of all("details th")) {
  const button = document.createElement("button");
  button.append(...head.childNodes);
  head.append(button);
  button.addEventListener("click", () => {
    const body = head.closest("table").tBodies[0], sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    all("th", head.parentNode).forEach(one => one.removeAttribute("aria-sort"));
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keyed = [...body.rows].map(row => [row.cells[head.cellIndex].textContent, row]);
    body.replaceChildren(...keyed.sort((one, other) => sign * order(one[0], other[0])).map(pair => pair[1]));
  });
}
form.hidden = !rows.length;
"""
