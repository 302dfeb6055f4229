// The controls of the maps. Both they and the pictures are drawn from one state, so they agree.

const PLAY_TIME = 4000; // Milliseconds for a whole trip.
const BY_REVEAL = ["goal", "intention", "closed_now", "desire_now"];

function nearestIndex(values, value) {
  const distances = values.map((other) => Math.abs(other - value));
  return distances.indexOf(Math.min(...distances));
}

// A menu's entry, with a star if any of its trips has a clear change of mind.
function starred({ name }, trips) {
  return { name: trips.some((trip) => "turn" in trip) ? `${name} ★` : name };
}

// Puts goals that were given for the likeliest places alone among all the places, once they are needed.
function spread(trip, places) {
  for (const answer of trip.answers) {
    answer.goal = trip.ranked.map((own, slot) => {
      const shares = Array.from({ length: places });
      own.forEach((place, rank) => (shares[place] = answer.goal[slot][rank]));
      return shares;
    });
  }
  [trip.top, trip.ranked] = [trip.ranked[0].length, null];
}

// What the pictures need to know of a state.
function resolved(data, state) {
  const listing = data.listings[state.listing];
  const trip = listing.trips[state.trip];
  if (trip.ranked) spread(trip, data.places.length);
  const slot = nearestIndex(trip.reveals, state.reveal);
  // A field is offered only if every side has it, so that like is set against like.
  const offered = (field) => state.sides.every((index) => trip.answers[index][field]);
  const believes = data.ruledOut.length < data.things.length || state.sides.some((index) => trip.answers[index].closed?.some(Boolean));
  const aims = ["intention", ...(believes && !data.worlds ? ["closed"] : [])].filter(offered);
  const aim = aims.includes(state.aim) ? state.aim : "goal";
  const sides = state.sides.map((index) => {
    const answer = trip.answers[index];
    const atSlot = Object.fromEntries(BY_REVEAL.map((field) => [field, answer[field]?.[slot]]));
    return { ...data.sides[index], ...answer, ...atSlot, index, answer, shares: atSlot[aim] ?? answer[aim] };
  });
  return { ...state, listing, trip, slot, sides, aim, aims: [...aims, "goal"], seen: trip.seen[slot] };
}

function explorer(root, saved) {
  const find = (selector) => root.querySelector(selector);
  const data = JSON.parse(find("script").textContent);
  data.things = [...data.places, ...data.barriers];
  if (data.worlds) {
    Object.assign(HEADINGS, { closed: "Believes true", closed_now: "Believes true now" });
    find(".field [value=closed]").text = HEADINGS.closed;
  }
  find(".play").parentElement.hidden = data.visits;
  find(".whole").parentElement.hidden = Boolean(data.grid) || !data.places.some(({ at }) => at);
  const panels = [...root.querySelectorAll(".panel")];
  const sideMenus = panels.map((panel) => panel.querySelector("select"));
  const maps = panels.map((panel) => mapPanel(panel, data));
  const timelines = timelinePanels(find(".history"), data, (trip) => change({ trip }));
  const field = data.ruledOut.length < data.things.length ? "closed" : "desire";
  const defaults = { listing: 0, sides: [...panels.keys()], whole: false, field, pointed: -1 };
  const state = saved ?? { ...defaults, ...data.first };
  let [listed, timer] = [null, null];

  function drawControls({ listing, trip, slot, seen, aim, aims }) {
    if (listing !== listed) fillMenu(find(".trip"), (listed = listing).trips.map((own) => starred(own, [own])));
    find(".listing").selectedIndex = state.listing;
    find(".trip").selectedIndex = state.trip;
    sideMenus.forEach((menu, panel) => (menu.selectedIndex = state.sides[panel]));
    find(".whole").checked = state.whole;
    find(".field").value = state.field;
    for (const option of find(".aim").options) option.hidden = option.disabled = !aims.includes(option.value);
    Object.assign(find(".aim"), { value: aim, hidden: aims.length === 1 });
    const fixed = trip.reveals.length === 1 || trip.goal < 0;
    Object.assign(find(".reveal"), { max: trip.reveals.length - 1, value: slot });
    find(".reveal").hidden = fixed;
    Object.assign(find(".play"), { textContent: timer ? "Pause" : "Play", hidden: fixed });
    const share = trip.goal < 0 ? "Not arrived" : `${Math.round(100 * trip.reveals[slot])}%`;
    find("output").textContent = `${share}: ${seen} of ${trip.path.length} nodes`;
    const turn = "turn" in trip && `★ A sighting changes the agent's mind just after the reveal ${Math.round(100 * trip.reveals[trip.turn])}%.`;
    const belief = aim === "closed" && "A circle's area is the probability that the agent believes the place closed, before this trip.";
    find(".note").textContent = [belief, turn, trip.note].filter(Boolean).join(" ");
  }

  function draw() {
    const shown = resolved(data, state);
    const view = viewOf(data, shown);
    drawControls(shown);
    maps.forEach((map, panel) => map(shown, shown.sides[panel], view));
    drawBars(find(".bars"), data, shown);
    timelines(shown);
    drawNumbers(find(".numbers"), data, shown);
    drawTraits(find(".traits"), shown);
    root.querySelectorAll(".scroll").forEach(fitColumns);
  }

  // Any change by the reader also stops the playing.
  function change(changes) {
    clearTimeout(timer);
    timer = null;
    Object.assign(state, "trip" in changes && { pointed: -1 }, changes);
    draw();
  }

  function playFrom(slot) {
    const { reveals } = resolved(data, state).trip;
    state.reveal = reveals[slot];
    timer = slot + 1 < reveals.length ? setTimeout(playFrom, PLAY_TIME / reveals.length, slot + 1) : null;
    draw();
  }

  function playOrPause() {
    const { slot, trip } = resolved(data, state);
    if (timer) change({});
    else playFrom(slot + 1 < trip.reveals.length ? slot : 0);
  }

  function step(by) {
    const count = data.listings[state.listing].trips.length;
    change({ trip: (state.trip + by + count) % count });
  }

  const onInput = (control, changes) => control.addEventListener("input", () => change(changes(control)));
  onInput(find(".listing"), ({ selectedIndex }) => ({ listing: selectedIndex, trip: 0 }));
  onInput(find(".trip"), ({ selectedIndex }) => ({ trip: selectedIndex }));
  onInput(find(".reveal"), ({ valueAsNumber }) => ({ reveal: resolved(data, state).trip.reveals[valueAsNumber] }));
  onInput(find(".whole"), ({ checked }) => ({ whole: checked }));
  onInput(find(".field"), ({ value }) => ({ field: value }));
  onInput(find(".aim"), ({ value }) => ({ aim: value }));
  for (const menu of sideMenus) onInput(menu, () => ({ sides: sideMenus.map(({ selectedIndex }) => selectedIndex) }));
  find(".previous").addEventListener("click", () => step(-1));
  find(".next").addEventListener("click", () => step(1));
  find(".play").addEventListener("click", playOrPause);
  addEventListener("resize", draw);

  fillMenu(find(".listing"), data.listings.map((own) => starred(own, own.trips)));
  find(".listing").hidden = data.listings.length === 1 && !data.listings[0].name;
  for (const menu of sideMenus) fillMenu(menu, data.sides);
  draw();

  function show({ listing, trip, reveal, side, place, aim }) {
    change({ listing, trip, reveal, sides: [0, side], pointed: place, aim });
    root.focus({ preventScroll: true });
    root.scrollIntoView();
  }
  return { state, show, change };
}
