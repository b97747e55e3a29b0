// A browser shows a file:// link as text instead of saving it, so the page carries its notebook.
"use strict";
{
  const notebook = document.querySelector(".ct-download script");
  const links = ".ct-download a, a.btn-download-notebook-button";
  for (const link of document.querySelectorAll(links)) {
    link.download = new URL(link.href).pathname.split("/").at(-1);
    link.removeAttribute("target");
    if (location.protocol === "file:") {
      const file = new Blob([notebook.textContent], { type: "application/x-ipynb+json" });
      link.href = URL.createObjectURL(file);
    }
  }
}
