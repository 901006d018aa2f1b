// An element with data-NAME (a JSON list of the values that it stands for) is hidden when the
// filter of that name is set to another value.
const filters = document.querySelector("#filters");

function applyFilters() {
  const chosen = [...new FormData(filters)].filter(([, json]) => json);
  const filtered = [...filters.elements].map(({ name }) => `[data-${name}]`).join();
  for (const element of document.querySelectorAll(filtered)) {
    element.hidden = chosen.some(
      ([name, json]) => JSON.parse(element.dataset[name] ?? "null")?.includes(JSON.parse(json)) === false,
    );
  }
  // A group is hidden when all its members are. Members can be groups, so inner groups go first.
  for (const group of [...document.querySelectorAll("[data-group]")].reverse()) {
    const members = [...group.querySelectorAll(group.dataset.group)];
    group.hidden = members.every((member) => member.hidden);
  }
}

function revealTarget(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  if (target.closest("[hidden]")) {
    filters.reset();
    applyFilters();
  }
  for (let box = target.closest("details"); box; box = box.parentElement.closest("details")) {
    box.open = true;
  }
  target.scrollIntoView();
}

filters.addEventListener("change", applyFilters);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link) revealTarget(link.hash);
});
addEventListener("hashchange", () => revealTarget(location.hash));
// Going back to the page restores the filters' values without a change event.
addEventListener("pageshow", applyFilters);
revealTarget(location.hash);
