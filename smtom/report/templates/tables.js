// A table that is too wide shows its row names, and as many whole columns beside them as fit.

const MOST_FOR_NAMES = 0.4; // Of the width.

function fitColumns(scroller) {
  const table = scroller.querySelector("table");
  table.querySelector("colgroup")?.remove();
  table.style.width = "";
  scroller.classList.remove("paged");
  if (scroller.previousElementSibling?.matches(".more")) scroller.previousElementSibling.remove();
  const cells = [...(table.tBodies[0]?.rows[0]?.cells ?? [])];
  if (cells.length < 2 || scroller.scrollWidth <= scroller.clientWidth) return;

  const room = scroller.clientWidth;
  const [first, ...others] = cells.map((cell) => cell.offsetWidth + 1);
  const names = Math.min(first, MOST_FOR_NAMES * room);
  const shown = Math.max(1, Math.floor((room - names) / Math.max(...others)));
  const width = (room - names) / shown;
  const columns = table.insertBefore(document.createElement("colgroup"), table.firstChild);
  for (const own of [names, ...others.map(() => width)]) add(columns, "col").style.width = `${own}px`;
  table.style.width = `${names + width * others.length}px`;
  scroller.style.setProperty("--names", `${names}px`);
  scroller.classList.add("paged");
  if (shown < others.length) {
    const hint = add(scroller.parentElement, "p", { class: "more" }, `${shown} of ${others.length} columns. Scroll sideways for more →`);
    scroller.before(hint);
  }
}

// Fits a table again whenever it gets another width, as it does when it is first shown.
function keepFitted(scroller) {
  let width = 0;
  new ResizeObserver(() => {
    if (width === scroller.offsetWidth) return;
    width = scroller.offsetWidth;
    requestAnimationFrame(() => fitColumns(scroller));
  }).observe(scroller);
}

// Shows the rows that have a cell with the typed text, or else those with a cell that contains it.
function searchable(box) {
  const [input, scroller] = [box.querySelector("input"), box.parentElement.querySelector(".scroll")];
  const rows = JSON.parse(box.querySelector("script").textContent);
  const body = scroller.querySelector("tbody");
  const first = [...body.rows];
  input.addEventListener("input", () => {
    const text = input.value.trim().toLowerCase();
    const having = (test) => rows.filter((row) => test(row.map((cell) => cell.toLowerCase())));
    const tests = [(cells) => cells[0] === text, (cells) => cells.includes(text), (cells) => cells.some((cell) => cell.includes(text))];
    const found = text ? (tests.map(having).find(({ length }) => length) ?? []) : [];
    body.replaceChildren(...(text ? [] : first));
    for (const cells of found.slice(0, first.length)) {
      const row = add(body, "tr");
      for (const cell of cells) add(row, "td", {}, cell);
    }
    box.querySelector("span").textContent = text && `${found.length} of ${rows.length} rows`;
    fitColumns(scroller);
  });
}
