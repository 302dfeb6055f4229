// One trip on the map, with one side's goal distribution.

const NOTABLE = 30; // Thousandths that a place needs to be named, and to be kept in view.
const MOST_LABELS = 4; // Likely places named on a map, besides the goal and edited places.
const NOWHERE = { x: -1e4, y: -1e4 }; // Where "elsewhere" is drawn: out of sight.

const MANY = 100; // Of more places than this, only those that matter to a trip are drawn afresh.

function editedThings(data) {
  return [...data.things.keys()].filter((thing) => data.things[thing].edited);
}

// The square { left, top, side } around some points.
function squareAround(points, least, margin = 1.35) {
  const along = (axis) => (points.length ? points.map((point) => point[axis]) : [0]);
  const [left, top, right, bottom] = [Math.min, Math.max].flatMap((pick) => [0, 1].map((axis) => along(axis).reduce((a, b) => pick(a, b))));
  const side = margin * Math.max(right - left, bottom - top, least);
  return { left: (left + right - side) / 2, top: (top + bottom - side) / 2, side };
}

function wholeGrid(grid) {
  const corners = grid.cells.flatMap(([row, column]) => [-0.6, 0.6].map((by) => cellMiddle(grid, [row + by, column + by])));
  return squareAround(corners, 0, 1);
}

// The view holds still while the reveal moves. For goals it fits the later half, when fewer are left.
function viewOf(data, { trip, sides, aim, whole, pointed }) {
  if (data.grid) return wholeGrid(data.grid);
  const halfway = aim === "goal" ? Math.floor((trip.reveals.length - 1) / 2) : 0;
  const answers = sides.flatMap(({ answer }) => (aim === "closed" ? [answer.closed] : (answer[aim]?.slice(halfway) ?? [])));
  const likely = (thing) => answers.some((shares) => shares[thing] >= NOTABLE);
  const wanted = ({ edited }, thing) => whole || edited || thing === pointed || trip.sighted?.[thing] > 0 || likely(thing);
  const points = [...trip.path.map((node) => data.nodes[node]), ...data.things.filter(wanted).map(({ at }) => at)];
  return squareAround(points.filter(Boolean), data.side / 5);
}

// Draws the streets, and returns the function that draws the rest.
function mapPanel(panel, data) {
  const svg = panel.querySelector("svg");
  const streets = add(svg, "path", { class: "streets", d: data.streets });
  const many = data.places.length > MANY;
  const specks = add(svg, "path", { class: "streets specks", d: many ? data.places.map(({ at }) => (at ? `M${at}h0` : "")).join("") : "" });
  const layer = add(svg, "g");
  svg.style.display = data.places.some(({ at }) => at) ? "" : "none";

  return ({ trip, seen, pointed, aim }, side, view) => {
    const size = svg.clientWidth;
    const scale = size / view.side;
    const pixel = ([x, y]) => ({ x: (x - view.left) * scale, y: (y - view.top) * scale });
    const dot = (kind, { x, y }, r) => add(layer, "circle", { class: kind, cx: x, cy: y, r });
    const line = (kind, points) => add(layer, "polyline", { class: kind, points: points.map(({ x, y }) => [x, y]).join(" ") });
    const shares = side.shares ?? data.places.map(() => 0);
    const largest = data.grid ? Math.max(0.09 * size, 0.7 * data.grid.step * scale) : (aim === "closed" ? 0.05 : 0.09) * size;
    const circles = data.things.map(({ at }, thing) => ({ ...(at ? pixel(at) : NOWHERE), r: largest * Math.sqrt((shares[thing] ?? 0) / 1000) }));
    const points = (nodes) => nodes.map((node) => data.nodes[node]).filter(Boolean).map(pixel);
    const [path, walked] = [points(trip.path), points(trip.path.slice(0, seen))];
    const matters = (thing) => !many || shares[thing] > 0 || thing === trip.goal || thing === pointed;

    paint(panel, side);
    for (const still of [streets, specks]) set(still, { transform: `scale(${scale}) translate(${-view.left} ${-view.top})` });
    layer.replaceChildren();
    if (data.grid) drawGrid(layer, data, trip, seen, pixel, scale);
    shares.forEach((_, thing) => matters(thing) && dot("mass", circles[thing], circles[thing].r));
    drawBarriers(layer, data, trip, seen, pixel);
    line("rest", points(trip.path.slice(seen - 1)));
    line("prefix", walked);
    data.places.forEach(({ name }, place) => {
      if (matters(place) && !data.grid) add(dot("place", circles[place], 2.5), "title", {}, `${name} ${percent(shares[place] ?? 0)}`);
    });
    drawSightings(layer, data, trip, seen, circles);
    const edited = editedThings(data);
    for (const { x, y } of edited.map((thing) => circles[thing])) add(layer, "rect", { class: "edited", x: x - 6, y: y - 6, width: 12, height: 12 });
    const walker = walked.slice(-1).map((point) => ({ ...point, r: 7 }));
    for (const point of walked.slice(0, 1)) dot("start", point, 4.5);
    for (const point of walker) dot("walker", point, 6);

    const inView = (place) => [circles[place].x, circles[place].y].every((at) => at >= 0 && at <= size);
    const likely = ranked(shares).filter((place) => shares[place] >= NOTABLE && inView(place));
    const named = new Set([...likely.slice(0, MOST_LABELS), trip.goal, pointed, ...edited, ...(trip.shut ?? []).slice(0, MOST_LABELS)]);
    const remark = (thing) => (edited.includes(thing) ? " (edited)" : isShut(trip, thing) ? " (closed)" : "");
    const labels = [...named].filter((place) => place >= 0 && inView(place) && !data.grid).map((place) => ({
      circle: circles[place],
      text: shortened(data.things[place].name, 24) + remark(place),
      kind: place === trip.goal ? "goal" : "",
    }));
    const obstacles = [...circles.map((circle, thing) => ({ ...circle, r: Math.max(circle.r, hasSeen(trip, thing, seen) ? 10 : 3) })).filter((_, thing) => matters(thing)), ...walker];
    const barriers = data.barriers.flatMap(({ edges }) => edges.map((ends) => ends.map(pixel)));
    drawLabels(layer, labels, obstacles, [path, ...barriers], size);

    const parts = aim === "closed" || !size ? [] : shares.map((share) => share ?? 0); // Beliefs are not parts of one whole.
    const outside = sum(parts.filter((_, place) => data.places[place].at && !inView(place)));
    const elsewhere = parts[data.elsewhere] ?? 0;
    const unplaced = sum(parts.filter((_, place) => !data.places[place].at)) - elsewhere;
    const hints = [
      !side.shares && "No answer",
      outside >= 2 * NOTABLE && `${percent(outside, 0)} is on places off this map. Tick “All places” to see them.`,
      elsewhere >= NOTABLE && `${percent(elsewhere, 0)} is on “elsewhere”, which is no listed place.`,
      unplaced >= NOTABLE && `${percent(unplaced, 0)} is on places that have no position.`,
    ];
    panel.querySelector(".hint").textContent = hints.filter(Boolean).join(" ");
  };
}

// A map with no trip on it, and a menu of the shares that it shows.
function atlas(root) {
  const data = JSON.parse(root.querySelector("script").textContent);
  data.things = [...data.places, ...data.barriers];
  const [menu, map] = [root.querySelector("select"), mapPanel(root.querySelector(".panel"), data)];

  function draw() {
    const shares = data.places.map((_, place) => data.layers[menu.selectedIndex].shares[place] ?? 0);
    const points = data.places.filter(({ at }, place) => at && shares[place]).map(({ at }) => at);
    const view = data.grid ? wholeGrid(data.grid) : squareAround(points, data.side / 5);
    map({ trip: { path: [], goal: -1 }, seen: 1 }, { colour: data.colour, shares }, view);
  }

  fillMenu(menu, data.layers);
  menu.addEventListener("input", draw);
  addEventListener("resize", draw);
  draw();
}
