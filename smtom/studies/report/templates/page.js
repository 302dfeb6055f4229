"use strict";

const BARS = 8; // Places listed beside the maps.
const LABELS = 3; // Places named on each map, besides the goal.

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  set(element, attributes).textContent = text;
  return parent.appendChild(element);
}

function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function percent(thousandths) {
  return `${(thousandths / 10).toFixed(1)}%`;
}

function ranked(weights) {
  const places = [...weights.keys()].filter((place) => weights[place] > 0);
  return places.sort((a, b) => weights[b] - weights[a]);
}

// Draws what never changes, and returns the function that draws a trip.
function mapPanel(svg, { size: [width, height], streets, places }) {
  const unit = Math.max(width, height) / 100;
  set(svg, { viewBox: `0 0 ${width} ${height}` });
  add(svg, "path", { class: "streets", d: streets });
  const masses = places.map(([, [cx, cy]]) => add(svg, "circle", { class: "mass", cx, cy, r: 0 }));
  const rest = add(svg, "polyline", { class: "rest" });
  const prefix = add(svg, "polyline", { class: "prefix" });
  for (const [name, [cx, cy]] of places) {
    add(add(svg, "circle", { class: "place", cx, cy, r: 0.55 * unit }), "title", {}, name);
  }
  const start = add(svg, "circle", { class: "start", r: unit });
  const walker = add(svg, "circle", { class: "walker", r: 1.2 * unit });
  const labels = add(svg, "g", { "font-size": 2.5 * unit });

  return ({ path, goal }, seen, shares) => {
    const radius = (place) => 9 * unit * Math.sqrt((shares?.[place] ?? 0) / 1000);
    masses.forEach((mass, place) => set(mass, { r: radius(place) }));
    set(prefix, { points: path.slice(0, seen).join(" ") });
    set(rest, { points: path.slice(seen - 1).join(" ") });
    set(start, { cx: path[0][0], cy: path[0][1] });
    set(walker, { cx: path[seen - 1][0], cy: path[seen - 1][1] });

    labels.replaceChildren();
    if (!shares) add(labels, "text", { x: width / 2, y: height - 3 * unit }, "No answer");
    const taken = [];
    for (const place of new Set([goal, ...ranked(shares ?? []).slice(0, LABELS)])) {
      if (place < 0) continue;
      const [name, [cx, cy]] = places[place];
      const half = 0.75 * unit * name.length;
      const x = Math.max(half, Math.min(width - half, cx));
      const gap = Math.max(radius(place), unit) + unit;
      const clear = (y) => taken.every((o) => Math.abs(o.y - y) > 3 * unit || Math.abs(o.x - x) > o.half + half);
      const y = [cy - gap, cy + gap + 2 * unit].find((y) => y > 3 * unit && y < height && clear(y));
      if (y === undefined) continue;
      taken.push({ x, y, half });
      add(labels, "text", { x, y, "font-weight": place === goal ? 700 : 400 }, name);
    }
  };
}

function drawBars(bars, places, goal, sides) {
  const weights = places.map((_, place) => sides.reduce((sum, s) => sum + (s?.[place] ?? 0), 0));
  const listed = ranked(weights).slice(0, BARS);
  if (goal >= 0 && !listed.includes(goal)) listed.splice(BARS - 1, 1, goal);
  bars.replaceChildren();
  for (const place of listed) {
    const name = places[place][0];
    const row = place === goal ? add(bars, "div", { class: "goal" }, `${name} (the goal)`) : add(bars, "div", {}, name);
    sides.forEach((shares, side) => {
      const bar = add(row, "div", { class: `bar ${side ? "second" : "first"}` });
      add(bar, "i").style.width = `${0.075 * (shares?.[place] ?? 0)}%`;
      add(bar, "span", {}, shares ? percent(shares[place]) : "no answer");
    });
  }
}

function tripMap(root) {
  const find = (selector) => root.querySelector(selector);
  const data = JSON.parse(find("script").textContent);
  const [picker, slider, last] = [find(".trip"), find(".reveal"), data.reveals.length - 1];
  for (const trip of data.trips) add(picker, "option", {}, trip.name);
  slider.max = last;
  slider.value = Math.floor(last / 2);
  slider.disabled = find(".play").hidden = last === 0;
  const panels = [...root.querySelectorAll(".panel")].map((panel, side) => {
    const menu = panel.querySelector("select");
    for (const name of data.names) add(menu, "option", {}, name);
    menu.selectedIndex = side;
    return { menu, draw: mapPanel(panel.querySelector("svg"), data) };
  });

  function draw() {
    const [trip, slot] = [data.trips[picker.selectedIndex], slider.valueAsNumber];
    const sides = panels.map(({ menu }) => trip.thousandths[menu.selectedIndex][slot]);
    panels.forEach((panel, side) => panel.draw(trip, trip.seen[slot], sides[side]));
    drawBars(find(".bars"), data.places, trip.goal, sides);
    const share = trip.goal < 0 ? "Under way" : `${Math.round(100 * data.reveals[slot])}%`;
    find("output").textContent = `${share}: ${trip.seen[slot]} of ${trip.path.length} nodes`;
    find(".note").textContent = trip.note;
  }

  function step(by) {
    picker.selectedIndex = (picker.selectedIndex + by + picker.length) % picker.length;
    draw();
  }

  let timer;
  function play(slot) {
    clearTimeout(timer);
    slider.value = slot;
    draw();
    if (slot < last) timer = setTimeout(play, 4000 / (last + 1), slot + 1);
  }

  root.addEventListener("input", () => {
    clearTimeout(timer);
    draw();
  });
  find(".previous").addEventListener("click", () => step(-1));
  find(".next").addEventListener("click", () => step(1));
  find(".play").addEventListener("click", () => play(0));
  draw();
}

function figureMenu(menu) {
  const figures = menu.parentElement.querySelectorAll("figure");
  const show = () => figures.forEach((figure, i) => (figure.hidden = i !== menu.selectedIndex));
  menu.addEventListener("input", show);
  show();
}

document.querySelectorAll(".trips").forEach(tripMap);
document.querySelectorAll(".menu").forEach(figureMenu);
