// Shows one branch at a time. Without this script, the page shows all, one after another.
const sections = [...document.querySelectorAll("section")];
const children = new Map();
for (const section of sections) {
  const siblings = children.get(section.dataset.parent) ?? [];
  children.set(section.dataset.parent, siblings);
  siblings.push(section);
}

function showBranchThrough(start) {
  const shown = new Set();
  for (let at = start; at; at = document.getElementById(at.dataset.parent)) shown.add(at.id);
  for (let after = children.get(start?.id ?? "s-1"); after; ) {
    const next = after.find((section) => "current" in section.dataset) ?? after.at(-1);
    shown.add(next.id);
    after = children.get(next.id);
  }
  for (const section of sections) section.hidden = !shown.has(section.id);
  for (const part of document.querySelectorAll("nav [data-section]")) {
    part.classList.toggle("elsewhere", !shown.has(part.dataset.section));
  }
}

function followAddress() {
  const target = document.getElementById(location.hash.slice(1));
  showBranchThrough(target?.closest("section"));
  target?.scrollIntoView();
}
addEventListener("hashchange", followAddress);
followAddress();

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
for (const time of document.querySelectorAll("time")) {
  const moment = Date.parse(time.textContent);
  if (moment) time.textContent = localTime.format(moment);
}

document.getElementById("unfold").onclick = ({ target }) => {
  const open = target.classList.toggle("on");
  for (const fold of document.querySelectorAll("details")) fold.open = open;
  target.textContent = open ? "Close all" : "Open all";
};

document.getElementById("theme").onclick = () => {
  const { style } = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
};
