// An agent's beliefs or desires as places by trips, for the truth and for each side.

const WINDOW = 50; // Trips shown at once: those around the one on the map.
const [NAMES, ROW] = [112, 13]; // Pixels for the places' names, and for each place.
const TRUE_MIND = { name: "true mind", colour: "#616e7c" };

// Draws one source's columns [trip][place], and returns the function that outlines one of them.
function drawTimeline(svg, data, trips, columns, top, { field, hover, pick }) {
  // Barriers and possible worlds come last, and are not desired.
  const rows = data.rowOrder.slice(data.worlds && field === "closed" ? data.places.length : 0, columns[0].length);
  const width = Math.min(Math.max(svg.clientWidth - NAMES - 2, 0) / trips.length, 24);
  const height = ROW * rows.length;
  const left = (column) => NAMES + column * width;
  set(svg, { height: height + 20 });
  rows.forEach((place, row) => {
    add(svg, "text", { x: NAMES - 4, y: (row + 0.5) * ROW, "text-anchor": "end" }, shortened(data.things[place].name, 17));
  });
  trips.forEach((trip, column) => {
    rows.forEach((place, row) => {
      const value = columns[column][place];
      const cell = add(svg, "rect", { class: "cell", x: left(column), y: row * ROW, width, height: ROW, "fill-opacity": value / top });
      const tell = (event) => hover(event, `${data.things[place].name}, ${trip.name}: ${shareInWords(data, field, place, value)}`);
      cell.addEventListener("pointermove", tell);
      cell.addEventListener("click", (event) => {
        pick(column);
        tell(event);
      });
    });
    if (rows.includes(trip.goal)) add(svg, "circle", { class: "went", cx: left(column + 0.5), cy: (rows.indexOf(trip.goal) + 0.5) * ROW, r: 2.8 });
    if (trip.opens) add(svg, "path", { class: "spell", d: `M${left(column)} 0v${height}` });
  });
  add(svg, "rect", { class: "spell", x: NAMES, y: 0, width: width * trips.length, height });
  add(svg, "text", { x: NAMES, y: height + 10 }, trips[0].name);
  if (width * trips.length > 110) add(svg, "text", { x: left(trips.length), y: height + 10, "text-anchor": "end" }, trips.at(-1).name);
  const outline = add(svg, "rect", { class: "current", y: 0, width, height });
  return (column) => set(outline, { x: left(column) });
}

// Returns the function that shows the timelines. It redraws them only if they have changed.
function timelinePanels(root, data, pickTrip) {
  const [holder, tooltip] = [".timelines", ".tooltip"].map((selector) => root.querySelector(selector));
  let [drawn, outlines] = ["", []];
  // A finger leaves as soon as it has tapped, so its value stays until the next touch.
  holder.addEventListener("pointerout", ({ pointerType }) => pointerType === "mouse" && (tooltip.hidden = true));
  for (const event of ["pointerdown", "pointercancel"]) addEventListener(event, () => (tooltip.hidden = true));

  function showTooltip({ clientX, clientY }, text) {
    tooltip.hidden = false;
    tooltip.textContent = text;
    tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 20))}px`;
    tooltip.style.top = `${clientY - tooltip.offsetHeight - 16}px`;
  }

  function redraw({ listing, sides, field }, from) {
    const trips = listing.trips.slice(from, from + WINDOW);
    const sources = [
      { ...TRUE_MIND, columns: trips.map((trip) => trip.mind[field]) },
      ...sides.map((side) => ({ ...side, columns: trips.map((trip) => trip.answers[side.index][field]) })),
    ].filter(({ columns }) => columns.every(Boolean));
    const top = field === "closed" ? 1000 : Math.max(1, ...sources.flatMap(({ columns }) => columns.map((c) => Math.max(...c))));
    holder.replaceChildren();
    if (!sources.length) add(holder, "p", {}, "Nothing of this kind is attributed here.");
    const svgs = sources.map((source) => {
      const figure = paint(add(holder, "figure"), source);
      add(figure, "figcaption", {}, `${source.name}: from 0 (white) to ${percent(top, 0)}`);
      return add(figure, "svg", { role: "img", "aria-label": `${HEADINGS[field]}, by ${source.name}` });
    });
    return sources.map(({ name, columns }, panel) =>
      drawTimeline(svgs[panel], data, trips, columns, top, {
        field,
        hover: (event, text) => showTooltip(event, `${text} (${name})`),
        pick: (column) => pickTrip(from + column),
      }),
    );
  }

  return (shown) => {
    const { listing, trip, sides, field } = shown;
    root.hidden = !listing.timeline;
    if (root.hidden) return;
    const position = listing.trips.indexOf(trip);
    const from = position - (position % WINDOW);
    const wanted = String([data.listings.indexOf(listing), from, sides.map(({ index }) => index), field, holder.clientWidth]);
    if (wanted !== drawn) [drawn, outlines] = [wanted, redraw(shown, from)];
    outlines.forEach((outline) => outline(position - from));
  };
}
