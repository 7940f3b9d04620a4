// The data that data.c writes, and what all parts of the page share. Text from the model only ever
// becomes a text node or an attribute's value.
"use strict";

const byId = (id) => document.getElementById(id);
const plan = JSON.parse(byId("data").textContent);
const { nodes, boxes } = plan;
const tuning = JSON.parse(byId("measurements").textContent);

const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
const least = (items, value) => items.reduce((low, item) => Math.min(low, value(item)), Infinity);
const most = (items, value) => -least(items, (item) => -value(item));

nodes.forEach((node, id) => Object.assign(node, { id, box: boxes[node.box] }));
for (const group of [...boxes, ...plan.refusals]) {
  group.members = group.members.map((id) => nodes[id]);
  group.producers = [];
}
for (const box of boxes) {
  box.consumers = box.consumers.map((id) => boxes[id]);
  for (const consumer of box.consumers) consumer.producers.push(box);
  box.label = box.kind ?? box.name ?? box.members[0].op;
  if (!box.kind) {
    const { flops, bytes, ns, basis, runs, uncounted, open } = box.members[0] ?? {};
    Object.assign(box, { flops, bytes, ns, basis, runs, uncounted, open });
  }
}
// `tune` times one of each set of equal fusions. A box gets its times only if it is such a fusion.
for (const timed of tuning?.timed ?? []) {
  for (const node of timed.nodes.map((id) => nodes[id])) {
    node.timed = timed;
    if (timed.is_drawn && node.box?.kind) node.box.timed = timed;
  }
}

/** Over every trip of the loops around it. */
const wholeTime = (kernel) => kernel.ns * (kernel.runs ?? 1);
const kernelsBefore = nodes.filter((node) => node.ns > 0);
const kernelsAfter = boxes.filter((box) => box.ns > 0);

// ---- Figures ----

const threeDigits = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const inFull = new Intl.NumberFormat("en").format;
const soMany = (count, noun) => `${inFull(count)} ${noun}${count === 1 ? "" : "s"}`;

/** `units` rise by thousands. */
function scaled(amount, units, format = threeDigits.format) {
  let step = 0;
  for (; Math.abs(amount) >= 999.5 && step + 1 < units.length; step++) amount /= 1000;
  return `${amount === 0 ? 0 : format(amount)} ${units[step]}`;
}

const inTime = (ns) => scaled(ns, ["ns", "µs", "ms", "s"]);

// ---- Elements ----

function filled(target, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") target.addEventListener(name, value);
    else if (value !== undefined) target.setAttribute(name, value);
  }
  target.append(...children);
  return target;
}

/** An attribute whose value is a function listens to the event of that name. */
const element = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const isolated = (text) => element("bdi", { dir: "ltr" }, text);
const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");

/** Runs the action for a key, if there is one, in place of what the browser would do. */
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

/** Makes the `items()` of a container one stop for Tab, with the arrows moving among them. */
function makeRoving(container, items) {
  const move = (step) => (event) => {
    const all = [...items()];
    all[all.indexOf(event.target) + step]?.focus();
  };
  const press = (event) => event.target.dispatchEvent(new MouseEvent("click"));

  onKeys(container, {
    ArrowUp: move(-1), ArrowLeft: move(-1), ArrowDown: move(1), ArrowRight: move(1),
    Enter: press, " ": press,
  });
  // On the parent, since Chromium lets an <svg> that listens for focus take it.
  container.parentNode.addEventListener("focusin", ({ target }) => {
    if (!container.contains(target)) return;
    for (const item of items()) item.setAttribute("tabindex", item === target ? 0 : -1);
  });
}

// ---- The selection ----

/** A box, maybe one node of it, and maybe a refusal that the node was in. A node that the planner
 * removed has no box. */
let selection = {};
const selectionWatchers = [];

function select(next) {
  selection = next;
  for (const watcher of selectionWatchers) watcher();
}

const selectNode = (node, refusal) => select({ box: node.box, node, refusal });
const selectBox = (box) => select({ box, node: box.members.at(-1) });
