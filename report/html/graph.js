// The graph. The library has placed the boxes in rows; this fits those to the window's width, folds
// repeats, and draws only the rows that are in view.
{
  // A crowded row has narrower boxes. Below ROOMY_BOX, a box leaves out its type.
  const [NARROWEST_BOX, ROOMY_BOX, WIDEST_BOX] = [72, 150, 236];
  const COLUMN_PITCH = 260;
  const GAP = 12;
  const LINE_HEIGHT = 20;
  const BOX_PADDING = 8;
  const ROW_GAP = 24;
  const FOLD_HEIGHT = 32;
  const MARGIN = 22;
  const CHIP_WIDTH = 70;
  const MAX_CHIP_LINES = 8;
  const OVERSCAN = 600;

  const view = byId("graph");
  const isDrawn = (from, to) => to.row <= from.row + from.lane.length + 1;

  // A row's `sources` are the boxes whose edges leave it, directly or by their lanes.
  const rows = Array.from({ length: Math.max(0, most(boxes, (box) => box.row) + 1) },
    () => ({ boxes: [], sources: [], stops: [] }));
  // What is on show, from top to bottom: rows, and after each repeat the button that folds it.
  let bands = [];
  let zoom = 1;
  let width = 0;
  let fittedTo = 0;
  let drawn = { top: 0, bottom: 0 };

  for (const box of boxes) {
    // A lane has no width, so it keeps closer to its box.
    const towardsBox = (x) => x + Math.max(-40, Math.min(40, box.x - x));

    // Where it or its lane passes each row. `x` is the library's, and `middle` will be in pixels.
    box.stops = [{ x: box.x, box }, ...box.lane.map((x) => ({ x: towardsBox(x) }))];
    rows[box.row].boxes.push(box);
    box.stops.forEach((stop, step) => {
      rows[box.row + step].sources.push(box);
      rows[box.row + step].stops.push(stop);
    });
  }
  for (const row of rows) {
    row.boxes.sort((a, b) => a.x - b.x);
    row.stops.sort((a, b) => a.x - b.x);
  }
  for (const repeat of plan.repeats) {
    const own = rows.slice(repeat.first, repeat.first + repeat.period * repeat.count);
    const later = own.slice(repeat.period).flatMap((row) => row.boxes);

    Object.assign(repeat, { rows: own, isFolded: true, height: FOLD_HEIGHT, ns: sum(later, (box) => box.ns) });
    own.forEach((row, index) => Object.assign(row, { repeat, isLater: index >= repeat.period }));
  }

  // ---- Fitting the width ----

  const roomFor = (row, boxWidth) => 2 * MARGIN + row.boxes.length * boxWidth + (row.stops.length - 1) * GAP;
  const leftOf = (box) => box.stops[0].middle - box.width / 2;

  function sizeBox(box, boxWidth) {
    box.width = boxWidth;
    box.chipsPerLine = Math.max(1, Math.floor(boxWidth / CHIP_WIDTH));
    const chipLines = box.kind ? Math.min(MAX_CHIP_LINES, Math.ceil(box.members.length / box.chipsPerLine)) : 0;
    box.height = BOX_PADDING + LINE_HEIGHT * (2 + chipLines);
  }

  // A stop's shift is how far right it lies of its place in a row that is packed to the left. Shifts
  // that never fall keep the stops apart: here the mean of pushing them right, and of pushing left.
  function fitRow(row, wanted) {
    const boxWidth = Math.min(WIDEST_BOX, (width - roomFor(row, 0)) / row.boxes.length);
    const slack = width - roomFor(row, boxWidth);
    let [edge, pushedRight, pushedLeft] = [MARGIN, 0, slack];

    for (const box of row.boxes) sizeBox(box, boxWidth);
    row.height = most(row.boxes, (box) => box.height);
    for (const stop of row.stops) {
      stop.packed = edge + (stop.box ? boxWidth / 2 : 0);
      stop.shift = Math.max(0, Math.min(slack, wanted(stop.x) - stop.packed));
      pushedRight = Math.max(pushedRight, stop.shift);
      stop.middle = stop.packed + pushedRight / 2;
      edge += (stop.box ? boxWidth : 0) + GAP;
    }
    for (const stop of [...row.stops].reverse()) {
      pushedLeft = Math.min(pushedLeft, stop.shift);
      stop.middle += pushedLeft / 2;
    }
  }

  function fit() {
    const needed = (boxWidth) => most(rows, (row) => roomFor(row, boxWidth));
    const [left, right] = [least(rows, (row) => row.stops[0].x), most(rows, (row) => row.stops.at(-1).x)];

    fittedTo = view.clientWidth;
    zoom = Math.max(0.75, Math.min(1, fittedTo / needed(ROOMY_BOX)));
    width = Math.max(Math.floor(fittedTo / zoom) - 1, needed(NARROWEST_BOX));

    const scale = Math.max(0, Math.min(COLUMN_PITCH / 100, (width - 2 * MARGIN - ROOMY_BOX) / (right - left || 1)));

    for (const row of rows) fitRow(row, (x) => width / 2 + (x - (left + right) / 2) * scale);
    for (const repeat of plan.repeats) {
      repeat.left = least(repeat.rows, (row) => leftOf(row.boxes[0]));
      repeat.right = most(repeat.rows, (row) => leftOf(row.boxes.at(-1)) + row.boxes[0].width);
    }
    stack();
  }

  const isHidden = (row) => row.isLater && row.repeat.isFolded;
  const bandOf = (row) => (isHidden(row) ? row.repeat : row);

  function stack() {
    let top = MARGIN;

    bands = rows.flatMap((row) => [
      ...(isHidden(row) ? [] : [row]), ...(row === row.repeat?.rows.at(-1) ? [row.repeat] : [])]);
    for (const band of bands) {
      band.top = top;
      top += band.height + ROW_GAP;
    }
    byId("extent").style.cssText = `width: ${width * zoom}px; height: ${top * zoom}px`;
    byId("canvas").style.cssText = `width: ${width}px; transform: scale(${zoom})`;
    byId("fold-all").textContent = plan.repeats.some((r) => r.isFolded) ? "Unfold all" : "Fold all";
  }

  // ---- Drawing ----

  const frame = (left, top, w, h) => `left: ${left}px; top: ${top}px; width: ${w}px; height: ${h}px`;
  const topOf = (box) => rows[box.row].top + (rows[box.row].height - box.height) / 2;
  const isMarked = (node) => selection.refusal?.members.includes(node);

  function chipsOf({ members, chipsPerLine }) {
    const room = MAX_CHIP_LINES * chipsPerLine;
    const shown = members.length > room ? members.slice(0, room - 1) : members;
    const chip = (node, text, selected) => element("span", {
      class: classes({ clipped: true, selected, marked: isMarked(node) }),
      title: `${node.op} ${node.name}`,
      "data-node": node.id,
      click: (event) => { event.stopPropagation(); selectNode(node); },
    }, text);
    const chips = shown.map((node) => chip(node, node.op, node === selection.node));

    if (shown !== members)
      chips.push(chip(members[shown.length], `+${inFull(members.length - shown.length)}`,
        members.includes(selection.node, shown.length)));
    return element("div", { class: "chips", style: `--columns: ${chipsPerLine}` }, ...chips);
  }

  function boxElement(box) {
    const isPort = box.members.length === 0;
    const title = element("b", { class: "clipped" }, box.label);
    const runs = box.runs === undefined ? "" : ` ×${inFull(box.runs)}`;
    const ns = box.timed?.after_ns ?? box.ns;
    const time = box.uncounted ? "uncounted" : ns ? inTime(ns) + runs : box.open ? "body above" : "free";
    const isMeasured = box.timed || box.basis === "measured";
    const figure = element("span", { class: classes({ time: true, measured: isMeasured }) }, time);
    const isNarrow = !isPort && box.width < ROOMY_BOX;
    const about = [box.kernel && "generated", box.type].filter(Boolean).join(" · ");

    return element("div", {
      class: classes({
        box: true, fusion: box.kind, port: isPort, free: !isPort && !box.ns && !box.open,
        selected: box === selection.box, marked: box.members.length === 1 && isMarked(box.members[0]),
        "far-in": box.producers.some((from) => !isDrawn(from, box)),
        "far-out": box.consumers.some((to) => !isDrawn(box, to)),
      }),
      style: frame(leftOf(box), topOf(box), box.width, box.height),
      title: `${box.label}\n${box.members.at(-1)?.name ?? ""}\n${box.type ?? ""}`,
      click: () => selectBox(box),
    },
    isPort || isNarrow ? element("div", { class: "clipped" }, title) : element("div", { class: "top" }, title, figure),
    box.kind ? chipsOf(box) : "",
    element("div", { class: "type clipped" },
      isNarrow ? figure : "", box.extra ? element("mark", {}, "not repeated") : "", isNarrow ? "" : about));
  }

  function foldElement(repeat) {
    const text = repeat.isFolded
      ? `▸ ${inFull(repeat.count - 1)} more like this, ${inTime(repeat.ns)}`
      : `▴ Fold these ${inFull(repeat.count)} repeats`;

    return element("button", {
      class: "fold", tabindex: -1,
      style: frame(repeat.left, repeat.top, repeat.right - repeat.left, FOLD_HEIGHT),
      click: () => { toggle(repeat); view.focus({ preventScroll: true }); },
    }, text);
  }

  function outlineOf({ rows: [{ top }], left, right, top: foldTop }) {
    const style = frame(left - 14, top - 10, right - left + 28, foldTop + FOLD_HEIGHT - top + 22);
    return element("div", { class: "repeat", style });
  }

  // Where a box or its lane passes a row.
  function passage(box, row) {
    const band = bandOf(rows[row]);
    const isBox = row === box.row && band === rows[row];
    const top = isBox ? topOf(box) : band.top;
    const bottom = top + (isBox ? box.height : band.height);

    return { band, x: box.stops[row - box.row].middle, reach: box.width / 4, top, bottom };
  }

  function step(from, to, isLane) {
    if (from.band === to.band) return "";

    const end = to.band.top;
    const bend = end - ROW_GAP / 2;
    // Edges from the sides arrive beside the one from above.
    const x = isLane ? to.x : to.x + Math.max(-to.reach, Math.min(to.reach, (from.x - to.x) / 2));

    return `M${from.x} ${from.bottom}V${end - ROW_GAP}C${from.x} ${bend} ${x} ${bend - 4} ${x} ${end - 4}` +
      (isLane ? `V${to.bottom}` : `V${to.top}m-4 -5l4 5l4 -5`);
  }

  // The edges that enter a row.
  function edgesInto(index, paths) {
    for (const source of rows[index - 1]?.sources ?? []) {
      const from = passage(source, index - 1);
      const add = (selected, d) => paths.push(shape("path", { class: classes({ selected }), d }));

      if (index <= source.row + source.lane.length) {
        const leadsThere = selection.box?.row > index && isDrawn(source, selection.box) &&
          selection.box.producers.includes(source);
        add(source === selection.box || leadsThere, step(from, passage(source, index), true));
      }
      for (const box of rows[index].boxes.filter((to) => to.producers.includes(source)))
        add(source === selection.box || box === selection.box, step(from, passage(box, index), false));
    }
  }

  function draw() {
    drawn = {
      top: view.scrollTop / zoom - OVERSCAN,
      bottom: (view.scrollTop + view.clientHeight) / zoom + OVERSCAN,
    };

    const inView = bands.filter((band) => band.top + band.height > drawn.top && band.top < drawn.bottom);
    const repeats = new Set(inView.map((band) => (band.rows ? band : band.repeat)).filter(Boolean));
    const paths = [];

    for (const band of inView) {
      if (!band.rows) edgesInto(band.boxes[0].row, paths);
      else if (band.isFolded) edgesInto(band.first + band.period, paths);
    }
    byId("canvas").replaceChildren(
      ...[...repeats].map(outlineOf),
      shape("svg", { width: 1, height: 1 }, ...paths),
      ...inView.flatMap((band) => (band.rows ? [foldElement(band)] : band.boxes.map(boxElement))));
  }

  // ---- Moving about ----

  function centre(x, y) {
    view.scrollTo(x * zoom - view.clientWidth / 2, y * zoom - view.clientHeight / 2);
  }

  function reveal(box) {
    const [x, y] = [box.stops[0].middle, topOf(box) + box.height / 2];
    const isOutside = (middle, size, start, room) =>
      (middle - size / 2) * zoom < start || (middle + size / 2) * zoom > start + room;

    if (isOutside(x, box.width, view.scrollLeft, view.clientWidth) ||
        isOutside(y, box.height, view.scrollTop, view.clientHeight)) centre(x, y);
  }

  function toggle(repeat) {
    repeat.isFolded = !repeat.isFolded;
    stack();
    if (repeat.isFolded) view.scrollTop = repeat.top * zoom - view.clientHeight / 2;
    draw();
  }

  function zoomBy(factor) {
    const x = width * zoom <= view.clientWidth ? width / 2 : (view.scrollLeft + view.clientWidth / 2) / zoom;
    const y = (view.scrollTop + view.clientHeight / 2) / zoom;

    zoom = Math.max(0.2, Math.min(1.6, zoom * factor));
    stack();
    centre(x, y);
    draw();
  }

  const selectedRow = () => rows[selection.box?.row];

  function moveDown(steps) {
    const shown = bands.filter((band) => !band.rows);
    const here = selectedRow();
    const at = !here ? -1 : shown.indexOf(isHidden(here) ? here.repeat.rows[0] : here);
    const row = shown[Math.max(0, Math.min(shown.length - 1, at + steps))];
    const distance = (box) => Math.abs(box.stops[0].middle - (selection.box?.stops[0].middle ?? width / 2));

    if (row) selectBox(row.boxes.reduce((a, b) => (distance(b) < distance(a) ? b : a)));
  }

  function moveAcross(steps) {
    if (!selectedRow()) return moveDown(0);

    const stops = selectedRow().boxes.flatMap((box) =>
      (box.members.length ? box.members.map((node) => ({ box, node })) : [{ box }]));
    const at = stops.findIndex(({ box, node }) => box === selection.box && node === selection.node);

    if (stops[at + steps]) select(stops[at + steps]);
  }

  selectionWatchers.push(() => {
    if (selectedRow() && isHidden(selectedRow())) {
      selectedRow().repeat.isFolded = false;
      stack();
    }
    if (selection.box) reveal(selection.box);
    draw();
  });
  onKeys(view, {
    ArrowUp: () => moveDown(-1), ArrowDown: () => moveDown(1),
    ArrowLeft: () => moveAcross(-1), ArrowRight: () => moveAcross(1),
    Home: () => moveDown(-Infinity), End: () => moveDown(Infinity),
    Enter: () => selectedRow()?.repeat && toggle(selectedRow().repeat),
    "+": () => zoomBy(1.25), "-": () => zoomBy(0.8),
  });
  view.addEventListener("scroll", () => {
    const moved = Math.abs(view.scrollTop / zoom - OVERSCAN - drawn.top);
    if (moved > OVERSCAN / 2) draw();
  });
  byId("zoom-in").addEventListener("click", () => zoomBy(1.25));
  byId("zoom-out").addEventListener("click", () => zoomBy(0.8));
  byId("measured-key").hidden = !boxes.some((box) => box.timed || box.basis === "measured");
  byId("fold-all").hidden = plan.repeats.length === 0;
  byId("fold-all").addEventListener("click", () => {
    const isFolded = !plan.repeats.some((repeat) => repeat.isFolded);

    for (const repeat of plan.repeats) repeat.isFolded = isFolded;
    stack();
    draw();
  });

  if (boxes.length > 0) {
    fit();
    centre(rows[0].boxes[0].stops[0].middle, 0);
    new ResizeObserver(() => {
      if (view.clientWidth !== fittedTo) fit();
      draw();
    }).observe(view);
  }
}
