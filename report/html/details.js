// What `fuseplan explain` says of the selection, its kernel, and links to its neighbours.
{
  const MAX_LINKS = 12;

  // Long names break after a slash, where a browser would break them anywhere.
  const breakable = (text) => text.split(/(?<=\/)/).flatMap((part) => [part, element("wbr", {})]);

  // The text report gives a paragraph's part in the answer by its indent.
  function paragraphOf(id, index) {
    const text = plan.paragraphs[id];
    const indent = text.length - text.trimStart().length;

    if (index === 0) return element("p", { class: "lead" }, ...breakable(text));
    if (indent === 0 && !text.endsWith(".")) return element("h3", {}, text);
    return element("p", { class: classes({ reason: indent > 2 }) }, ...breakable(text.trim()));
  }

  function explanationOf({ box, node, refusal }) {
    if (node) {
      const refused = refusal && `This ${refusal.kind} was refused (${refusal.reason}): ${refusal.message}.`;
      return [refused ? element("p", { class: "bad" }, ...breakable(refused)) : "",
        ...node.explanation.map(paragraphOf)];
    }
    if (box) return [element("p", { class: "lead" }, box.name), element("code", {}, box.type)];
    return [element("p", { class: "quiet" },
      "Select a node in the graph, a row of the table or a dot of the roofline, to see why it is or is not fused.")];
  }

  // Each such time takes a selection over the whole graph, too slow to make for every node.
  const whatIsLeftOut = (node) => [
    "The page leaves out what is slow to work out, such as the best plan with each alternative. Run ",
    element("code", {}, `fuseplan explain MODEL '#${node.id}'`), " with this plan's options."];

  function measurementOf({ kind, before_ns, after_ns, speedup, is_drawn }) {
    const times = `${inTime(after_ns)} against ${inTime(before_ns)} in ONNX Runtime, so ${speedup.toFixed(2)}× as fast`;

    return element("p", {}, is_drawn ? `Measured alone, such a fusion takes ${times}.`
      : `Measured alone, the first plan's ${kind} here takes ${times}. It was not kept.`);
  }

  // The dump has both as comments, with a line between them.
  function showKernel({ kernel, kind, members }) {
    const dump = kernel.map((id) => plan.paragraphs[id].replace(/^# {3}/, "")).join("\n");

    byId("kernel-title").replaceChildren(`The ${kind} kernel at `, isolated(members.at(-1).name));
    [byId("arrays").textContent, byId("schedule").textContent] = dump.split("\n# schedule\n");
    byId("kernel").showModal();
  }

  function linksTo(title, neighbours) {
    const link = (box) => element("button", {
      class: "plain",
      title: box.members.at(-1)?.name,
      click: () => { selectBox(box); byId("graph").focus({ preventScroll: true }); },
    }, box.label, element("span", { class: "quiet clipped name" }, isolated(box.members.at(-1)?.name ?? "")));
    const unlisted = neighbours.length - MAX_LINKS;

    if (neighbours.length === 0) return [];
    return [element("h3", {}, title), ...neighbours.slice(0, MAX_LINKS).map(link),
      unlisted > 0 ? `and ${inFull(unlisted)} more` : ""];
  }

  function show() {
    const { box, node } = selection;

    byId("details").classList.toggle("idle", !box && !node);
    byId("details").scrollTop = 0;
    byId("timed").replaceChildren(node?.timed ? measurementOf(node.timed) : "");
    byId("show-kernel").hidden = !box?.kernel;
    byId("explanation").replaceChildren(...explanationOf(selection));
    byId("left-out").replaceChildren(...(node?.abridged ? whatIsLeftOut(node) : []));
    byId("links").replaceChildren(
      ...linksTo("Reads from", box?.producers ?? []), ...linksTo("Feeds", box?.consumers ?? []));
  }

  selectionWatchers.push(show);
  byId("close").addEventListener("click", () => select({}));
  byId("show-kernel").addEventListener("click", () => showKernel(selection.box));
  // Escape closes the kernel, and leaves the selection.
  byId("kernel").addEventListener("keydown", (event) => event.stopPropagation());
  document.addEventListener("keydown", (event) => event.key === "Escape" && select({}));
  show();
}
