// One trip's answers as bars, and as tables.

const [MOST_BARS, MOST_BARS_WITH_BELIEFS] = [6, 4];
const HEADINGS = {
  goal: "Goal",
  intention: "Intention",
  closed: "Believes closed",
  closed_now: "Believes closed now",
  desire: "Desire",
  desire_now: "Desire now",
};

function thingName(data, trip, thing) {
  const { name, edited } = data.things[thing];
  return name + (thing === trip.goal ? " (the goal)" : "") + (edited ? " (edited)" : "");
}

function rowKind({ trip, pointed }, thing) {
  return [thing === trip.goal && "goal", thing === pointed && "pointed"].filter(Boolean).join(" ");
}

// Each thing's total in one field, over the sides that are shown.
function totals(data, sides, field) {
  return data.things.map((_, thing) => sum(sides.map((side) => side[field]?.[thing] ?? 0)));
}

function drawBar(parent, side, width, text) {
  const bar = paint(add(parent, "div", { class: "bar" }), side);
  add(bar, "i").style.width = width;
  add(bar, "span", {}, text);
}

function drawBarsOf(row, { trip, sides }, field, thing) {
  const missing = trip.top ? `not in the top ${trip.top}` : "no answer";
  for (const side of sides) {
    const share = side[field]?.[thing];
    drawBar(row, side, `${0.07 * (share ?? 0)}%`, share === undefined ? missing : percent(share));
  }
}

// The things whose beliefs are worth watching. They stay the same while the reveal moves.
function surprises(data, { trip, sides }) {
  const answers = sides.flatMap(({ answer }) => (answer.closed_now ? [answer.closed, ...answer.closed_now] : []));
  const swing = (thing) => Math.max(...answers.map((a) => a[thing])) - Math.min(...answers.map((a) => a[thing]));
  const isWatched = (thing) => (data.worlds ? !(thing in data.places) : isShut(trip, thing));
  return answers.length ? ranked(data.things.map((_, thing) => swing(thing) + (isWatched(thing) ? 500 : 0))) : [];
}

function drawBars(bars, data, shown) {
  const { trip, sides, seen, aim, pointed } = shown;
  const beliefs = aim === "closed";
  const [weights, watched] = [totals(data, sides, "shares"), beliefs ? [] : surprises(data, shown)];
  const most = watched.length ? MOST_BARS_WITH_BELIEFS : MOST_BARS;
  const needed = [beliefs ? -1 : trip.goal, pointed, ...editedThings(data).slice(0, 2)].filter((thing) => thing in (beliefs ? data.things : data.places));
  const listed = [...new Set([...needed, ...ranked(weights)])].slice(0, most).sort((a, b) => weights[b] - weights[a]);
  bars.replaceChildren();
  const key = add(bars, "div", { class: "key" });
  for (const side of sides) drawBar(key, side, "", side.name);
  if (watched.length) add(bars, "div", { class: "heading" }, HEADINGS.closed_now);
  for (const thing of watched.slice(0, most - 1)) {
    const words = `${data.things[thing].name} (${stateInWords(data, trip, thing, seen)})`;
    drawBarsOf(add(bars, "div", { class: "belief" }, words), shown, "closed_now", thing);
  }
  if (watched.length || beliefs) add(bars, "div", { class: "heading" }, HEADINGS[aim]);
  for (const place of listed) {
    drawBarsOf(add(bars, "div", { class: rowKind(shown, place) }, thingName(data, trip, place)), shown, "shares", place);
  }
}

// Where the world cannot close a thing, a zero is its assumption and not a finding.
function shareInWords(data, field, thing, share) {
  if (share === undefined) return "";
  if (share === 0 && field.startsWith("closed") && data.ruledOut.includes(thing)) return data.worlds ? "" : "ruled out";
  return percent(share);
}

function drawNumbers(table, data, shown) {
  const { trip, sides, seen } = shown;
  const sources = [...sides, { name: TRUE_MIND.name, ...trip.mind }];
  const having = (field) => sources.filter((source) => source[field]);
  const fields = Object.keys(HEADINGS).filter((field) => having(field).length);
  table.replaceChildren();
  const head = add(table, "thead");
  const [upper, lower] = [add(head, "tr"), add(head, "tr")];
  add(upper, "th", { rowspan: 2 }, data.worlds ? "Goal or world" : data.barriers.length ? "Place or barrier" : "Place");
  if (trip.shut) add(upper, "th", { rowspan: 2 }, "Really");
  for (const field of fields) {
    add(upper, "th", { colspan: having(field).length }, HEADINGS[field]);
    for (const { name } of having(field)) add(lower, "th", {}, name);
  }
  const body = add(table, "tbody");
  const weights = totals(data, sides, "shares");
  const isListed = (thing) => !trip.top || thing === trip.goal || sides[0].shares[thing] !== undefined;
  for (const thing of [...weights.keys()].filter(isListed).sort((a, b) => weights[b] - weights[a])) {
    const row = add(body, "tr", { class: rowKind(shown, thing) });
    add(row, "td", {}, thingName(data, trip, thing));
    if (trip.shut) add(row, "td", {}, stateInWords(data, trip, thing, seen));
    for (const field of fields) {
      for (const source of having(field)) add(row, "td", {}, shareInWords(data, field, thing, source[field][thing]));
    }
  }
}

function drawTraits(table, { trip, sides }) {
  const sources = [...sides, { name: TRUE_MIND.name, ...trip.mind }].filter(({ traits }) => traits);
  table.replaceChildren();
  if (!sources.length) return;
  const head = add(add(table, "thead"), "tr");
  for (const heading of ["Trait, expected before this trip", ...sources.map(({ name }) => name)]) add(head, "th", {}, heading);
  const body = add(table, "tbody");
  for (const name of new Set(sources.flatMap(({ traits }) => Object.keys(traits)))) {
    const row = add(body, "tr");
    for (const cell of [name, ...sources.map(({ traits }) => traits[name] ?? "")]) add(row, "td", {}, cell);
  }
}
