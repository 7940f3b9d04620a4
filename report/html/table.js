// The table of decisions. It sorts and searches them all, and shows a page at a time.

/** The search word that matches one kind or op type exactly. */
const kindTerm = (kind) => `kind:${kind.replace(/\s/g, "_")}`;

/** Lists the entries of one kind, from one of the table's lists. */
function listKind(list, kind) {
  byId("show").value = list;
  byId("search").value = kindTerm(kind);
  byId("search").dispatchEvent(new Event("input"));
  byId("search").focus();
}

{
  const PAGE_ROWS = 50;
  const COLUMNS = [
    { key: "decision", title: "Decision", width: 12 },
    { key: "kind", title: "Kind", width: 18 },
    { key: "name", title: "At", width: 27 },
    { key: "id", title: "ID", width: 8, format: (id) => `#${id}` },
    { key: "size", title: "Nodes", width: 8, format: inFull },
    { key: "apart", title: "Apart", width: 9, format: inTime },
    { key: "fused", title: "Fused", width: 9, format: inTime },
    { key: "saves", title: "Saves", width: 9, format: inTime },
    ...(nodes.some((node) => node.basis) ? [{ key: "basis", title: "Basis", width: 12 }] : []),
    ...(tuning ? [{ key: "speedup", title: "Measured", width: 11, format: (ratio) => `${ratio.toFixed(2)}×` }] : []),
  ];
  const collator = new Intl.Collator("en", { numeric: true });

  function groupEntry(group) {
    const node = group.members.at(-1);
    const apart = group.ns === undefined ? undefined : sum(group.members, (member) => member.ns);
    // In whole picoseconds, so that a fusion which the runtime makes by itself saves exactly 0.
    const saves = apart === undefined ? undefined : Math.round(1000 * (apart - group.ns - (group.runtime_saves ?? 0))) / 1000;

    return {
      decision: group.reason ?? "fused", kind: group.kind, name: node.name, id: node.id,
      size: group.members.length, apart, fused: group.ns, saves,
      basis: group.basis ?? "", speedup: group.timed?.speedup,
      node, members: group.members, refusal: group.reason ? group : undefined,
    };
  }

  function nodeEntry(node) {
    const decision = !node.box ? "removed" : node.box.kind ? "fused" : node.uncounted ? "uncounted" : "unfused";
    return {
      decision, kind: node.op, name: node.name, id: node.id, apart: node.ns, basis: node.basis ?? "",
      node, members: [node],
    };
  }

  const fusions = boxes.filter((box) => box.kind).map(groupEntry);
  const refusals = plan.refusals.map(groupEntry);
  const allNodes = nodes.map(nodeEntry);
  const lists = {
    decisions: [...fusions, ...refusals],
    fusions,
    refusals,
    unfused: allNodes.filter(({ node }) => !node.box?.kind && (node.ns > 0 || node.uncounted)),
    nodes: allNodes,
  };

  // Until a column is picked: the fusions first, and the most time first.
  let order = {};
  let found = [];
  let shown = 0;

  function wordsOf(entry) {
    entry.words ??= [
      entry.decision, entry.kind, entry.refusal?.message,
      ...entry.members.map((node) => `${node.name} ${node.op} #${node.id}`),
    ].join(" ").toLowerCase();
    return entry.words;
  }

  const matches = (entry, term) =>
    (term.startsWith("kind:") ? kindTerm(entry.kind).toLowerCase() === term : wordsOf(entry).includes(term));

  function compare(a, b) {
    const weight = (entry) => entry.saves ?? entry.apart ?? 0;
    if (!order.column) return Boolean(a.refusal) - Boolean(b.refusal) || weight(b) - weight(a);

    const [x, y] = [a[order.column.key], b[order.column.key]];
    if (x === undefined || y === undefined) return (x === undefined) - (y === undefined);
    return order.sign * (order.column.format ? x - y : collator.compare(x, y));
  }

  function cellOf(entry, { key, format }) {
    const value = entry[key];

    if (format) {
      const isMoot = key === "saves" && entry.refusal;
      const style = classes({ figure: true, clipped: true, quiet: isMoot, bad: value < 0 });
      return element("td", { class: style }, value === undefined ? "" : format(value));
    }
    return element("td", {
      class: classes({ clipped: true, name: key === "name", good: key === "decision" && value === "fused" }),
      title: key === "decision" ? entry.refusal?.message : value,
    }, isolated(value));
  }

  function rowOf(entry, index) {
    return element("tr", {
      tabindex: shown + index === 0 ? 0 : -1,
      click: ({ currentTarget }) => {
        selectNode(entry.node, entry.refusal);
        currentTarget.classList.add("selected");
      },
    }, ...COLUMNS.map((column) => cellOf(entry, column)));
  }

  function showMore() {
    byId("rows").append(...found.slice(shown, shown + PAGE_ROWS).map(rowOf));
    shown = byId("rows").rows.length;
    byId("more").hidden = shown === found.length;
    byId("matches").textContent = found.length === 0 ? "Nothing matches."
      : `${shown < found.length ? `${inFull(shown)} of ` : ""}${soMany(found.length, "row")}`;
  }

  function refresh() {
    const terms = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const matching = (list) => list.filter((entry) => terms.every((term) => matches(entry, term)));

    found = matching(lists[byId("show").value]);
    // A node that is in no fusion and no refusal can still be asked about.
    if (found.length === 0 && byId("show").value === "decisions") found = matching(allNodes);
    found.sort(compare);
    shown = 0;
    byId("rows").replaceChildren();
    showMore();
  }

  function sortBy(column, heading) {
    order = { column, sign: order.column === column ? -order.sign : column.format ? -1 : 1 };
    for (const other of byId("columns").cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
    refresh();
  }

  for (const column of COLUMNS) {
    const heading = element("th",
      { scope: "col", class: classes({ figure: column.format }), style: `width: ${100 * column.width / sum(COLUMNS, ({ width }) => width)}%` },
      element("button", { class: "plain", click: () => sortBy(column, heading) }, column.title));
    byId("columns").append(heading);
  }
  makeRoving(byId("rows"), () => byId("rows").rows);
  onKeys(byId("search"), {
    ArrowDown: () => byId("rows").rows[0]?.focus(),
    Enter: () => byId("rows").rows[0]?.click(),
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  });
  selectionWatchers.push(() => byId("rows").querySelector(".selected")?.classList.remove("selected"));
  byId("search").addEventListener("input", refresh);
  byId("show").addEventListener("change", refresh);
  byId("more").addEventListener("click", showMore);
  refresh();
}
