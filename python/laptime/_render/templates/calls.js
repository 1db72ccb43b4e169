// A flame graph, a table and a tree of the calls that C++ has summed up. Users' text is only ever set as textContent.
function (id, palette) {
  const FIXED = new Map([["__main__", palette[0]], ["phase", palette[7]], ["layer", palette[3]], ["operator", palette[2]], ["native", palette[1]], ["kernel", palette[1]]]);
  const COLOURS = [palette[4], palette[5], palette[6], palette[7], palette[1], palette[2], palette[3]];
  const ROW = 20, FIRST_ROWS = 10, MOST_OPEN = 14;
  const count = (value) => (!value ? "" : value.toLocaleString("en"));

  function element(tag, parent, properties = {}) {
    return parent.appendChild(Object.assign(document.createElement(tag), properties));
  }

  function duration(nanos) {
    if (!nanos) return "";
    const unit = [999.5, 999.5e3, 999.5e6].filter((limit) => nanos >= limit).length;
    const value = nanos / 1000 ** unit;
    return `${value.toFixed(unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${["ns", "µs", "ms", "s"][unit]}`;
  }

  function size(bytes) {
    if (!bytes) return "";
    const unit = [1, 2, 3, 4].filter((power) => bytes >= 999.5 * 1024 ** (power - 1)).length;
    const value = bytes / 1024 ** unit;
    return `${value.toFixed(unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
  }

  // One group of threads needs no level of its own.
  function buildTree(data) {
    const root = { what: { name: "all" }, total: 0, children: [] }, nodes = [];
    for (const [parent, what, calls, self, total] of data.nodes) {
      const node = { parent: nodes[parent] ?? root, what: data.functions[what] ?? { name: what }, calls, self, total, children: [] };
      node.parent.children.push(node);
      if (parent == null) root.total += total;
      nodes.push(node);
    }
    if (root.children.length == 1) root.children = root.children[0].children;
    for (const child of root.children) child.parent = root;
    return root;
  }

  // In the report the history holds the cell, and in Jupyter the notebook.
  function showCell(host, cell) {
    const label = [...document.querySelectorAll(".laptime-label")].findLast((found) => found.textContent.startsWith(`${cell} `));
    const prompts = host.closest(".jp-Notebook")?.querySelectorAll(".jp-InputPrompt") ?? [];
    const prompt = [...prompts].find((found) => found.textContent.replace(/In|\s|:/g, "") == cell.slice(2));
    (prompt ?? label)?.scrollIntoView({ block: "center" });
  }

  function mount(host) {
    const data = JSON.parse(document.getElementById(`${id}-data`).textContent);
    const root = buildTree(data), amount = data.of == "bytes" ? size : duration;
    const titles = [data.of == "functions" ? "function" : "name", { samples: "samples", bytes: "" }[data.of] ?? "calls", "self", "total", "share"];
    const tabs = [...host.querySelectorAll(".laptime-tab")].map((tab) => [tab.dataset.title, () => lower.replaceChildren(tab)]);
    const packages = [...new Set(data.functions.map((what) => what.package))].filter((name) => !FIXED.has(name));
    const palette = data.of == "functions" ? COLOURS : COLOURS.slice(0, 4);
    const colourOf = (what) => (what.package == null ? "#888" : FIXED.get(what.package) ?? palette[packages.indexOf(what.package) % palette.length]);
    const share = (nanos) => `${((100 * nanos) / (root.total || 1)).toFixed(1)}%`;
    host.replaceChildren();
    const frame = element("div", host, { className: "laptime-plot" });
    const flame = element("div", frame, { className: "laptime-flame" });
    const tip = element("div", frame, { className: "laptime-tip", hidden: true });
    const key = element("div", host, { className: "laptime-key" });
    const bar = element("div", host, { className: "laptime-bar" });
    const lower = element("div", host, { className: "laptime-calls" });

    function describe(node, event) {
      tip.replaceChildren();
      element("b", tip, { textContent: node.what.name });
      if (node.what.place != node.what.name) element("span", tip, { textContent: ` ${node.what.place ?? ""}` });
      const own = (!node.self ? "" : `, self ${amount(node.self)}`) + (node.calls ? `, ${count(node.calls)} ${titles[1].slice(0, -1)}${node.calls == 1 ? "" : "s"}` : "");
      element("div", tip, { textContent: `${amount(node.total)} (${share(node.total)})${own}` });
      if (node.what.code) element("pre", tip, { textContent: node.what.code });
      const box = frame.getBoundingClientRect(), left = event.clientX - box.left;
      Object.assign(tip.style, left < box.width / 2 ? { left: `${left + 14}px`, right: "" } : { left: "", right: `${box.width - left + 14}px` });
      tip.style.top = `${event.clientY - box.top + 16}px`;
      tip.hidden = false;
    }

    function drawFlame(focus) {
      flame.replaceChildren();
      let rows = 0;
      const widths = new Map();
      function box(node, left, width, depth) {
        if (node.what.package) widths.set(node.what.package, (widths.get(node.what.package) ?? 0) + width);
        const part = element("div", flame, { textContent: width > 0.015 ? node.what.name : "", onclick: () => drawFlame(node), onmousemove: (event) => describe(node, event), onmouseleave: () => (tip.hidden = true) });
        part.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${depth * ROW}px;--hue:${colourOf(node.what)}`;
        rows = Math.max(rows, depth + 1);
      }
      function branch(node, left, depth) {
        if (node.total < focus.total / 1000) return;
        box(node, left, node.total / focus.total, depth);
        for (const child of node.children) {
          branch(child, left, depth + 1);
          left += child.total / focus.total;
        }
      }
      const above = [];
      for (let node = focus.parent; node; node = node.parent) above.unshift(node);
      above.forEach((node, depth) => box(node, 0, 1, depth));
      branch(focus, 0, above.length);
      flame.style.height = `${rows * ROW}px`;
      drawKey([...widths.keys()].sort((a, b) => widths.get(b) - widths.get(a)));
    }

    // There are more packages than colours, so a colour is named by its widest.
    function drawKey(shown) {
      key.replaceChildren();
      const colours = shown.map((name) => colourOf({ package: name }));
      for (const colour of new Set(colours)) {
        const names = shown.filter((_, index) => colours[index] == colour).map((name) => (name == "__main__" ? "your code" : name));
        element("span", key, { textContent: names.slice(0, 2).join(", ") + (names.length > 2 ? ", …" : ""), title: names.join(", ") }).style.setProperty("--hue", colour);
      }
    }

    function beginTable() {
      lower.replaceChildren();
      const table = element("table", lower, { className: "laptime-table" });
      const head = element("tr", element("thead", table));
      return [element("tbody", table), titles.map((title) => element("th", head, { textContent: title }))];
    }

    // Gives the first cell, still without the function's name.
    function addRow(body, figures, shared) {
      const row = element("tr", body), first = element("td", row);
      for (const text of [count(figures.calls), amount(figures.self), amount(figures.total)]) element("td", row, { textContent: text });
      element("td", row, { textContent: share(shared), className: "laptime-share" }).style.setProperty("--share", share(shared));
      return first;
    }

    function addName(cell, what) {
      element("span", cell, { textContent: what.name, title: what.code ?? what.name });
      if (!what.place || (what.place == what.name && !what.cell)) return;
      const place = element(what.cell ? "a" : "span", cell, { textContent: what.place == what.name ? "cell" : what.place, className: "laptime-place" });
      if (what.cell) Object.assign(place, { title: what.code, onclick: () => showCell(host, what.cell) });
    }

    function drawTable(order = "self", rows = FIRST_ROWS) {
      const [body, heads] = beginTable();
      for (const head of heads.slice(1, 4)) {
        head.setAttribute("aria-sort", head.textContent == order ? "descending" : "none");
        head.onclick = () => drawTable(head.textContent, rows);
      }
      for (const what of [...data.functions].sort((a, b) => b[order] - a[order]).slice(0, rows)) {
        addName(addRow(body, what, order == "total" ? what.total : what.self), what);
      }
      if (data.function_count <= rows) return;
      const more = element("div", lower, { className: "laptime-bar" });
      if (rows < data.most_rows) element("button", more, { textContent: "Show more", onclick: () => drawTable(order, data.most_rows) });
      else element("span", more, { className: "laptime-note", textContent: "The JSON report has them all." });
    }

    // At first the path of the most time is open.
    const open = new Set();
    for (let node = root.children[0]; node && open.size < MOST_OPEN && node.total > root.total / 20; node = node.children[0]) open.add(node);

    function drawTree() {
      const scrolled = lower.scrollTop, [body] = beginTable();
      function branch(node, depth) {
        const cell = addRow(body, node, node.total);
        const toggle = () => { open.delete(node) || open.add(node); drawTree(); };
        const twisty = element("button", cell, { className: "laptime-twisty", textContent: open.has(node) ? "▾" : "▸", onclick: toggle });
        twisty.style.cssText = `margin-left:${Math.min(depth, 40) * 12}px;visibility:${node.children.length ? "visible" : "hidden"}`;
        twisty.setAttribute("aria-expanded", open.has(node));
        addName(cell, node.what);
        if (open.has(node)) for (const child of node.children) branch(child, depth + 1);
      }
      for (const node of root.children) branch(node, 0);
      lower.scrollTop = scrolled;
    }

    const views = {
      functions: [["Functions", drawTable], ["Tree", drawTree]],
      layers: [["Tree", drawTree], ["List", drawTable]],
      samples: [...tabs, ["Tree", drawTree]],
      bytes: [...tabs, ["Tree", drawTree]],
    }[data.of];

    function choose(chosen) {
      bar.replaceChildren();
      for (const [title, draw] of views) {
        element("button", bar, { textContent: title, onclick: () => choose(draw) }).setAttribute("aria-pressed", draw == chosen);
      }
      element("span", bar, { className: "laptime-note", textContent: "Click a bar to zoom, the top one to go back", style: "margin-left:auto" });
      chosen();
    }

    if (root.total > 0) drawFlame(root);
    choose(views[0][1]);
  }

  // JupyterLab runs an output's scripts before it puts the output on the page.
  (function start(tries) {
    const host = document.getElementById(id);
    if (host) mount(host);
    else if (tries) setTimeout(start, 100, tries - 1);
  })(100);
}
