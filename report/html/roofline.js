// Each kernel's rate against its FLOPs per byte, under the target's peak rates. Both axes are
// logarithmic, and everything here is worked out in powers of ten.
{
  const MARGIN = { left: 78, right: 14, top: 10, bottom: 36 };
  const RATES = ["FLOP/s", "kFLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s", "EFLOP/s"];
  const MAX_MOVES = 64;
  const svg = byId("roofline");

  const isPlotted = (kernel) => kernel.flops > 0 && kernel.bytes > 0 && kernel.ns > 0;
  const intensityOf = (kernel) => Math.log10(kernel.flops / kernel.bytes);
  const rateOf = (kernel) => Math.log10(kernel.flops / kernel.ns) + 9;
  const plotted = { before: kernelsBefore.filter(isPlotted), after: kernelsAfter.filter(isPlotted) };
  const all = [...plotted.before, ...plotted.after];

  const peak = Math.log10(plan.flops_per_ms) + 3;
  const ridge = Math.log10(plan.flops_per_ms / plan.bytes_per_ms);
  const left = Math.floor(Math.min(least(all, intensityOf), ridge - 1) - 0.1);
  const right = Math.ceil(Math.max(most(all, intensityOf), ridge + 0.5) + 0.1);
  const bottom = Math.floor(Math.min(least(all, rateOf), peak - ridge + left) - 0.1);
  const top = Math.max(most(all, rateOf), peak) + 0.45;

  let width = 0;
  let height = 0;
  let dots = [];
  const moves = shape("g", {});

  const toX = (intensity) =>
    MARGIN.left + (intensity - left) / (right - left) * (width - MARGIN.left - MARGIN.right);
  const toY = (rate) =>
    MARGIN.top + (top - rate) / (top - bottom) * (height - MARGIN.top - MARGIN.bottom);
  const pointOf = (kernel) => [toX(intensityOf(kernel)), toY(rateOf(kernel))];
  const line = (name, [x1, y1], [x2, y2]) => shape("line", { class: name, x1, y1, x2, y2 });
  const label = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);

  function drawAxes() {
    const xStep = Math.ceil((right - left) * 70 / width);
    const yStep = Math.ceil((top - bottom) / 8);

    for (let power = left; power <= right; power += xStep) {
      const text = power < 0 ? (10 ** power).toFixed(-power) : inFull(10 ** power);
      svg.append(line("grid", [toX(power), toY(top)], [toX(power), toY(bottom)]),
        label(toX(power), toY(bottom) + 15, power === right ? "end" : "middle", text));
    }
    for (let power = bottom; power <= top; power += yStep) {
      svg.append(line("grid", [toX(left), toY(power)], [toX(right), toY(power)]),
        label(toX(left) - 5, toY(power) + 4, "end", scaled(10 ** power, RATES, inFull)));
    }
    svg.append(label(toX((left + right) / 2), height - 4, "middle", "FLOPs per byte moved"));
  }

  function drawRoof() {
    const corners = [[left, peak - ridge + left], [ridge, peak], [right, peak]];
    const bandwidth = scaled(plan.bytes_per_ms * 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);

    svg.append(
      shape("polyline", { class: "roof", points: corners.map(([x, y]) => [toX(x), toY(y)]).join(" ") }),
      label(toX(left) + 6, toY(top) + 10, "start", `Peak: ${bandwidth}, ${scaled(10 ** peak, RATES)}`));
  }

  // Kernels that would hide each other share a dot, which stands for the slowest.
  function dotsOf(side) {
    const cells = new Map();

    for (const kernel of plotted[side]) {
      const cell = pointOf(kernel).map((pixel) => Math.round(pixel / 4)).join();
      if (!cells.has(cell)) cells.set(cell, []);
      cells.get(cell).push(kernel);
    }
    return [...cells.values()].map((kernels) => ({
      side,
      kernels: new Set(kernels),
      slowest: kernels.reduce((a, b) => (b.ns > a.ns ? b : a)),
      ns: sum(kernels, (kernel) => kernel.ns),
    }));
  }

  function circleOf({ side, kernels, slowest, ns }, longest, isFirst) {
    const [cx, cy] = pointOf(slowest);
    // A ring is wider, to show around the dot of a kernel that stays as it was.
    const r = (side === "before" ? 4.5 : 2.5) + 10 * Math.sqrt(ns / longest);
    const name = `${slowest.label ?? slowest.op} ${side} fusion: ${soMany(kernels.size, "kernel")}, ` +
      `${inTime(ns)}, at ${scaled(10 ** rateOf(slowest), RATES)}`;

    return shape("circle", {
      class: side, cx, cy, r, role: "button", tabindex: isFirst ? 0 : -1,
      click: () => {
        (side === "before" ? selectNode : selectBox)(slowest);
        byId("explanation").firstElementChild.scrollIntoView({ block: "nearest" });
      },
    }, shape("title", {}, name));
  }

  // Joins the selected fusion to the kernels that it replaces.
  function showSelection() {
    const { box } = selection;
    const parts = box?.kind && isPlotted(box) ? box.members.filter(isPlotted).slice(0, MAX_MOVES) : [];

    moves.replaceChildren(...parts.map((part) => line("move", pointOf(part), pointOf(box))));
    for (const { circle, kernels } of dots)
      circle.classList.toggle("selected", kernels.has(box) || kernels.has(selection.node));
  }

  function draw() {
    ({ width, height } = svg.getBoundingClientRect());
    if (width <= MARGIN.left + MARGIN.right) return;
    svg.replaceChildren();
    drawAxes();
    drawRoof();
    svg.append(moves);
    // The small ones on top, where they can be clicked.
    dots = [...dotsOf("before"), ...dotsOf("after")].sort((a, b) => b.ns - a.ns);
    for (const dot of dots) svg.append(dot.circle = circleOf(dot, dots[0].ns, dot === dots[0]));
    showSelection();
  }

  const missing = [kernelsBefore.length - plotted.before.length, kernelsAfter.length - plotted.after.length];
  const isAboveRoof = (kernel) => rateOf(kernel) > peak + Math.min(0, intensityOf(kernel) - ridge) + 0.01;

  byId("roofline-note").append(
    "A larger dot takes more time.",
    all.some(isAboveRoof) ? " One above the roof has its own rates, or a measured time." : "",
    missing[0] + missing[1] === 0 ? "" :
      ` Kernels that only move data are left out: ${inFull(missing[0])} before, ${inFull(missing[1])} after.`);
  makeRoving(svg, () => dots.map((dot) => dot.circle));
  selectionWatchers.push(showSelection);
  new ResizeObserver(draw).observe(svg);
}
