// The page's menus and links. Going back to the page restores what the reader had chosen.

const wentBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
const saved = (wentBack && history.state) || {};

const menus = [...document.querySelectorAll(".menu")];
menus.forEach((menu, number) => {
  const choices = menu.parentElement.querySelectorAll(":scope > .choice");
  const show = () => choices.forEach((choice, index) => (choice.hidden = index !== menu.selectedIndex));
  menu.selectedIndex = saved.menus?.[number] ?? 0;
  menu.addEventListener("input", show);
  show();
});
document.querySelectorAll(".scroll").forEach(keepFitted);
document.querySelectorAll(".search").forEach(searchable);
document.querySelectorAll(".atlas").forEach(atlas);

const explorerRoot = document.querySelector(".explorer");
const trips = explorerRoot && explorer(explorerRoot, saved.explorer);

function remember(more) {
  const choices = { menus: menus.map((menu) => menu.selectedIndex), explorer: trips?.state };
  history.replaceState({ ...history.state, ...choices, ...more }, "");
}
for (const event of ["change", "click", "hashchange"]) addEventListener(event, () => remember());

// A row that leads to the map is a step in the browser's history, so Back returns to that row.
const links = [...document.querySelectorAll("tr[data-link]")];
links.forEach((row, number) => {
  function follow() {
    remember({ row: number });
    history.pushState({}, "");
    trips.show(JSON.parse(row.dataset.link));
    remember();
  }
  row.addEventListener("click", follow);
  row.addEventListener("keydown", ({ key }) => key === "Enter" && follow());
});
addEventListener("popstate", ({ state }) => {
  if (state?.row !== undefined) links[state.row].focus({ preventScroll: true });
  else if (state?.explorer) trips.change(state.explorer);
});
