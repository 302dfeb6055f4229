// A task's grid: its cells, and what lies on them at one step of a trip.

function cellMiddle({ origin, step }, [row, column]) {
  return [origin[0] + column * step, origin[1] + row * step];
}

// Each kind of mark is drawn in a cell whose side is 1 and whose middle is at 0, 0.
const squareOf = (side) => `M${-side / 2} ${-side / 2}h${side}v${side}h${-side}z`;
const SHAPES = {
  wall: squareOf(1),
  terrain: squareOf(1),
  goal: "M-0.3 0a0.3 0.3 0 1 0 0.6 0a0.3 0.3 0 1 0 -0.6 0",
  thing: "M-0.36 0L0 -0.36L0.36 0L0 0.36z",
  key: "M-0.05 0a0.13 0.13 0 1 0 -0.26 0a0.13 0.13 0 1 0 0.26 0h0.38v0.16",
  door: squareOf(0.92),
  box: squareOf(0.66),
  "open box": squareOf(0.66),
  unknown: squareOf(0.66),
};

function drawGrid(layer, { grid, scenes }, trip, seen, pixel, scale) {
  const side = grid.step * scale;
  const shape = (cell, d, kind) => {
    const { x, y } = pixel(cellMiddle(grid, cell));
    return add(layer, "path", { class: kind, d, transform: `translate(${x} ${y}) scale(${side})` });
  };
  for (const cell of grid.cells) shape(cell, squareOf(1), "floor");
  const marks = trip.scenes ? scenes.pictures[trip.scenes[seen - 1]].map((number) => scenes.marks[number]) : [];
  const named = new Set();
  for (const { cell, kind, label, colour } of marks) {
    const drawn = shape(cell, SHAPES[kind], `mark is-${kind.replace(" ", "-")}`);
    add(paint(drawn, { colour }), "title", {}, `${kind} ${label}`);
    if (!label || ["wall", "key"].includes(kind) || (kind === "terrain" && named.has(label))) continue;
    named.add(label);
    add(layer, "text", { class: "on-grid", ...pixel(cellMiddle(grid, cell)) }, shortened(label, 8));
  }
}
