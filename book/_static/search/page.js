// Shows the results for the query in the page's address.
"use strict";
{
  const { book, rank } = globalThis.ctSearch;
  const [BEFORE, AFTER] = [90, 170]; // characters of an excerpt, around its best match

  function element(name, properties, ...children) {
    const made = Object.assign(document.createElement(name), properties);
    made.append(...children);
    return made;
  }

  function excerpt({ text, marks, centre }) {
    let at = centre > BEFORE ? text.lastIndexOf(" ", centre - BEFORE) + 1 : 0;
    const space = text.indexOf(" ", centre + AFTER);
    const end = space < 0 ? text.length : space;
    const pieces = [at ? "… " : ""];
    for (const { from, to } of marks.filter((mark) => mark.from >= at && mark.to <= end)) {
      pieces.push(text.slice(at, from), element("mark", {}, text.slice(from, to)));
      at = to;
    }
    pieces.push(text.slice(at, end), end < text.length ? " …" : "");
    return element("p", { className: "context" }, ...pieces);
  }

  function item(result) {
    const { page, anchor, title, heading } = result;
    const href = anchor ? `${page}#${anchor}` : page;
    const link = element("a", { href }, anchor ? `${title} › ${heading}` : title);
    return element("li", {}, link, excerpt(result));
  }

  const query = (new URLSearchParams(location.search).get("q") ?? "").trim();
  const box = document.querySelector(".bd-search-container input");
  box.value = query;
  if (query) {
    const results = rank(book, query);
    const pages = results.length === 1 ? "1 page matches" : `${results.length} pages match`;
    document.querySelector("#search-results [role=status]").textContent = results.length
      ? `${pages} “${query}”.`
      : `No page matches “${query}”. Try fewer words, or see Terms and notation.`;
    document.querySelector("#search-results ul").append(...results.map(item));
  } else {
    box.focus();
  }
}
