// The heading, the totals, and where the time goes.
{
  const MAX_SHARES = 9;

  function showHeading() {
    const [first, ...others] = plan.heading.map((id) => plan.paragraphs[id]);
    const paragraph = (text) => element("p", {}, text);

    document.title = `${plan.title} – fuseplan`;
    byId("title").append(plan.title);
    byId("heading").append(...[first.slice(`${plan.title}: `.length), ...others].map(paragraph));
    byId("notes").append(...plan.notes.map((id) => paragraph(plan.paragraphs[id])));
  }

  // The cells of the text report's table, four to a row, after its heading.
  function showTotals() {
    const from = plan.totals[1] === "before" ? "from" : `${plan.totals[1]}:`;

    for (let cell = 4; cell < plan.totals.length; cell += 4) {
      const [label, before, after, change] = plan.totals.slice(cell, cell + 4);
      const tone = change.startsWith("-") ? "good" : change.startsWith("~") ? "quiet" : "bad";

      byId("totals").append(element("div", {},
        element("dt", {}, label),
        element("dd", {},
          element("strong", {}, after),
          element("span", { class: "quiet" }, `${from} ${before} `),
          element("span", { class: tone }, change))));
    }
  }

  function sharesOf(kernels, labelOf) {
    const shares = new Map();

    for (const kernel of kernels.filter(wholeTime)) {
      const label = labelOf(kernel);
      const { count = 0, ns = 0 } = shares.get(label) ?? {};
      shares.set(label, { label, count: count + 1, ns: ns + wholeTime(kernel) });
    }

    const ranked = [...shares.values()].sort((a, b) => b.ns - a.ns);
    if (ranked.length <= MAX_SHARES) return ranked;

    const rest = ranked.splice(MAX_SHARES - 1);
    const others = { label: "others", count: sum(rest, (s) => s.count), ns: sum(rest, (s) => s.ns) };
    return [...ranked, { ...others, isRest: true }];
  }

  const listOf = (side, label) =>
    (side === "before" ? "nodes" : boxes.some((box) => box.kind === label) ? "fusions" : "unfused");

  function showShares(side, shares, longest) {
    const total = sum(shares, (share) => share.ns);

    for (const { label, count, ns, isRest } of shares) {
      const click = isRest ? undefined : () => listKind(listOf(side, label), label);

      byId(`time-${side}`).append(element(isRest ? "div" : "button",
        { class: `plain share ${side}`, title: label, click },
        element("span", { class: "clipped" }, label, element("span", { class: "quiet" }, ` ×${inFull(count)}`)),
        element("span", {}, inTime(ns), element("span", { class: "quiet" }, ` ${Math.round(100 * ns / total) || "<1"}%`)),
        element("i", { style: `width: ${100 * ns / longest}%` })));
    }
  }

  const before = sharesOf(kernelsBefore, (node) => node.op);
  const after = sharesOf(kernelsAfter, (box) => box.label);
  const longest = most([...before, ...after], (share) => share.ns);

  showHeading();
  showTotals();
  showShares("before", before, longest);
  showShares("after", after, longest);
}
