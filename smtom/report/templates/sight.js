// What is really closed, and what the agent has seen of it so far.

function isShut(trip, thing) {
  return trip.shut?.includes(thing) ?? false;
}

// `sighted` has the number of nodes after which each thing was seen: 0 on an earlier trip, -1 never.
function hasSeen(trip, thing, seen) {
  const after = trip.sighted?.[thing] ?? -1;
  return after >= 0 && after <= seen;
}

function stateInWords(data, trip, thing, seen) {
  if (!trip.shut) return "truth unknown";
  if (data.worlds) return thing in data.places ? (isShut(trip, thing) ? "out of reach" : "in reach") : String(!isShut(trip, thing));
  const state = isShut(trip, thing) ? "closed" : "open";
  if (!trip.sighted) return state;
  return `${state}, ${hasSeen(trip, thing, seen) ? "seen" : "not seen"}`;
}

function shutKind(trip, thing, seen) {
  if (!isShut(trip, thing)) return "";
  return trip.sighted && !hasSeen(trip, thing, seen) ? "shut unseen" : "shut";
}

function drawBarriers(layer, data, trip, seen, pixel) {
  data.barriers.forEach(({ name, edges }, barrier) => {
    const d = edges.map((ends) => `M${ends.map(pixel).map(({ x, y }) => `${x} ${y}`).join("L")}`).join("");
    add(add(layer, "path", { class: `barrier ${shutKind(trip, data.places.length + barrier, seen)}`, d }), "title", {}, name);
  });
}

// A cross on each closed place, and a ring round each thing that has been seen.
function drawSightings(layer, data, trip, seen, points) {
  points.forEach(({ x, y }, thing) => {
    if (hasSeen(trip, thing, seen)) add(layer, "circle", { class: "sighted", cx: x, cy: y, r: 9 });
    if (thing < data.places.length && isShut(trip, thing)) {
      add(layer, "path", { class: shutKind(trip, thing, seen), d: `M${x - 5} ${y - 5}l10 10m0 -10l-10 10` });
    }
  });
}
