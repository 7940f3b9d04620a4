// What `tune` measured, the heading, the totals, and where the time goes.
{
  const MAX_SHARES = 9;
  const paragraph = (text) => element("p", {}, text);

  function showHeading() {
    const [first, ...others] = plan.heading.map((id) => plan.paragraphs[id]);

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
    return [...shares.values()];
  }

  function largest(shares) {
    const ranked = shares.sort((a, b) => b.ns - a.ns);
    if (ranked.length <= MAX_SHARES) return ranked;

    const rest = ranked.splice(MAX_SHARES - 1);
    const others = { label: "others", count: sum(rest, (s) => s.count), ns: sum(rest, (s) => s.ns) };
    return [...ranked, { ...others, isRest: true }];
  }

  const listOf = (side, label) =>
    (side === "before" ? "nodes" : boxes.some((box) => box.kind === label) ? "fusions" : "unfused");

  // `sides` holds the shares before and after, which get one scale.
  function showShares(place, sides, pick) {
    const lists = Object.entries(sides).map(([side, shares]) => [side, largest(shares)]);
    const longest = most(lists.flatMap(([, shares]) => shares), (share) => share.ns);

    for (const [side, shares] of lists) {
      const total = sum(shares, (share) => share.ns);

      for (const { label, count, ns, isRest } of shares) {
        const click = pick && !isRest ? () => pick(side, label) : undefined;

        byId(`${place}-${side}`).append(element(click ? "button" : "div",
          { class: `plain share ${side}`, title: label, click },
          element("span", { class: "clipped" }, label, element("span", { class: "quiet" }, ` ×${inFull(count)}`)),
          element("span", {}, inTime(ns), element("span", { class: "quiet" }, ` ${Math.round(100 * ns / total) || "<1"}%`)),
          element("i", { style: `width: ${100 * ns / longest}%` })));
      }
    }
  }

  function showTuning() {
    byId("tuning").hidden = byId("plan-title").hidden = false;
    byId("tuning-heading").append(...tuning.heading.map(paragraph));
    showShares("measured", tuning.shares);
    byId("tuning-notes").append(...tuning.notes.map(paragraph));
    byId("loading").append(tuning.loading);
    byId("plan-title").append(tuning.plan_title);
  }

  if (tuning) showTuning();
  showHeading();
  showTotals();
  byId("time-basis").append(kernelsBefore.some((node) => node.basis) ? "corrected by the profile" : "estimated");
  showShares("time",
    { before: sharesOf(kernelsBefore, (node) => node.op), after: sharesOf(kernelsAfter, (box) => box.label) },
    (side, label) => listKind(listOf(side, label), label));
}
