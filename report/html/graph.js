// The graph. The library has placed the boxes in rows; this turns that into pixels, folds repeats,
// and draws only the rows that are in view.
{
  const BOX_WIDTH = 236;
  const COLUMN_PITCH = 260;
  const LINE_HEIGHT = 20;
  const BOX_PADDING = 8;
  const ROW_GAP = 24;
  const FOLD_HEIGHT = 32;
  const MARGIN = 28;
  const CHIPS_PER_LINE = 3;
  const MAX_CHIPS = 24;
  const OVERSCAN = 600;

  const view = byId("graph");
  const leftmost = least(boxes, (box) => Math.min(box.x, ...box.lane));
  const toPixels = (x) => MARGIN + BOX_WIDTH / 2 + (x - leftmost) / 100 * COLUMN_PITCH;
  const width = toPixels(most(boxes, (box) => Math.max(box.x, ...box.lane))) + BOX_WIDTH / 2 + MARGIN;
  const isDrawn = (from, to) => to.row <= from.row + from.lane.length + 1;

  // A row's `sources` are the boxes whose edges leave it, directly or by their lanes.
  const rows = Array.from({ length: Math.max(0, most(boxes, (box) => box.row) + 1) },
    () => ({ boxes: [], sources: [] }));
  // What is on show, from top to bottom: rows, and after each repeat the button that folds it.
  let bands = [];
  let zoom = 1;
  let drawn = { top: 0, bottom: 0 };

  for (const box of boxes) {
    const chipLines = box.kind ? Math.ceil(Math.min(box.members.length, MAX_CHIPS) / CHIPS_PER_LINE) : 0;

    box.height = BOX_PADDING + LINE_HEIGHT * (2 + chipLines);
    rows[box.row].boxes.push(box);
    for (let step = 0; step <= box.lane.length; step++) rows[box.row + step].sources.push(box);
  }
  for (const row of rows) {
    row.boxes.sort((a, b) => a.x - b.x);
    row.height = most(row.boxes, (box) => box.height);
  }
  for (const repeat of plan.repeats) {
    const own = rows.slice(repeat.first, repeat.first + repeat.period * repeat.count);
    const later = own.slice(repeat.period).flatMap((row) => row.boxes);

    Object.assign(repeat, {
      rows: own, isFolded: true, height: FOLD_HEIGHT, ns: sum(later, (box) => box.ns),
      left: toPixels(least(own, (row) => row.boxes[0].x)) - BOX_WIDTH / 2,
      right: toPixels(most(own, (row) => row.boxes.at(-1).x)) + BOX_WIDTH / 2,
    });
    own.forEach((row, index) => Object.assign(row, { repeat, isLater: index >= repeat.period }));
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

  function chipsOf({ members }) {
    const shown = members.length > MAX_CHIPS ? members.slice(0, MAX_CHIPS - 1) : members;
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
    return element("div", { class: "chips" }, ...chips);
  }

  function boxElement(box) {
    const isPort = box.members.length === 0;
    const title = element("b", { class: "clipped" }, box.label);
    const runs = box.runs === undefined ? "" : ` ×${inFull(box.runs)}`;
    const time = box.uncounted ? "uncounted" : box.ns ? inTime(box.ns) + runs : box.open ? "body above" : "free";

    return element("div", {
      class: classes({
        box: true, fusion: box.kind, port: isPort, free: !isPort && !box.ns && !box.open,
        selected: box === selection.box, marked: box.members.length === 1 && isMarked(box.members[0]),
        "far-in": box.producers.some((from) => !isDrawn(from, box)),
        "far-out": box.consumers.some((to) => !isDrawn(box, to)),
      }),
      style: frame(toPixels(box.x) - BOX_WIDTH / 2, topOf(box), BOX_WIDTH, box.height),
      title: `${box.label}\n${box.members.at(-1)?.name ?? ""}\n${box.type ?? ""}`,
      click: () => selectBox(box),
    },
    isPort ? element("div", { class: "clipped" }, title) : element("div", { class: "top" }, title, time),
    box.kind ? chipsOf(box) : "",
    element("div", { class: "type clipped" },
      box.extra ? element("mark", {}, "not repeated") : "", box.generated ? "generated · " : "", box.type ?? ""));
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

  // Where a box or its lane passes a row. A lane has no width, so it keeps closer to its box.
  function passage(box, row) {
    const band = bandOf(rows[row]);
    const x = row === box.row ? box.x : box.lane[row - box.row - 1];
    const pull = Math.max(-40, Math.min(40, box.x - x));
    const isBox = row === box.row && band === rows[row];
    const top = isBox ? topOf(box) : band.top;

    return { band, x: toPixels(x + pull), top, bottom: top + (isBox ? box.height : band.height) };
  }

  function step(from, to, isLane) {
    if (from.band === to.band) return "";

    const end = to.band.top;
    const bend = end - ROW_GAP / 2;
    // Edges from the sides arrive beside the one from above.
    const x = isLane ? to.x : to.x + Math.max(-60, Math.min(60, (from.x - to.x) / 2));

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
    const [x, y] = [toPixels(box.x), topOf(box) + box.height / 2];
    const isOutside = (middle, size, start, room) =>
      (middle - size / 2) * zoom < start || (middle + size / 2) * zoom > start + room;

    if (isOutside(x, BOX_WIDTH, view.scrollLeft, view.clientWidth) ||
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

  // Starts on all the boxes if they fit across, and else on the inputs.
  function showStart() {
    const [left, right] = [least, most].map((pick) => toPixels(pick(boxes, (box) => box.x)));
    const [first, last] = [rows[0].boxes[0], rows[0].boxes.at(-1)].map((box) => toPixels(box.x));
    const fits = (right - left + BOX_WIDTH) * zoom <= view.clientWidth;

    centre(fits ? (left + right) / 2 : (first + last) / 2, 0);
  }

  const selectedRow = () => rows[selection.box?.row];

  function moveDown(steps) {
    const shown = bands.filter((band) => !band.rows);
    const here = selectedRow();
    const at = !here ? -1 : shown.indexOf(isHidden(here) ? here.repeat.rows[0] : here);
    const row = shown[Math.max(0, Math.min(shown.length - 1, at + steps))];
    const distance = (box) => Math.abs(box.x - (selection.box?.x ?? 0));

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
  byId("fold-all").hidden = plan.repeats.length === 0;
  byId("fold-all").addEventListener("click", () => {
    const isFolded = !plan.repeats.some((repeat) => repeat.isFolded);

    for (const repeat of plan.repeats) repeat.isFolded = isFolded;
    stack();
    draw();
  });

  if (boxes.length > 0) {
    zoom = Math.max(0.75, Math.min(1, (view.clientWidth - 20) / width));
    stack();
    showStart();
    new ResizeObserver(draw).observe(view);
  }
}
